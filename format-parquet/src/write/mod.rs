//! Writing: workers convert rows to their stored types, and an assembler makes row groups of them.

mod assembler;
mod columns;
mod dictionary;

use std::sync::Arc;

use connector_core::arrow::array::{BooleanArray, RecordBatch};
use connector_core::arrow::schema::{Schema as ArrowSchema, SchemaRef};
use connector_core::format::{Assembler, FileEncoder, Format, Piece};
use connector_core::sink::Encoded;
use connector_core::{BadRow, Batch, Error, Result, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::basic::{Encoding, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use crate::conversion::Conversion;
use crate::{int96, options};
use assembler::FileAssembler;
use columns::Timestamps;

/// What all the files of a table have in common.
struct Layout {
    /// The columns as the column writers take them.
    arrow: SchemaRef,
    /// The columns as the footer gives them.
    parquet: SchemaDescriptor,
    properties: Arc<WriterProperties>,
    writers: ArrowRowGroupWriterFactory,
    /// For the columns that a dictionary wouldn't shrink.
    plain_writers: ArrowRowGroupWriterFactory,
    block_size: usize,
    cores: usize,
}

impl Layout {
    fn new(
        arrow: SchemaRef,
        mut properties: WriterPropertiesBuilder,
        block_size: usize,
    ) -> Result<Self, ParquetError> {
        let disguised = ArrowSchemaConverter::new().with_coerce_types(true).convert(&arrow)?;
        let parquet = int96::reveal(&disguised)?;
        for leaf in parquet.columns().iter().filter(|leaf| leaf.physical_type() == Physical::INT96)
        {
            properties = properties
                .set_column_encoding(leaf.path().clone(), Encoding::PLAIN)
                .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None)
                .set_column_bloom_filter_enabled(leaf.path().clone(), false);
        }
        let writers_with = |properties| {
            let model = SerializedFileWriter::new(
                std::io::sink(),
                disguised.root_schema_ptr(),
                properties,
            )?;
            ArrowRowGroupWriterFactory::try_new(&model, arrow.clone())
        };
        let plain_writers =
            writers_with(properties.clone().set_dictionary_enabled(false).build().into())?;
        let properties = Arc::new(properties.build());
        let writers = writers_with(properties.clone())?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self { arrow, parquet, properties, writers, plain_writers, block_size, cores })
    }
}

pub struct ParquetEncoder {
    conversions: Vec<Conversion>,
    layout: Arc<Layout>,
}

impl ParquetEncoder {
    pub fn new(schema: &Schema, format: &Format) -> Result<Self> {
        if schema.is_empty() {
            return Err(Error::invalid("a Parquet file needs a column that isn't a partition key"));
        }
        let timestamps = match format.options.get(&options::WRITE_INT64)? {
            true => Timestamps::Int64(format.options.get_optional(&options::TIME_UNIT)?),
            false => Timestamps::Int96(options::zone(format)?),
        };
        let columns = schema.iter().map(|field| timestamps.store(field, &field.name));
        let (fields, conversions): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        let layout = Layout::new(
            ArrowSchema::new(fields).into(),
            options::writer_properties(&format.options)?,
            format.options.get(&options::BLOCK_SIZE)?.0 as usize,
        );
        Ok(Self { conversions, layout: layout.map_err(Error::invalid)?.into() })
    }

    /// The rows as they're stored, and those that can't be, in order.
    fn convert(&self, batch: &Batch) -> Result<(RecordBatch, Vec<BadRow>)> {
        let mut bad = Vec::new();
        let columns = self.conversions.iter().zip(batch.columns());
        let columns = columns.map(|(conversion, column)| conversion.apply(column, &mut bad));
        let columns = columns.collect::<Result<_>>()?;
        if bad.is_empty() {
            return Ok((RecordBatch::try_new(self.layout.arrow.clone(), columns)?, bad));
        }
        // A NULL key hides the other faults in its column, so the rest is converted anew.
        let mut keep = vec![true; batch.len()];
        bad.retain(|bad| std::mem::take(&mut keep[bad.row]));
        let places: Vec<_> = (0..batch.len()).filter(|row| keep[*row]).collect();
        let (rows, more) = self.convert(&batch.filter(&BooleanArray::from(keep))?)?;
        bad.extend(more.into_iter().map(|bad| BadRow { row: places[bad.row], ..bad }));
        bad.sort_by_key(|bad| bad.row);
        Ok((rows, bad))
    }
}

impl FileEncoder for ParquetEncoder {
    fn encode(&self, batch: &Batch) -> Result<Encoded<Piece>> {
        let (rows, bad) = self.convert(batch)?;
        Ok(Encoded { size: rows.get_array_memory_size(), payload: Box::new(rows), bad })
    }

    fn assembler(&self) -> Result<Box<dyn Assembler>> {
        Ok(Box::new(FileAssembler::new(self.layout.clone()).map_err(Error::failed)?))
    }
}
