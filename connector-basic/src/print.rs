use std::io::Write;
use std::sync::Arc;

use connector_core::column::Value;
use connector_core::format::{EncodedRows, Encoder};
use connector_core::text::{self, DecimalStyle, Fraction, Moment};
use connector_core::{
    Batch, BoxSink, ConnectorFactory, Direction, Environment, Opt, OptionSpec, Result, Table,
};

use crate::output::{stderr_sink, stdout_sink};

const IDENTIFIER: Opt<String> =
    Opt::new("print-identifier", "Text that starts each line, followed by `> `.");
const STANDARD_ERROR: Opt<bool> =
    Opt::new("standard-error", "Prints to standard error instead of standard output.")
        .default("false");

/// The factory of the `print` sink, which shows rows as Flink does: `+I[1, bob, null]`.
#[derive(Debug, Clone, Copy)]
pub struct PrintFactory;

connector_core::register_connector!(PrintFactory);

impl ConnectorFactory for PrintFactory {
    fn identifier(&self) -> &'static str {
        "print"
    }

    fn description(&self) -> &'static str {
        "Prints each row as Flink does: +I[1, bob, null]."
    }

    fn direction(&self) -> Direction {
        Direction::Sink
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![IDENTIFIER.spec(), STANDARD_ERROR.spec()]
    }

    fn create_sink(&self, table: &Table, _: &Environment) -> Result<BoxSink> {
        let identifier = table.options.get_optional(&IDENTIFIER)?.filter(|id| !id.is_empty());
        let lines = Arc::new(Lines { prefix: identifier.map(|id| id + "> ").unwrap_or_default() });
        Ok(if table.options.get(&STANDARD_ERROR)? {
            stderr_sink(lines)
        } else {
            stdout_sink(lines)
        })
    }
}

struct Lines {
    prefix: String,
}

impl Encoder for Lines {
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()> {
        let columns = batch.views()?;
        for row in 0..batch.len() {
            out.bytes.extend_from_slice(self.prefix.as_bytes());
            write_value(Value::Row(&columns, row), &mut out.bytes);
            out.end_row();
        }
        Ok(())
    }
}

/// Appends what `toString` gives for the Java object that Flink makes of `value`.
fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Decimal(digits, scale) => write_big_decimal(digits, scale, out),
        Value::Bytes(bytes) => {
            let signed = bytes.iter().map(|byte| byte.cast_signed().into());
            write_list(out, ("[", "]"), signed, text::write_int);
        }
        Value::Time(nanos) => write_local_time(nanos, out),
        Value::Timestamp(moment) => {
            text::write_date(moment.date(), out);
            out.push(b'T');
            write_local_time(moment.time(), out);
        }
        Value::Instant(moment) => {
            text::write_timestamp(moment, b'T', in_threes(moment), out);
            out.push(b'Z');
        }
        Value::Months(0) => out.extend_from_slice(b"P0D"),
        Value::Months(months) => _ = write!(out, "P{months}M"),
        Value::Millis(millis) => write_duration(millis, out),
        Value::Array(items) => write_list(out, ("[", "]"), items.iter(), write_value),
        Value::Map(items) => write_list(out, ("{", "}"), items.entries(), |(key, value), out| {
            write_value(key, out);
            out.push(b'=');
            write_value(value, out);
        }),
        Value::Row(fields, row) => {
            write_list(out, ("+I[", "]"), fields.iter().map(|field| field.get(row)), write_value);
        }
        plain => plain.write_plain(out),
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    (open, close): (&str, &str),
    mut items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.extend_from_slice(open.as_bytes());
    items.next().into_iter().for_each(|first| write(first, out));
    for item in items {
        out.extend_from_slice(b", ");
        write(item, out);
    }
    out.extend_from_slice(close.as_bytes());
}

/// Java turns to an exponent below a millionth, and keeps the trailing zeros: `1.20E-7`.
fn write_big_decimal(digits: i128, scale: u8, out: &mut Vec<u8>) {
    let after_first = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8;
    if scale <= after_first + 6 {
        return text::write_decimal(digits, scale, DecimalStyle::Plain, out);
    }
    text::write_decimal(digits, after_first, DecimalStyle::Plain, out);
    _ = write!(out, "E-{}", scale - after_first);
}

fn in_threes(moment: Moment) -> Fraction {
    let fits = |digits: &u8| moment.nanos.is_multiple_of(10u32.pow(9 - u32::from(*digits)));
    Fraction::Digits([0, 3, 6].into_iter().find(fits).unwrap_or(9))
}

fn write_local_time(nanos: i64, out: &mut Vec<u8>) {
    text::write_time(nanos, in_threes(Moment::from_nanos(nanos)), out);
    if nanos % 60_000_000_000 == 0 {
        out.truncate(out.len() - ":00".len());
    }
}

/// `PT26H3M4.5S`, with a sign on each part.
fn write_duration(millis: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"PT");
    for (count, unit) in [(millis / 3_600_000, 'H'), (millis / 60_000 % 60, 'M')] {
        if count != 0 {
            _ = write!(out, "{count}{unit}");
        }
    }
    if millis % 60_000 != 0 || millis == 0 {
        _ = write!(out, "{}S", (millis % 60_000) as f64 / 1000.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected texts were printed by Flink 2.3.0.
    #[test]
    fn scalars_are_spelt_as_in_flink() {
        let minute = Moment::from_millis(1_704_164_640_000);
        let cases = [
            (Value::Bytes(&[1, 255]), "[1, -1]"),
            (Value::Double(1e7), "1.0E7"),
            (Value::Decimal(0, 10), "0E-10"),
            (Value::Decimal(120, 9), "1.20E-7"),
            (Value::Decimal(10_000, 2), "100.00"),
            (Value::Timestamp(minute), "2024-01-02T03:04"),
            (Value::Timestamp(Moment { nanos: 100_000_000, ..minute }), "2024-01-02T03:04:00.100"),
            (
                Value::Timestamp(Moment { nanos: 123_400_000, ..minute.plus_seconds(5) }),
                "2024-01-02T03:04:05.123400",
            ),
            (Value::Instant(minute.plus_seconds(-9 * 3600)), "2024-01-01T18:04:00Z"),
            (Value::Time(minute.time()), "03:04"),
            (Value::Time(minute.time() + 5_120_000_000), "03:04:05.120"),
            (Value::Millis(93_784_500), "PT26H3M4.5S"),
            (Value::Millis(-500), "PT-0.5S"),
            (Value::Months(14), "P14M"),
            (Value::Null, "null"),
        ];
        for (value, expected) in cases {
            let mut out = Vec::new();
            write_value(value, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
