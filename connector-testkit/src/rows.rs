//! The rows that the checks move, and how they're compared.

use std::ops::Range;

use connector_core::{Batch, DataType, Error, Result, Schema};
use serde_json::{Value, json};

/// `id BIGINT`, then a column of each type.
pub fn all_types() -> Schema {
    let columns = "id BIGINT, c_boolean BOOLEAN, c_tinyint TINYINT, c_smallint SMALLINT, c_int INT, \
        c_bigint BIGINT, c_float FLOAT, c_double DOUBLE, c_decimal DECIMAL(38, 10), c_string STRING, \
        c_bytes BYTES, c_date DATE, c_time TIME(3), c_timestamp TIMESTAMP(3), \
        c_instant TIMESTAMP_LTZ(3), c_array ARRAY<INT>, c_map MAP<STRING, INT>, c_row ROW<a INT, b STRING>";
    columns.parse().expect("these are all known types")
}

/// Rows with these ids in the first column. The others cycle through low, high and NULL values.
pub fn sample_rows(schema: &Schema, ids: Range<i64>) -> Result<Batch> {
    let row = |id: i64| {
        let others = schema.iter().skip(1).map(move |field| sample(&field.data_type, id));
        Vec::from_iter([id.into()].into_iter().chain(others))
    };
    Batch::from_rows(schema, ids.map(row))
}

fn sample(data_type: &DataType, id: i64) -> Value {
    use DataType as T;
    let (low, high) = match data_type {
        _ if id % 3 == 2 => return Value::Null,
        T::Boolean => (json!(false), json!(true)),
        T::TinyInt => (json!(i8::MIN), json!(i8::MAX)),
        T::SmallInt => (json!(i16::MIN), json!(i16::MAX)),
        T::Int | T::IntervalYearMonth => (json!(i32::MIN), json!(i32::MAX)),
        T::BigInt | T::IntervalDayTime => (json!(i64::MIN), json!(i64::MAX)),
        T::Float => (json!("-0.1"), json!("1.5E20")),
        T::Double => (json!("-0.30000000000000004"), json!("1.5E300")),
        T::Decimal(precision, scale) => {
            let nines = |count: u8| "9".repeat(count.into());
            (
                json!(format!("-1E-{scale}")),
                json!(format!("0{}.{}", nines(precision - scale), nines(*scale))),
            )
        }
        T::Char(_) | T::Varchar(_) => {
            (json!(format!("row {id}")), json!("it's \"é\", 日本 \\ 😀; --"))
        }
        T::Binary(_) | T::Varbinary(_) => (json!([0]), json!([255, 10, 13, 92, 0])),
        T::Date => (json!("1969-12-31"), json!("2038-01-20")),
        T::Time(_) => (json!("00:00:00"), json!("23:59:59.999")),
        T::Timestamp(_) => (json!("1969-12-31 23:59:59.999"), json!("2100-02-28 12:00:00")),
        T::TimestampLtz(_) => (json!("1970-01-02 00:00:00.001Z"), json!("2037-12-31 23:59:59Z")),
        T::Array(item) => {
            (json!([sample(item, 0)]), json!([sample(item, 1), null, sample(item, 0)]))
        }
        T::Map(key, value) => (json!([]), json!([[sample(key, 1), sample(value, 1)]])),
        T::Row(fields) => {
            let row = |id| fields.iter().map(|field| sample(&field.data_type, id)).collect();
            (row(0), row(1))
        }
        T::Null => (Value::Null, Value::Null),
    };
    if id % 3 == 0 { low } else { high }
}

/// Each row as text.
pub(crate) fn texts<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in batches {
        let views = batch.views()?;
        rows.extend((0..batch.len()).map(|row| {
            let cells = batch.schema().iter().zip(&views);
            Vec::from_iter(cells.map(|(field, view)| format!("{}={}", field.name, view.get(row))))
                .join(" ")
        }));
    }
    Ok(rows)
}

/// Fails at the first difference. `when` completes "... row 3 is wrong".
pub(crate) fn compare(when: &str, found: &[String], expected: &[String]) -> Result<()> {
    let rows = found.len().max(expected.len());
    let Some(row) = (0..rows).find(|row| found.get(*row) != expected.get(*row)) else {
        return Ok(());
    };
    let show = |rows: &[String]| rows.get(row).cloned().unwrap_or("nothing".into());
    Err(Error::failed(format!(
        "{when}, there are {} rows of {}, and row {row} is wrong\n  expected: {}\n     found: {}",
        found.len(),
        expected.len(),
        show(expected),
        show(found)
    )))
}
