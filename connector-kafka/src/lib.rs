//! The `kafka` connector: an Apache Kafka source and sink with Flink's options, on librdkafka.
//!
//! Linking the crate registers it:
//!
//! ```
//! use connector_kafka as _;
//!
//! let env = connector_core::Environment::linked()?;
//! assert!(env.registry.connector("kafka").is_ok());
//! # Ok::<(), connector_core::Error>(())
//! ```

mod client;
mod layout;
mod metadata;
mod options;
mod sink;
mod source;
mod topics;

use connector_core::{
    BoxSink, ConnectorFactory, Direction, Environment, MetadataKey, OptionSpec, Result, Source,
    Table,
};

/// Builds the sources and sinks of `'connector' = 'kafka'`.
#[derive(Debug, Clone, Copy, Default)]
pub struct KafkaFactory;

connector_core::register_connector!(KafkaFactory);

impl ConnectorFactory for KafkaFactory {
    fn identifier(&self) -> &'static str {
        "kafka"
    }

    fn description(&self) -> &'static str {
        "Reads and writes Apache Kafka topics."
    }

    fn direction(&self) -> Direction {
        Direction::Both
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn metadata(&self) -> Vec<MetadataKey> {
        metadata::Metadata::ALL.map(metadata::Metadata::describe).into()
    }

    fn create_source(&self, table: &Table, env: &Environment) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::KafkaSource::new(table, env)?))
    }

    fn create_sink(&self, table: &Table, env: &Environment) -> Result<BoxSink> {
        Ok(BoxSink::new(sink::KafkaSink::new(table, env)?))
    }
}
