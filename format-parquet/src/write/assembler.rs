//! Gathers rows into row groups, whose columns are encoded and compressed on several threads.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use connector_core::arrow::array::RecordBatch;
use connector_core::arrow::select::concat::concat_batches;
use connector_core::format::{Assembler, Piece};
use connector_core::{Error, Result, async_trait};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{Layout, dictionary};

const GROUPS_UNDER_WAY: usize = 2;
/// A row group gets one thread for each so many bytes.
const BYTES_FOR_A_THREAD: usize = 1 << 20;
/// Pieces of fewer rows are joined, this many at a time, as their bookkeeping outweighs their rows.
const SMALL_PIECE: usize = 64;
/// Until a row group shows better, rows are taken to shrink this much when they're encoded.
const FIRST_GUESS: f64 = 0.25;

/// Encoded leaf columns, each with its number.
type Leaves = Result<Vec<(usize, ArrowColumnChunk)>, ParquetError>;

struct GroupUnderWay {
    tasks: Vec<JoinHandle<Leaves>>,
    memory: usize,
}

pub struct FileAssembler {
    layout: Arc<Layout>,
    file: SerializedFileWriter<Vec<u8>>,
    /// The rows of the next row group, their memory, and how many of the last pieces are small.
    pieces: Vec<RecordBatch>,
    memory: usize,
    small_pieces: usize,
    under_way: VecDeque<GroupUnderWay>,
    /// Bytes in the file for each byte of memory.
    shrinkage: f64,
}

impl FileAssembler {
    pub(super) fn new(layout: Arc<Layout>) -> Result<Self, ParquetError> {
        let (schema, properties) = (layout.parquet.root_schema_ptr(), layout.properties.clone());
        Ok(Self {
            layout,
            file: SerializedFileWriter::new(Vec::new(), schema, properties)?,
            pieces: Vec::new(),
            memory: 0,
            small_pieces: 0,
            under_way: VecDeque::new(),
            shrinkage: FIRST_GUESS,
        })
    }

    fn hold(&mut self, rows: RecordBatch) {
        self.memory += rows.get_array_memory_size();
        self.pieces.push(rows);
    }

    fn join_small_pieces(&mut self) -> Result<()> {
        let small =
            self.pieces.split_off(self.pieces.len() - std::mem::take(&mut self.small_pieces));
        self.memory -= small.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
        self.hold(concat_batches(&self.layout.arrow, &small)?);
        Ok(())
    }

    /// Deals the columns of the rows in hand out to threads.
    fn start_group(&mut self) -> Result<(), ParquetError> {
        if self.pieces.is_empty() {
            return Ok(());
        }
        let pieces: Arc<[RecordBatch]> = std::mem::take(&mut self.pieces).into();
        let memory = std::mem::take(&mut self.memory);
        self.small_pieces = 0;
        let Layout { arrow, parquet, writers, plain_writers, cores, .. } = &*self.layout;
        let threads = memory.div_ceil(BYTES_FOR_A_THREAD).min(*cores).min(arrow.fields().len());
        let mut shares: Vec<Vec<Leaf>> = (0..threads).map(|_| Vec::new()).collect();
        let number = self.file.flushed_row_groups().len() + self.under_way.len();
        let both = std::iter::zip(
            writers.create_column_writers(number)?,
            plain_writers.create_column_writers(number)?,
        );
        for (number, (writer, plain_writer)) in both.enumerate() {
            let column = parquet.get_column_root_idx(number);
            shares[column % threads].push(Leaf { column, number, writer, plain_writer });
        }
        let tasks = shares.into_iter().map(|share| {
            let pieces = pieces.clone();
            spawn_blocking(move || encode(share, &pieces))
        });
        self.under_way.push_back(GroupUnderWay { tasks: tasks.collect(), memory });
        Ok(())
    }

    /// Appends the row groups that are done, waiting for them while more than `most` are left.
    async fn collect(&mut self, most: usize) -> Result<Vec<Bytes>> {
        let mut blocks = Vec::new();
        loop {
            let must_wait = self.under_way.len() > most;
            let is_due = |group: &mut GroupUnderWay| {
                must_wait || group.tasks.iter().all(JoinHandle::is_finished)
            };
            let Some(group) = self.under_way.pop_front_if(is_due) else { return Ok(blocks) };
            let mut leaves = Vec::new();
            for task in group.tasks {
                leaves.extend(task.await.map_err(Error::failed)?.map_err(Error::failed)?);
            }
            let block = self.append(leaves).map_err(Error::failed)?;
            self.shrinkage = block.len() as f64 / group.memory as f64;
            blocks.push(block);
        }
    }

