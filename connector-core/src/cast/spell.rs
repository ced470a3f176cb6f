use crate::column::Value;
use crate::text::{self, Fraction};
use crate::{DataType, Zone};

/// Appends `value`, of the type `data_type`, as `CAST(value AS STRING)` spells it.
pub fn write_text(value: Value<'_>, data_type: &DataType, zone: &Zone, out: &mut Vec<u8>) {
    use DataType as T;
    let separator = |index: usize| if index == 0 { &b""[..] } else { b", " };
    match (value, data_type) {
        (Value::Boolean(value), _) => out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" }),
        (Value::Bytes(bytes), _) => {
            out.extend_from_slice(String::from_utf8_lossy(bytes).as_bytes())
        }
        (Value::Time(nanos), T::Time(digits)) => {
            text::write_time(nanos, Fraction::Digits(*digits), out);
            // Unlike a timestamp, a time keeps only one of its trailing zeros.
            while *digits > 0 && out.ends_with(b"0") && !out.ends_with(b".0") {
                out.pop();
            }
        }
        (Value::Timestamp(moment), T::Timestamp(digits)) => {
            text::write_timestamp(moment, b' ', Fraction::Digits(*digits), out);
        }
        (Value::Instant(moment), T::TimestampLtz(digits)) => {
            text::write_timestamp(zone.to_wall_clock(moment), b' ', Fraction::Digits(*digits), out);
        }
        (Value::Months(months), _) => {
            let count = i64::from(months).abs();
            out.push(if months < 0 { b'-' } else { b'+' });
            text::write_int(count / 12, out);
            out.extend_from_slice(if count % 12 < 10 { b"-0" } else { b"-" });
            text::write_int(count % 12, out);
        }
        (Value::Millis(millis), _) => {
            const DAY: i64 = 86_400_000;
            out.push(if millis < 0 { b'-' } else { b'+' });
            text::write_int((millis / DAY).abs(), out);
            out.push(b' ');
            text::write_time((millis % DAY).abs() * 1_000_000, Fraction::Digits(3), out);
        }
        (Value::Array(items), T::Array(item_type)) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend_from_slice(separator(index));
                write_text(item, item_type, zone, out);
            }
            out.push(b']');
        }
        (Value::Map(items), T::Map(key_type, value_type)) => {
            out.push(b'{');
            for (index, (key, value)) in items.entries().enumerate() {
                out.extend_from_slice(separator(index));
                write_text(key, key_type, zone, out);
                out.push(b'=');
                write_text(value, value_type, zone, out);
            }
            out.push(b'}');
        }
        (Value::Row(columns, row), T::Row(fields)) => {
            out.push(b'(');
            for (index, (column, field)) in columns.iter().zip(fields).enumerate() {
                out.extend_from_slice(separator(index));
                write_text(column.get(row), &field.data_type, zone, out);
            }
            out.push(b')');
        }
        _ => value.write_plain(out),
    }
}
