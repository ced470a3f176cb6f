//! The columns that aren't inside a file: its partition's values and its metadata.

use std::sync::Arc;

use connector_core::arrow::array::{ArrayRef, UInt32Array};
use connector_core::arrow::select::take::take;
use connector_core::column::{ColumnBuilder, Value};
use connector_core::source::{Decoded, Record, Records, Span, to_state};
use connector_core::text::{Locale, Moment};
use connector_core::{
    Batch, Chunk, DataType, Error, MetadataKey, Result, Schema, State, Table, Zone,
};
use serde::{Deserialize, Serialize};

use super::Listed;
use crate::partition::Partitioning;

const PATH: &str = "file.path";
const NAME: &str = "file.name";
const SIZE: &str = "file.size";

pub(crate) fn metadata_keys() -> Vec<MetadataKey> {
    let key =
        |key, data_type, description| MetadataKey { key, data_type, writable: false, description };
    vec![
        key(PATH, DataType::STRING, "The file's absolute path, without scheme or bucket."),
        key(NAME, DataType::STRING, "The last part of that path."),
        key(SIZE, DataType::BigInt, "The file's size in bytes."),
        key("file.modification-time", DataType::TimestampLtz(3), "When the file last changed."),
    ]
}

pub(super) struct Columns {
    pub schema: Schema,
    partitioning: Partitioning,
    locale: Locale,
}

/// For each column of the table: its one value in some file, or `None` if the file stores it.
#[derive(Clone)]
pub(super) struct Constants(Arc<[Option<ArrayRef>]>, Arc<Listed>);

/// What a rejected record needs beside its bytes, if some of its columns aren't in them.
#[derive(Serialize, Deserialize)]
pub(super) struct Context {
    pub file: Arc<Listed>,
    pub dialect: State,
}

/// Records of the stored columns, with the rest of the table's.
struct InFile(Arc<dyn Records>, Constants, Schema);

impl Records for InFile {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn decode(&self) -> Result<Decoded> {
        let Self(stored, Constants(constants, _), schema) = self;
        let mut decoded = stored.decode()?;
        let rows = decoded.batch.len();
        let first = UInt32Array::from_value(0, rows);
        let mut columns = decoded.batch.columns().to_vec();
        for (place, constant) in constants.iter().enumerate() {
            if let Some(value) = constant {
                columns.insert(place, take(value, &first, None)?);
            }
        }
        decoded.batch = Batch::new(schema, columns, rows)?;
        Ok(decoded)
    }

    fn record(&self, span: Span) -> Record {
        let (record, Constants(_, file)) = (self.0.record(span), &self.1);
        let context = to_state(&Context { file: file.clone(), dialect: record.context });
        Record { context: context.unwrap_or_default(), ..record }
    }

    fn is_partial(&self, span: Span) -> bool {
        self.0.is_partial(span)
    }
}

impl Columns {
    pub fn new(table: &Table, partitioning: Partitioning, zone: &Zone) -> Self {
        Self { schema: table.schema.clone(), partitioning, locale: Locale::new(zone) }
    }

    pub fn constants(&self, file: &Arc<Listed>) -> Result<Constants> {
        let columns = (0..self.schema.len()).map(|column| self.constant(column, file));
        columns.collect::<Result<_>>().map(|columns| Constants(columns, file.clone()))
    }

    fn constant(&self, column: usize, file: &Listed) -> Result<Option<ArrayRef>> {
        let field = &self.schema[column];
        let key = self.partitioning.keys.iter().find(|key| key.column == column);
        let (directories, name) = file.path.rsplit_once('/').unwrap_or_default();
        let text = key.map(|key| self.partitioning.value(key, directories)).transpose()?;
        let value = match (field.metadata.as_deref(), &text) {
            (None, None) => return Ok(None),
            (None, Some(text)) => text.as_deref().map_or(Value::Null, Value::Text),
            (Some(PATH), _) => Value::Text(&file.path),
            (Some(NAME), _) => Value::Text(name),
            (Some(SIZE), _) => Value::Int(file.version.size() as i64),
            (Some(_), _) => Value::Instant(Moment::from_millis(file.modified_millis)),
        };
        let mut builder = ColumnBuilder::for_field(field, 1);
        let pushed = match value {
            Value::Text(text) => builder.push_text(text, &self.locale),
            value => builder.push(value),
        };
        pushed.map_err(|error| Error::data(error.explain(field, &value.to_string())))?;
        builder.finish().map(Some)
    }

    /// Whether a file's records lack some of the table's columns.
    pub fn has_constants(&self) -> bool {
        self.partitioning.stored(&self.schema).len() < self.schema.len()
    }

    /// Widens a chunk of the stored columns to the whole table.
    pub fn complete(&self, mut chunk: Chunk, constants: &Constants) -> Chunk {
        if constants.0.iter().all(Option::is_none) {
            return chunk;
        }
        chunk.records = Arc::new(InFile(chunk.records, constants.clone(), self.schema.clone()));
        chunk
    }
}