    fn append(
        &mut self,
        mut leaves: Vec<(usize, ArrowColumnChunk)>,
    ) -> Result<Bytes, ParquetError> {
        leaves.sort_by_key(|(number, _)| *number);
        let size: u64 = leaves.iter().map(|(_, leaf)| leaf.close().bytes_written).sum();
        self.file.inner_mut().reserve_exact(size as usize + b"PAR1".len());
        let mut group = self.file.next_row_group()?;
        for ((_, mut leaf), column) in leaves.into_iter().zip(self.layout.parquet.columns()) {
            if column.physical_type() == Physical::INT96 {
                leaf.close_mut().metadata = relabel(&leaf.close().metadata, column.clone())?;
            }
            leaf.append_to_row_group(&mut group)?;
        }
        group.close()?;
        self.file.flush()?;
        Ok(std::mem::take(self.file.inner_mut()).into())
    }
}

struct Leaf {
    /// The table's column that it's a part of, and its own number among all leaves.
    column: usize,
    number: usize,
    writer: ArrowColumnWriter,
    plain_writer: ArrowColumnWriter,
}

/// Finishes one column before it starts the next, whose buffers then take the same memory.
fn encode(leaves: Vec<Leaf>, pieces: &[RecordBatch]) -> Leaves {
    let (mut leaves, mut encoded) = (leaves.into_iter().peekable(), Vec::new());
    while let Some(&Leaf { column, .. }) = leaves.peek() {
        let pays = dictionary::pays(pieces.iter().map(|piece| piece.column(column)));
        let choose = |(pays, leaf): (bool, Leaf)| {
            (leaf.number, if pays { leaf.writer } else { leaf.plain_writer })
        };
        let mut writers: Vec<_> = pays.into_iter().zip(&mut leaves).map(choose).collect();
        for piece in pieces {
            let values = compute_leaves(piece.schema_ref().field(column), piece.column(column))?;
            for ((_, writer), values) in writers.iter_mut().zip(&values) {
                writer.write(values)?;
            }
        }
        for (number, writer) in writers {
            encoded.push((number, writer.close()?));
        }
    }
    Ok(encoded)
}

/// The same pages as a chunk of `column`. See [`crate::int96`].
fn relabel(
    chunk: &ColumnChunkMetaData,
    column: ColumnDescPtr,
) -> Result<ColumnChunkMetaData, ParquetError> {
    ColumnChunkMetaData::builder(column)
        .set_compression_codec(chunk.compression_codec())
        .set_encodings_mask(*chunk.encodings_mask())
        .set_num_values(chunk.num_values())
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
        .set_data_page_offset(chunk.data_page_offset())
        .set_dictionary_page_offset(chunk.dictionary_page_offset())
        .build()
}

#[async_trait]
impl Assembler for FileAssembler {
    async fn push(&mut self, piece: Piece) -> Result<Vec<Bytes>> {
        let rows = piece.downcast::<RecordBatch>();
        let rows = *rows.map_err(|_| Error::failed("the rows weren't encoded for Parquet"))?;
        if rows.num_rows() > 0 {
            self.small_pieces =
                if rows.num_rows() < SMALL_PIECE { self.small_pieces + 1 } else { 0 };
            self.hold(rows);
        }
        if self.memory >= self.layout.block_size {
            self.start_group().map_err(Error::failed)?;
        } else if self.small_pieces == SMALL_PIECE {
            self.join_small_pieces()?;
        }
        self.collect(GROUPS_UNDER_WAY).await
    }

    fn memory(&self) -> usize {
        self.memory + self.under_way.iter().map(|group| group.memory).sum::<usize>()
    }

    fn pending_size(&self) -> u64 {
        (self.memory() as f64 * self.shrinkage) as u64
    }

    async fn flush(&mut self) -> Result<Vec<Bytes>> {
        self.start_group().map_err(Error::failed)?;
        self.collect(0).await
    }

    async fn finish(mut self: Box<Self>) -> Result<Vec<Bytes>> {
        let mut blocks = self.flush().await?;
        blocks.push(self.file.into_inner().map_err(Error::failed)?.into());
        Ok(blocks)
    }
}
