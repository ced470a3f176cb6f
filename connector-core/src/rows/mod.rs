//! Rows as a program's own `serde` types. Fields go by name.

mod read;
mod write;

use std::fmt::Display;

use arrow_array::cast::AsArray;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{ColumnBuilder, Value};
use crate::text::Locale;
use crate::{BadRow, Batch, DataType, Error, Result, Schema, Zone};

impl Batch {
    /// A batch of `rows`, which are structs or maps. A column that a row lacks is NULL.
    ///
    /// Text fills any scalar column, so `chrono`, `jiff` and decimal types work. A time with an
    /// offset that goes into a `TIMESTAMP`, or one without that goes into a `TIMESTAMP_LTZ`, is in UTC.
    pub fn from_rows<T: Serialize>(
        schema: &Schema,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Self> {
        let (rows, locale) = (rows.into_iter(), Locale::new(&Zone::UTC));
        let data_type = DataType::Row(schema.to_vec());
        let mut column = ColumnBuilder::new(&data_type, rows.size_hint().0.min(1 << 16));
        for (index, row) in rows.enumerate() {
            let pushed = row.serialize(write::Slot {
                column: &mut column,
                data_type: &data_type,
                locale: &locale,
            });
            pushed.map_err(|error| Error::data(format!("row {}: {error}", index + 1)))?;
        }
        let rows = column.finish()?;
        Self::new(schema, rows.as_struct().columns().to_vec(), rows.len())
    }

    /// The rows as values of `T`, and those that don't fit it.
    ///
    /// Dates, times and decimals come as text, in ISO 8601 and with every digit. A decimal also
    /// fills a float, and a timestamp fills an `i64` with milliseconds since 1970.
    pub fn to_rows<T: DeserializeOwned>(&self) -> Result<(Vec<T>, Vec<BadRow>)> {
        let (views, data_type) = (self.views()?, DataType::Row(self.schema().to_vec()));
        let (mut good, mut bad) = (Vec::with_capacity(self.len()), Vec::new());
        for row in 0..self.len() {
            match T::deserialize(read::Cell(Value::Row(&views, row), &data_type)) {
                Ok(value) => good.push(value),
                Err(Mismatch(reason)) => bad.push(BadRow { row, reason }),
            }
        }
        Ok((good, bad))
    }
}

/// Why a value and a column don't fit each other.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Mismatch(String);

impl Mismatch {
    fn in_column(self, name: &str) -> Self {
        Self(format!("column `{name}`: {self}"))
    }
}

impl serde::de::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

impl serde::ser::Error for Mismatch {
    fn custom<T: Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Kind {
        Buy,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        id: u32,
        kind: Kind,
        note: Option<String>,
        price: f64,
        exact: String,
        placed: String,
        blob: Vec<u8>,
        tags: Vec<Option<String>>,
        counts: BTreeMap<String, i64>,
        place: (f32, bool),
    }

    #[test]
    fn a_struct_makes_the_round_trip() {
        let schema = "kind STRING, id INT, note STRING, price DECIMAL(6, 2), exact DECIMAL(38, 1), \
            placed TIMESTAMP_LTZ(3), blob BYTES, tags ARRAY<STRING>, counts MAP<STRING, BIGINT>, \
            place ROW<x FLOAT, ok BOOLEAN>, extra DATE";
        let order = Order {
            id: 7,
            kind: Kind::Buy,
            note: None,
            price: 12.35,
            exact: "12345678901234567890123.5".into(),
            placed: "2026-03-14T09:00:00.5Z".into(),
            blob: vec![0, 255],
            tags: vec![Some("a".into()), None],
            counts: [("b".into(), 2)].into(),
            place: (0.5, true),
        };
        let batch = Batch::from_rows(&schema.parse().unwrap(), [&order]).unwrap();
        assert_eq!(batch.to_rows::<Order>().unwrap(), (vec![order], vec![]));
    }

    #[test]
    fn a_mismatch_names_its_column() {
        let schema: Schema = "id TINYINT".parse().unwrap();
        let error = |key, id| {
            Batch::from_rows(&schema, [BTreeMap::from([(key, id)])]).unwrap_err().to_string()
        };
        assert_eq!(
            error("id", 300),
            "row 1: column `id`: '300' doesn't fit TINYINT: it's out of range"
        );
        assert_eq!(error("idd", 1), "row 1: there is no column `idd`; did you mean `id`?");

        let batch = Batch::from_rows(&schema, [(Some(1),), (None,)]).unwrap();
        let (good, bad) = batch.to_rows::<BTreeMap<String, u8>>().unwrap();
        assert_eq!((good.len(), bad[0].row), (1, 1));
        assert_eq!(bad[0].reason, "column `id`: invalid type: NULL, expected u8");
    }
}
