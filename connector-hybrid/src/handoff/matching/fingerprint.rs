//! Turns rows into numbers that are equal on both sides of the switch if the rows are.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use connector_core::column::{ColumnView, Value};
use connector_core::format::{Decoder, EncodedRows, Encoder, Format, Input};
use connector_core::source::Span;
use connector_core::text::excerpt;
use connector_core::{Batch, DataType, EventTime, Result, Schema};
use xxhash_rust::xxh3::xxh3_128;

use crate::plan::Plan;

/// With 128 bits, two different rows never agree by chance.
pub type Fingerprint = u128;

/// A number for each of some fingerprints.
pub type Counts = HashMap<Fingerprint, i64, BuildHasherDefault<LowBits>>;

/// A fingerprint is a hash already.
#[derive(Default)]
pub struct LowBits(u64);

impl Hasher for LowBits {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |bytes| u64::from_ne_bytes(*bytes));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Stands for an event time that is NULL.
pub const NO_TIME: i64 = i64::MIN;

/// The event time of each row, and the fingerprint of those that were wanted.
pub type Described = Vec<(i64, Option<Fingerprint>)>;

/// A row's compared columns: the name, a hash of what is compared, and the value for a message.
pub type Cells = Vec<(String, Fingerprint, String)>;

/// Many archives keep no finer time than this, whatever the column declares.
const NANOS_PER_MILLI: u32 = 1_000_000;

pub struct Fingerprinter {
    time: EventTime,
    columns: Vec<usize>,
    /// Of those columns only.
    schema: Schema,
    round_trips: Vec<RoundTrip>,
}

