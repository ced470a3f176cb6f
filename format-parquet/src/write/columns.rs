//! How each SQL type is stored.

use std::sync::Arc;

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::types::{
    ArrowTimestampType, Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use connector_core::arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, PrimitiveArray};
use connector_core::arrow::schema::{DataType as Arrow, Field as ArrowField, Fields, TimeUnit};
use connector_core::column::{ColumnView, Value};
use connector_core::text::{Moment, ValueError};
use connector_core::{BadRow, DataType, Error, Field, Result, Zone};

use crate::conversion::Conversion;
use crate::int96;
use crate::options::Unit;

pub enum Timestamps {
    /// Instants. A wall clock is taken to be in this zone.
    Int96(Zone),
    /// In this unit, or in the one that the precision needs.
    Int64(Option<Unit>),
}

impl Timestamps {
    /// The Arrow field that the `parquet` crate is given for `field`, and the conversion to it.
    /// `column` names the table's column in messages.
    pub fn store(&self, field: &Field, column: &str) -> Result<(ArrowField, Conversion)> {
        use DataType as T;
        let (stored, conversion) = match &field.data_type {
            T::Array(item) => {
                let (item, conversion) =
                    self.store(&Field::new("element", (**item).clone()), column)?;
                let item = Arc::new(item);
                (Arrow::List(item.clone()), Conversion::List(item, conversion.into()))
            }
            T::Map(key, value) => {
                let (key, to_key) = self.store(&Field::new("key", (**key).clone()), column)?;
                let (value, to_value) =
                    self.store(&Field::new("value", (**value).clone()), column)?;
                let (entry, conversion) =
                    group([(key.with_nullable(false), to_key), (value, to_value)]);
                let entry = Arc::new(ArrowField::new("key_value", entry, false));
                (
                    Arrow::Map(entry.clone(), false),
                    Conversion::Map(entry, conversion.into(), column.into()),
                )
            }
            T::Row(fields) if !fields.is_empty() => {
                let fields = fields.iter().map(|field| self.store(field, column));
                group(fields.collect::<Result<Vec<_>>>()?)
            }
            T::Row(_) | T::Null | T::IntervalYearMonth | T::IntervalDayTime => {
                let data_type = &field.data_type;
                return Err(Error::invalid(format!(
                    "column `{column}`: Parquet can't hold {data_type}"
                )));
            }
            T::Time(precision @ ..=6) => time(*precision),
            T::Timestamp(precision) | T::TimestampLtz(precision) => {
                let field = Field::new(column, field.data_type.clone());
                let needed = if *precision > 6 { Unit::Nanos } else { Unit::Micros };
                match self {
                    Self::Int96(zone) => as_int96(field, zone.clone()),
                    Self::Int64(unit) => match unit.unwrap_or(needed) {
                        unit if unit == needed => (field.data_type.to_arrow(), Conversion::Keep),
                        Unit::Millis => {
                            as_int64::<TimestampMillisecondType>(field, |at| Ok(at.millis()))
                        }
                        Unit::Micros => {
                            as_int64::<TimestampMicrosecondType>(field, |at| at.to_ticks(6))
                        }
                        Unit::Nanos => {
                            as_int64::<TimestampNanosecondType>(field, |at| at.to_ticks(9))
                        }
                    },
                }
            }
            plain => (plain.to_arrow(), Conversion::Keep),
        };
        Ok((ArrowField::new(&field.name, stored, true), conversion))
    }
}

fn group(fields: impl IntoIterator<Item = (ArrowField, Conversion)>) -> (Arrow, Conversion) {
    let (fields, conversions): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    let (fields, parts) = (Fields::from(fields), conversions.into_iter().enumerate().map(Some));
    (Arrow::Struct(fields.clone()), Conversion::Struct(fields, parts.collect()))
}

fn time(precision: u8) -> (Arrow, Conversion) {
    let convert = move |column: &ArrayRef, _: &mut Vec<BadRow>| {
        let nanos = column.as_primitive::<Time64NanosecondType>();
        Ok(match precision {
            ..=3 => Arc::new(nanos.unary::<_, Time32MillisecondType>(|n| (n / 1_000_000) as i32))
                as ArrayRef,
            _ => Arc::new(nanos.unary::<_, Time64MicrosecondType>(|n| n / 1000)),
        })
    };
    let stored = match precision {
        ..=3 => Arrow::Time32(TimeUnit::Millisecond),
        _ => Arrow::Time64(TimeUnit::Microsecond),
    };
    (stored, Conversion::scalars(convert))
}

fn as_int96(field: Field, zone: Zone) -> (Arrow, Conversion) {
    let is_wall_clock = matches!(field.data_type, DataType::Timestamp(_));
    let convert = move |column: &ArrayRef, bad: &mut Vec<BadRow>| {
        let values = each_moment(column, &field, bad, |moment| {
            let instant = if is_wall_clock { zone.to_instant(moment) } else { moment };
            if is_wall_clock && zone.to_wall_clock(instant) != moment {
                let (name, value) = (&field.name, Value::Timestamp(moment));
                return Err(format!(
                    "column `{name}`: the clocks of {zone} skip {value}, so it would be stored as \
                     another time; set `parquet.utc-timezone` or `parquet.write.int64.timestamp`"
                ));
            }
            Ok(int96::encode(instant))
        })?;
        let (bytes, nulls) = (values.into_flattened().into(), column.nulls().cloned());
        Ok(Arc::new(FixedSizeBinaryArray::try_new(int96::LENGTH, bytes, nulls)?) as ArrayRef)
    };
    (Arrow::FixedSizeBinary(int96::LENGTH), Conversion::scalars(convert))
}

fn as_int64<T: ArrowTimestampType>(
    field: Field,
    ticks: fn(Moment) -> Result<i64, ValueError>,
) -> (Arrow, Conversion) {
    let zone = matches!(field.data_type, DataType::TimestampLtz(_)).then(|| Arc::from("+00:00"));
    let stored = Arrow::Timestamp(T::UNIT, zone.clone());
    let convert = move |column: &ArrayRef, bad: &mut Vec<BadRow>| {
        let values = each_moment(column, &field, bad, |moment| {
            ticks(moment)
                .map_err(|error| error.explain(&field, &Value::Timestamp(moment).to_string()))
        })?;
        let array = PrimitiveArray::<T>::new(values.into(), column.nulls().cloned());
        Ok(Arc::new(array.with_timezone_opt(zone.clone())) as ArrayRef)
    };
    (stored, Conversion::scalars(convert))
}

fn each_moment<V: Default>(
    column: &ArrayRef,
    field: &Field,
    bad: &mut Vec<BadRow>,
    convert: impl Fn(Moment) -> Result<V, String>,
) -> Result<Vec<V>> {
    let view = ColumnView::new(column, &field.data_type)?;
    let values = (0..column.len()).map(|row| match view.get(row) {
        Value::Timestamp(moment) | Value::Instant(moment) => {
            convert(moment).map_err(|reason| bad.push(BadRow { row, reason })).unwrap_or_default()
        }
        _ => V::default(),
    });
    Ok(values.collect())
}
