use std::fmt::{self, Display};

use super::{DecimalStyle, Fraction};
use crate::Zone;
use crate::column::Value;

impl Value<'_> {
    /// Appends the plain spelling that messages and file names use.
    pub fn write_plain(self, out: &mut Vec<u8>) {
        self.write_in(None, out);
    }

    /// Like [`Self::write_plain`], but an instant is what the clocks of `zone` show.
    pub fn write_local(self, zone: &Zone, out: &mut Vec<u8>) {
        self.write_in(Some(zone), out);
    }

    fn write_in(self, zone: Option<&Zone>, out: &mut Vec<u8>) {
        let write = |value: Value<'_>, out: &mut Vec<u8>| value.write_in(zone, out);
        fn list<T>(
            out: &mut Vec<u8>,
            [open, close]: &[u8; 2],
            items: impl Iterator<Item = T>,
            write: impl Fn(T, &mut Vec<u8>),
        ) {
            out.push(*open);
            for (index, item) in items.enumerate() {
                out.extend_from_slice(if index == 0 { b"" } else { b", " });
                write(item, out);
            }
            out.push(*close);
        }
        match self {
            Self::Null => out.extend_from_slice(b"NULL"),
            Self::Boolean(value) => super::write_boolean(value, out),
            Self::Int(value) | Self::Millis(value) => super::write_int(value, out),
            Self::Months(value) => super::write_int(value.into(), out),
            Self::Float(value) => super::write_float(value, out),
            Self::Double(value) => super::write_float(value, out),
            Self::Decimal(digits, scale) => {
                super::write_decimal(digits, scale, DecimalStyle::Plain, out);
            }
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) => super::write_base64(bytes, out),
            Self::Date(days) => super::write_date(days, out),
            Self::Time(nanos) => super::write_time(nanos, Fraction::Trimmed, out),
            Self::Timestamp(moment) => super::write_timestamp(moment, b' ', Fraction::Trimmed, out),
            Self::Instant(moment) => {
                let shown = zone.map_or(moment, |zone| zone.to_wall_clock(moment));
                super::write_timestamp(shown, b' ', Fraction::Trimmed, out);
                out.extend(zone.is_none().then_some(b'Z'));
            }
            Self::Array(items) => list(out, b"[]", items.iter(), write),
            Self::Map(items) => list(out, b"{}", items.entries(), |(key, value), out| {
                write(key, out);
                out.push(b'=');
                write(value, out);
            }),
            Self::Row(fields, row) => {
                list(out, b"()", fields.iter().map(|field| field.get(row)), write);
            }
        }
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_plain(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}