impl Fingerprinter {
    pub fn new<'a>(
        plan: &Plan,
        time: &EventTime,
        columns: Vec<usize>,
        formats: impl Iterator<Item = &'a Format>,
    ) -> Self {
        let schema: Schema = columns.iter().map(|at| plan.table.schema[*at].clone()).collect();
        let schema = schema.map(|_, field| (field.unused, field.metadata) = (false, None));
        // A format that has no records of its own stores typed columns, and loses nothing.
        let round_trips =
            formats.filter_map(|format| RoundTrip::new(format, &schema).ok()).collect();
        Self { time: time.clone(), columns, schema, round_trips }
    }

    pub fn times(&self, batch: &Batch) -> Result<Vec<i64>> {
        Ok(self.time.millis(batch)?.iter().map(|time| time.unwrap_or(NO_TIME)).collect())
    }

    pub fn describe(&self, batch: &Batch, wanted: impl Fn(i64) -> bool) -> Result<Described> {
        let mut rows: Described = self.times(batch)?.into_iter().map(|time| (time, None)).collect();
        let keep = rows.iter().map(|(time, _)| wanted(*time)).collect();
        let mut bytes = Vec::new();
        self.visit(batch, keep, |origin, columns, row| {
            bytes.clear();
            for (field, column) in self.schema.iter().zip(columns) {
                spell_cell(column.get(row), &field.data_type, &mut bytes);
            }
            rows[origin].1 = Some(xxh3_128(&bytes));
        })?;
        Ok(rows)
    }

    /// The cells of each row that has this time and fingerprint.
    pub fn cells(
        &self,
        batch: &Batch,
        time: i64,
        wanted: impl Fn(Fingerprint) -> bool,
    ) -> Result<Vec<Cells>> {
        let rows = self.describe(batch, |it| it == time)?;
        let keep = rows.iter().map(|row| row.1.is_some_and(&wanted)).collect();
        let mut found = BTreeMap::new();
        self.visit(batch, keep, |origin, columns, row| {
            let cells = self.schema.iter().zip(columns).map(|(field, column)| {
                let (value, mut bytes) = (column.get(row), Vec::new());
                spell_cell(value, &field.data_type, &mut bytes);
                let shown = match value {
                    Value::Null => value.to_string(),
                    _ => excerpt(value.to_string().as_bytes()),
                };
                (field.name.clone(), xxh3_128(&bytes), shown)
            });
            found.insert(origin, cells.collect());
        })?;
        Ok(found.into_values().collect())
    }

    /// Shows `see` each kept row's place in `batch`, and the row as the archive would store it.
    /// Of several calls for one row, the last counts.
    fn visit(
        &self,
        batch: &Batch,
        keep: Vec<bool>,
        mut see: impl FnMut(usize, &[ColumnView<'_>], usize),
    ) -> Result<()> {
        let mut origins: Vec<usize> = (0..keep.len()).filter(|row| keep[*row]).collect();
        if origins.is_empty() {
            return Ok(());
        }
        let mut show = |batch: &Batch, origins: &[usize]| {
            let columns = batch.views()?;
            origins.iter().enumerate().for_each(|(row, origin)| see(*origin, &columns, row));
            Ok(())
        };
        let columns = self.columns.iter().map(|at| batch.columns()[*at].clone()).collect();
        let mut batch = Batch::new(&self.schema, columns, batch.len())?.filter(&keep.into())?;
        for round_trip in &self.round_trips {
            let (stored, survivors) = round_trip.apply(&batch)?;
            // A row that the format can't store is compared as it is.
            if survivors.len() != batch.len() {
                show(&batch, &origins)?;
            }
            (batch, origins) = (stored, survivors.iter().map(|row| origins[*row]).collect());
        }
        show(&batch, &origins)
    }
}

/// Writes rows in an archive's format and reads them back, which loses what the archive lost.
struct RoundTrip {
    encoder: Arc<dyn Encoder>,
    decoder: Arc<dyn Decoder>,
}

impl RoundTrip {
    fn new(format: &Format, schema: &Schema) -> Result<Self> {
        Ok(Self { encoder: format.encoder(schema)?, decoder: format.decoder(schema)? })
    }

    /// The rows that came back, and the place of each in `batch`.
    fn apply(&self, batch: &Batch) -> Result<(Batch, Vec<usize>)> {
        // The delimiter keeps the spans of empty records apart.
        let encoded = EncodedRows::encode(&*self.encoder, batch, Some(b'\n'))?;
        let is_encoded =
            |row: &usize| encoded.bad().binary_search_by_key(row, |bad| bad.row).is_err();
        let rows: Vec<_> = (0..batch.len()).filter(is_encoded).collect();
        let spans: Vec<_> = encoded.ranges().map(Span::new).collect();
        let decoded = self.decoder.decode(Input::messages(&encoded.bytes, &spans))?;
        let origins =
            decoded.spans.iter().filter_map(|span| Some(rows[spans.binary_search(span).ok()?]));
        Ok((decoded.batch, origins.collect()))
    }
}

/// A partition's directory can't tell `''` from NULL.
pub fn is_blank(value: Value<'_>) -> bool {
    matches!(value, Value::Null | Value::Text(""))
}

fn spell_cell(mut value: Value<'_>, data_type: &DataType, out: &mut Vec<u8>) {
    if let (
        Value::Timestamp(moment) | Value::Instant(moment),
        DataType::Timestamp(digits @ ..3) | DataType::TimestampLtz(digits @ ..3),
    ) = (&mut value, data_type)
    {
        moment.nanos -= moment.nanos % 10_u32.pow(9 - u32::from(*digits));
    }
    spell(if is_blank(value) { Value::Null } else { value }, out);
}

/// Appends bytes that no other value of the same type has, but for fractions of a millisecond.
fn spell(value: Value<'_>, out: &mut Vec<u8>) {
    out.push(u8::from(!matches!(value, Value::Null)));
    match value {
        Value::Null => {}
        Value::Boolean(value) => out.push(value.into()),
        Value::Time(nanos) => spell(Value::Millis(nanos / i64::from(NANOS_PER_MILLI)), out),
        Value::Int(value) | Value::Millis(value) => out.extend(value.to_le_bytes()),
        Value::Date(value) | Value::Months(value) => out.extend(value.to_le_bytes()),
        Value::Float(value) => spell(Value::Double(value.into()), out),
        // Writers don't agree on the sign of zero, nor on the bits of a NaN.
        Value::Double(value) => {
            out.extend(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_le_bytes());
        }
        Value::Decimal(digits, _) => out.extend(digits.to_le_bytes()),
        Value::Text(text) => spell(Value::Bytes(text.as_bytes()), out),
        Value::Bytes(bytes) => {
            out.extend(bytes.len().to_le_bytes());
            out.extend_from_slice(bytes);
        }
        Value::Timestamp(moment) | Value::Instant(moment) => {
            out.extend(moment.seconds.to_le_bytes());
            out.extend((moment.nanos / NANOS_PER_MILLI).to_le_bytes());
        }
        Value::Array(items) => {
            out.extend(items.range().len().to_le_bytes());
            items.iter().for_each(|item| spell(item, out));
        }
        // A sum, because writers don't keep the order of a map's entries.
        Value::Map(entries) => {
            let (start, mut sum) = (out.len(), 0_u128);
            for entry in entries.iter() {
                spell(entry, out);
                sum = sum.wrapping_add(xxh3_128(&out[start..]));
                out.truncate(start);
            }
            out.extend(sum.to_le_bytes());
        }
        Value::Row(fields, row) => fields.iter().for_each(|field| spell(field.get(row), out)),
    }
}
