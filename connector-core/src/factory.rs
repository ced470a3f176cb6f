use crate::{BoxSink, DataType, Environment, Error, OptionSpec, Result, Source, Table};

/// Which ways rows can move through a connector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// It's read from.
    Source,
    /// It's written to.
    Sink,
    /// Either.
    Both,
}

impl std::fmt::Display for Direction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Source => "source",
            Self::Sink => "sink",
            Self::Both => "source, sink",
        })
    }
}

/// Builds the sources and sinks of one system. Register it with [`register_connector!`](crate::register_connector).
///
/// Core has validated a table's options by the time a `create` method sees them. Those methods do
/// no I/O, so that a whole job can be checked offline.
pub trait ConnectorFactory: Send + Sync + 'static {
    /// The name that `'connector' = '...'` uses.
    fn identifier(&self) -> &'static str;

    /// One sentence for `runner list`.
    fn description(&self) -> &'static str;

    /// Which of the `create` methods it has.
    fn direction(&self) -> Direction;

    /// Its options for both directions, apart from the [common](crate::options::common) ones.
    fn options(&self) -> Vec<OptionSpec>;

    /// The keys that `METADATA` columns can use.
    fn metadata(&self) -> Vec<MetadataKey> {
        Vec::new()
    }

    /// Whether it honours `PARTITIONED BY`.
    fn supports_partitions(&self) -> bool {
        false
    }

    /// Builds a source whose batches have the table's schema.
    fn create_source(&self, _table: &Table, _env: &Environment) -> Result<Box<dyn Source>> {
        Err(Error::invalid(format!("connector `{}` has no source", self.identifier())))
    }

    /// Builds a sink for batches of the table's schema.
    fn create_sink(&self, _table: &Table, _env: &Environment) -> Result<BoxSink> {
        Err(Error::invalid(format!("connector `{}` has no sink", self.identifier())))
    }
}

/// Something that a connector knows of each row, beside the record: a file's name, an offset.
///
/// A table may declare the column with another type. Core casts it, so the connector only ever
/// sees `data_type`.
#[derive(Debug, Clone)]
pub struct MetadataKey {
    /// The key, as in `METADATA FROM 'key'`.
    pub key: &'static str,
    /// The type of its values.
    pub data_type: DataType,
    /// Whether a sink can set it.
    pub writable: bool,
    /// What it means.
    pub description: &'static str,
}
