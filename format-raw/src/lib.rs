//! The `raw` format: each record is the bytes of one value.

mod decode;
mod encode;

use std::sync::Arc;

use connector_core::format::{Decoding, Encoder, Format};
use connector_core::text::Charset;
use connector_core::{DataType, Error, FormatFactory, Opt, OptionSpec, Result, Schema};

connector_core::option_enum! {
    enum Endianness { Big = "big-endian", Little = "little-endian" }
}

const CHARSET: Opt<Charset> = Opt::new("charset", "The character set of text.").default("UTF-8");
const ENDIANNESS: Opt<Endianness> =
    Opt::new("endianness", "The order of a number's bytes.").default("big-endian");

/// The factory of the `raw` format.
#[derive(Debug, Clone, Copy)]
pub struct RawFormat;

connector_core::register_format!(RawFormat);

impl FormatFactory for RawFormat {
    fn identifier(&self) -> &'static str {
        "raw"
    }

    fn description(&self) -> &'static str {
        "Each record is the bytes of one value: a line of text, a number or anything else."
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![CHARSET.spec(), ENDIANNESS.spec()]
    }

    fn is_bare_value(&self) -> bool {
        true
    }

    fn create_decoding(&self, schema: &Schema, format: &Format) -> Result<Arc<dyn Decoding>> {
        Ok(Arc::new(Raw::new(schema, format)?))
    }

    fn create_encoder(&self, schema: &Schema, format: &Format) -> Result<Arc<dyn Encoder>> {
        Ok(Arc::new(Raw::new(schema, format)?))
    }
}

/// The format, set up for a table of one column.
#[derive(Clone)]
struct Raw {
    schema: Schema,
    /// The bytes of a number or a boolean. Strings have any length.
    width: Option<usize>,
    charset: Charset,
    endianness: Endianness,
}

impl Raw {
    fn new(schema: &Schema, format: &Format) -> Result<Self> {
        let [field] = &schema[..] else {
            return Err(Error::invalid(format!(
                "format `raw` takes exactly one physical column, not ({schema})"
            )));
        };
        let width = match &field.data_type {
            DataType::Boolean | DataType::TinyInt => Some(1),
            DataType::SmallInt => Some(2),
            DataType::Int | DataType::Float => Some(4),
            DataType::BigInt | DataType::Double => Some(8),
            string if string.is_text() || string.is_binary() => None,
            _ => {
                return Err(Error::invalid(format!(
                    "format `raw` takes text, bytes, a boolean, an integer or a float, not {field}"
                )));
            }
        };
        Ok(Self {
            schema: schema.clone(),
            width,
            charset: format.options.get(&CHARSET)?,
            endianness: format.options.get(&ENDIANNESS)?,
        })
    }
}
