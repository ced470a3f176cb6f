//! The `hbase` connector: a sink and a bounded scan through HBase's Thrift2 gateway, with Flink's
//! mapping of columns and its cell bytes.
//!
//! Linking the crate registers it, also under Flink's names:
//!
//! ```
//! use connector_hbase as _;
//!
//! let env = connector_core::Environment::linked()?;
//! assert!(env.registry.connector("hbase-2.2").is_ok());
//! # Ok::<(), connector_core::Error>(())
//! ```

mod cell;
mod gateway;
mod layout;
mod options;
mod sink;
mod source;
mod thrift;

use connector_core::{
    BoxSink, ConnectorFactory, Direction, Environment, MetadataKey, OptionSpec, Result, Source,
    Table,
};

/// Builds the sources and sinks of `'connector' = 'hbase'`, under one of its names.
#[derive(Debug, Clone, Copy)]
pub struct HBaseFactory(&'static str);

impl HBaseFactory {
    /// `hbase`
    pub const HBASE: Self = Self("hbase");
    /// `hbase-2.2`
    pub const HBASE_2_2: Self = Self("hbase-2.2");
    /// `hbase-2.6`
    pub const HBASE_2_6: Self = Self("hbase-2.6");
}

connector_core::register_connector!(HBaseFactory::HBASE);
connector_core::register_connector!(HBaseFactory::HBASE_2_2);
connector_core::register_connector!(HBaseFactory::HBASE_2_6);

impl ConnectorFactory for HBaseFactory {
    fn identifier(&self) -> &'static str {
        self.0
    }

    fn description(&self) -> &'static str {
        match self.0 == Self::HBASE.0 {
            true => "Scans and writes Apache HBase tables, through the Thrift2 gateway.",
            false => "One of Flink's names for `hbase`.",
        }
    }

    fn direction(&self) -> Direction {
        Direction::Both
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn metadata(&self) -> Vec<MetadataKey> {
        vec![layout::TIMESTAMP, layout::TTL]
    }

    fn create_source(&self, table: &Table, _: &Environment) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::HBaseSource::new(table)?))
    }

    fn create_sink(&self, table: &Table, _: &Environment) -> Result<BoxSink> {
        Ok(BoxSink::new(sink::HBaseSink::new(table)?))
    }
}
