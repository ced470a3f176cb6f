//! A value as the bytes of a cell or a row key: those of Flink, and of HBase's `Bytes` class.

use connector_core::DataType;
use connector_core::column::Value;
use connector_core::text::{Moment, ValueError};

const NANOS_PER_MILLI: i64 = 1_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// Why no cell can hold this type, if none can.
pub fn unfit(data_type: &DataType) -> Option<&'static str> {
    use DataType as T;
    match data_type {
        T::Time(4..) | T::Timestamp(4..) | T::TimestampLtz(4..) => {
            Some("HBase keeps milliseconds; declare a precision of at most 3")
        }
        T::Null | T::Array(_) | T::Map(..) | T::Row(_) => {
            Some("an HBase cell holds one plain value")
        }
        _ => None,
    }
}

/// Appends a value of `data_type`. A NULL has no bytes.
#[inline]
pub fn write(value: Value<'_>, data_type: &DataType, out: &mut Vec<u8>) {
    match value {
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Boolean(value) => out.push(if value { 0xFF } else { 0 }),
        Value::Int(value) => match data_type {
            DataType::TinyInt => out.push(value as u8),
            DataType::SmallInt => out.extend((value as i16).to_be_bytes()),
            DataType::Int => out.extend((value as i32).to_be_bytes()),
            _ => out.extend(value.to_be_bytes()),
        },
        Value::Float(value) => out.extend(value.to_be_bytes()),
        Value::Double(value) => out.extend(value.to_be_bytes()),
        Value::Decimal(digits, scale) => {
            let sign_bits = if digits < 0 { digits.leading_ones() } else { digits.leading_zeros() };
            out.extend(i32::from(scale).to_be_bytes());
            out.extend_from_slice(&digits.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        }
        Value::Date(value) | Value::Months(value) => out.extend(value.to_be_bytes()),
        Value::Time(nanos) => out.extend(((nanos / NANOS_PER_MILLI) as i32).to_be_bytes()),
        Value::Timestamp(moment) | Value::Instant(moment) => {
            out.extend(moment.millis().to_be_bytes())
        }
        Value::Millis(millis) => out.extend(millis.to_be_bytes()),
        Value::Null | Value::Array(_) | Value::Map(_) | Value::Row(..) => {}
    }
}

/// The value that `bytes` hold. They must have just the type's length.
#[inline]
pub fn read<'a>(bytes: &'a [u8], data_type: &DataType) -> Result<Value<'a>, ValueError> {
    use DataType as T;
    fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], ValueError> {
        bytes.try_into().map_err(|_| ValueError::Malformed)
    }
    let int = || exactly(bytes).map(i32::from_be_bytes);
    let long = || exactly(bytes).map(i64::from_be_bytes);
    Ok(match data_type {
        T::Char(_) | T::Varchar(_) => {
            Value::Text(str::from_utf8(bytes).map_err(|_| ValueError::Malformed)?)
        }
        T::Binary(_) | T::Varbinary(_) => Value::Bytes(bytes),
        T::Boolean => Value::Boolean(exactly(bytes)? != [0]),
        T::TinyInt => Value::Int(i8::from_be_bytes(exactly(bytes)?).into()),
        T::SmallInt => Value::Int(i16::from_be_bytes(exactly(bytes)?).into()),
        T::Int => Value::Int(int()?.into()),
        T::BigInt => Value::Int(long()?),
        T::Float => Value::Float(f32::from_be_bytes(exactly(bytes)?)),
        T::Double => Value::Double(f64::from_be_bytes(exactly(bytes)?)),
        T::Decimal(..) => read_decimal(bytes)?,
        T::Date => {
            // A date spans the same years as a timestamp.
            Moment::from_date_and_time(int()?, 0).to_ticks(3)?;
            Value::Date(int()?)
        }
        T::Time(_) => match i64::from(int()?) {
            millis @ 0..MILLIS_PER_DAY => Value::Time(millis * NANOS_PER_MILLI),
            _ => return Err(ValueError::NoSuchTime),
        },
        T::Timestamp(_) => Value::Timestamp(Moment::from_millis(long()?)),
        T::TimestampLtz(_) => Value::Instant(Moment::from_millis(long()?)),
        T::IntervalYearMonth => Value::Months(int()?),
        T::IntervalDayTime => Value::Millis(long()?),
        T::Null | T::Array(_) | T::Map(..) | T::Row(_) => return Err(ValueError::WrongKind),
    })
}

fn read_decimal(bytes: &[u8]) -> Result<Value<'static>, ValueError> {
    let Some((scale, [first, rest @ ..])) = bytes.split_first_chunk() else {
        return Err(ValueError::Malformed);
    };
    let append = |digits: i128, byte: &u8| Some(digits.checked_mul(256)? | i128::from(*byte));
    let digits = rest.iter().try_fold(i128::from(*first as i8), append);
    let value = digits.and_then(|digits| match i32::from_be_bytes(*scale) {
        scale @ 0.. => Some(Value::Decimal(digits, scale.try_into().ok()?)),
        zeros => {
            let power = 10_i128.checked_pow(zeros.unsigned_abs())?;
            Some(Value::Decimal(digits.checked_mul(power)?, 0))
        }
    });
    value.ok_or(ValueError::OutOfRange)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DECIMAL: DataType = DataType::Decimal(38, 2);

    #[test]
    fn a_decimal_takes_its_shortest_twos_complement() {
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (127, &[0x7F]),
            (150, &[0, 0x96]),
            (-1, &[0xFF]),
            (-128, &[0x80]),
            (-129, &[0xFF, 0x7F]),
        ];
        for (digits, bytes) in cases {
            let mut out = Vec::new();
            write(Value::Decimal(digits, 2), &DECIMAL, &mut out);
            assert_eq!(out, [&[0, 0, 0, 2], bytes].concat());
            assert!(matches!(read(&out, &DECIMAL), Ok(Value::Decimal(back, 2)) if back == digits));
        }
        assert!(matches!(read(&[0xFF, 0xFF, 0xFF, 0xFE, 7], &DECIMAL), Ok(Value::Decimal(700, 0))));
    }

    #[test]
    fn bytes_that_are_no_value_are_refused() {
        let cases: [(&[u8], DataType); 7] = [
            (&[0; 8], DataType::Int),
            (&[0xFF], DataType::STRING),
            (&[0; 4], DECIMAL),
            (&[1; 30], DECIMAL),
            (&[0x80, 0, 0, 0, 1], DECIMAL),
            (&[0x7F; 4], DataType::Date),
            (&[0xFF; 4], DataType::Time(3)),
        ];
        for (bytes, data_type) in cases {
            assert!(read(bytes, &data_type).is_err(), "{data_type}");
        }
    }
}
