//! Reads columns of short strings through views.
//!
//! For a plain string array the `parquet` crate calls `memcpy` once for each value. A view has
//! a fixed size, and holds a short value itself.

use std::sync::Arc;

use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::{Array, ArrayRef};
use connector_core::arrow::schema::{DataType as Arrow, Schema};
use connector_core::column::ColumnBuilder;
use connector_core::text::scan::Piece;
use connector_core::{DataType, Error, Result};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::ParquetError;

/// The most bytes that a column may store for its average value.
const SHORT: i64 = 32;
/// A view's size, and where a value of up to twelve bytes starts in it.
const VIEW: usize = 16;
const INLINE: usize = 4;

/// The same file, with views for the columns whose strings are short in its first row group.
pub fn as_views(file: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let mut fields = file.schema().fields().to_vec();
    let chunks = file.metadata().row_groups().iter().take(1).flat_map(|group| group.columns());
    for (leaf, chunk) in chunks.enumerate() {
        let field = &mut fields[file.parquet_schema().get_column_root_idx(leaf)];
        if *field.data_type() == Arrow::Utf8
            && chunk.uncompressed_size() / SHORT <= chunk.num_values()
        {
            *field = Arc::new((**field).clone().with_data_type(Arrow::Utf8View));
        }
    }
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(file.metadata().clone(), options)
}

/// Turns views into a plain string array, and leaves any other column as it is.
pub fn without_views(column: ArrayRef) -> Result<ArrayRef> {
    let Some(strings) = column.as_string_view_opt() else { return Ok(column) };
    let (views, mut out) = (strings.views(), ColumnBuilder::new(&DataType::STRING, strings.len()));
    let (nulls, rows) = (strings.nulls(), views.len());
    while out.len() < rows {
        let mut next = out.len();
        out.push_while_usual(
            #[inline(always)]
            move || {
                let (row, length) = (next, *views.get(next)? as u32 as usize);
                let start = row * VIEW + INLINE;
                next += 1;
                match nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    true => None,
                    false if length > VIEW - INLINE => Some(strings.value(row).into()),
                    false => Some(Piece::new(views.inner(), start..start + length)),
                }
            },
        );
        match out.len() {
            row if row == rows => {}
            row if strings.is_null(row) => out.push_null(),
            _ => return Err(Error::data("a slice of its strings is over 2 GB")),
        }
    }
    out.finish()
}
