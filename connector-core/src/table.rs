use std::fmt::{self, Debug};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, Int64Array};

use crate::{Batch, DataType, Error, Options, Result, Schema};

/// What `CREATE TABLE` says, as a connector sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Table {
    /// The name, for messages and saved state.
    pub name: String,
    /// The physical and metadata columns. Computed columns never reach a connector.
    pub schema: Schema,
    /// The `WITH (...)` options.
    pub options: Options,
    /// The columns of the `PRIMARY KEY`.
    pub primary_key: Vec<String>,
    /// The columns of `PARTITIONED BY`.
    pub partition_keys: Vec<String>,
    /// The `WATERMARK` clause.
    pub event_time: Option<EventTime>,
}

impl Table {
    /// A table with no keys and no watermark.
    pub fn new(name: impl Into<String>, schema: Schema, options: impl Into<Options>) -> Self {
        let (name, options) = (name.into(), options.into());
        Self {
            name,
            schema,
            options,
            primary_key: vec![],
            partition_keys: vec![],
            event_time: None,
        }
    }
}

type Compute = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

/// How to find the time at which each row happened.
#[derive(Clone)]
#[non_exhaustive]
pub struct EventTime {
    /// The column's name. It may be a computed column, which isn't in the table's schema.
    pub column: String,
    /// `TIMESTAMP` or `TIMESTAMP_LTZ`.
    pub data_type: DataType,
    /// How far the watermark stays behind the newest time.
    pub delay: Duration,
    /// The places in the table's schema of the columns that it reads.
    pub inputs: Vec<usize>,
    compute: Arc<Compute>,
}

impl EventTime {
    /// The time is in the column called `name`.
    pub fn column(schema: &Schema, name: &str, delay: Duration) -> Result<Self> {
        let missing = || Error::invalid(format!("the table has no column `{name}`"));
        let index = schema.index_of(name).ok_or_else(missing)?;
        let read = move |batch: &Batch| Ok(batch.columns()[index].clone());
        Self::computed(name, schema[index].data_type.clone(), delay, vec![index], read)
    }

    /// The time is what `compute` makes of the columns `inputs`. A row that has none gets NULL.
    pub fn computed(
        name: &str,
        data_type: DataType,
        delay: Duration,
        inputs: Vec<usize>,
        compute: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        if !data_type.is_timestamp() {
            return Err(Error::invalid(format!(
                "the event time `{name}` must be a TIMESTAMP or a TIMESTAMP_LTZ, not {data_type}"
            )));
        }
        Ok(Self { column: name.to_owned(), data_type, delay, inputs, compute: Arc::new(compute) })
    }

    /// Each row's time in milliseconds since 1970. A `TIMESTAMP` counts as if it were in UTC.
    pub fn millis(&self, batch: &Batch) -> Result<Int64Array> {
        let times = (self.compute)(batch)?;
        if let Some(micros) = times.as_primitive_opt::<TimestampMicrosecondType>() {
            Ok(micros.unary::<_, Int64Type>(|micros| micros.div_euclid(1000)))
        } else if let Some(nanos) = times.as_primitive_opt::<TimestampNanosecondType>() {
            Ok(nanos.unary::<_, Int64Type>(|nanos| nanos.div_euclid(1_000_000)))
        } else {
            Err(Error::failed(format!("the event time `{}` wasn't read", self.column)))
        }
    }
}

impl Debug for EventTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} - {:?}", self.column, self.delay)
    }
}
