//! The `parquet` format, for connectors that work on whole files.
//!
//! Link it with `use format_parquet as _;`, and name it with `'format' = 'parquet'`.

mod conversion;
mod int96;
mod options;
mod read;
mod write;

use std::sync::Arc;

use connector_core::format::{FileDecoding, FileEncoder, Format, Inferred, Sample};
use connector_core::{FormatFactory, OptionSpec, Result, Schema};

/// The factory of the `parquet` format.
#[derive(Debug, Clone, Copy)]
pub struct ParquetFactory;

connector_core::register_format!(ParquetFactory);

impl FormatFactory for ParquetFactory {
    fn identifier(&self) -> &'static str {
        "parquet"
    }

    fn description(&self) -> &'static str {
        "Apache Parquet files."
    }

    fn options(&self) -> Vec<OptionSpec> {
        options::all()
    }

    fn create_file_decoding(
        &self,
        schema: &Schema,
        format: &Format,
    ) -> Result<Option<Arc<dyn FileDecoding>>> {
        Ok(Some(Arc::new(read::ParquetDecoding::new(schema, format)?)))
    }

    fn create_file_encoder(
        &self,
        schema: &Schema,
        format: &Format,
    ) -> Result<Option<Arc<dyn FileEncoder>>> {
        Ok(Some(Arc::new(write::ParquetEncoder::new(schema, format)?)))
    }

    fn infer(&self, sample: &mut Sample, _: &Format) -> Result<Option<Inferred>> {
        read::infer(sample)
    }
}
