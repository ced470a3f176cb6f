use connector_core::column::Value;
use connector_core::format::{EncodedRows, Encoder};
use connector_core::text::excerpt;
use connector_core::{Batch, Result};

use crate::{Endianness, Raw};

impl Encoder for Raw {
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()> {
        let columns = batch.views()?;
        for row in 0..batch.len() {
            match self.write(columns[0].get(row), &mut out.bytes) {
                Ok(()) => out.end_row(),
                Err(why) => out.reject_row(format!("column `{}`: {why}", self.schema[0].name)),
            }
        }
        // With no quoting, a value that holds the delimiter would read back as two rows.
        *out = std::mem::take(out).reject_split_rows();
        Ok(())
    }
}

impl Raw {
    fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        match value {
            Value::Text(text) if self.charset.encode(text, out) => {}
            Value::Text(text) => {
                return Err(format!("{} can't spell {}", self.charset, excerpt(text.as_bytes())));
            }
            Value::Bytes(bytes) => out.extend_from_slice(bytes),
            Value::Boolean(value) => out.push(value.into()),
            Value::Int(value) => self.write_number(value as u64, out),
            Value::Float(value) => self.write_number(value.to_bits().into(), out),
            Value::Double(value) => self.write_number(value.to_bits(), out),
            _ => return Err("format `raw` can't write NULL".into()),
        }
        Ok(())
    }

    fn write_number(&self, bits: u64, out: &mut Vec<u8>) {
        let width = self.width.unwrap_or(8);
        match self.endianness {
            Endianness::Big => out.extend_from_slice(&bits.to_be_bytes()[8 - width..]),
            Endianness::Little => out.extend_from_slice(&bits.to_le_bytes()[..width]),
        }
    }
}
