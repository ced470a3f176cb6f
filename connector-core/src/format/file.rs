//! Formats that work on whole files, such as Parquet, where the others work record by record.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::sink::Encoded;
use crate::{Batch, Chunk, Error, Result};

/// A file that can be read at any place, by several tasks at once.
#[async_trait]
pub trait InputFile: Send + Sync + 'static {
    /// Its path or URL, for messages and for the [`Place`](crate::source::Place) of its rows.
    fn name(&self) -> &str;

    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Exactly these bytes. A range that passes the end is an error. Each call may be a request to
    /// a distant store, so make few, and make them at the same time.
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

/// A file in memory.
#[async_trait]
impl InputFile for Bytes {
    fn name(&self) -> &str {
        "memory"
    }

    fn size(&self) -> u64 {
        self.len() as u64
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size() {
            return Err(Error::data(format!("the file has no bytes {range:?}")));
        }
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// A whole-file format, set up to read one table.
#[async_trait]
pub trait FileDecoding: Send + Sync + 'static {
    /// Starts on `file` at `place`: 0, or what an earlier reader of the same file gave with a
    /// chunk, perhaps in another process. The caller adds the file's name to an error.
    async fn open(&self, file: Arc<dyn InputFile>, place: u64) -> Result<Box<dyn FileReader>>;
}

/// One open file. It fetches bytes, and leaves the decoding to the workers that get its chunks.
#[async_trait]
pub trait FileReader: Send + 'static {
    /// The next chunk and the place after it, such as the number of rows so far; `None` at the end.
    ///
    /// The caller sets the chunk's position, split and pace. Its
    /// [`Records::size`](crate::source::Records::size) bounds how many chunks are in flight, so it
    /// should count the decoded rows.
    async fn next(&mut self) -> Result<Option<(Chunk, u64)>>;

    /// The place after the last chunk, if it's known, for a progress bar.
    fn last_place(&self) -> Option<u64> {
        None
    }
}

/// Some rows in the form that a format's own [`Assembler`] wants.
pub type Piece = Box<dyn Any + Send>;

/// A whole-file format, set up to write one table. One serves all workers and files at once.
pub trait FileEncoder: Send + Sync + 'static {
    /// Does, on a worker, the work for `batch` that depends on no other rows. Whatever can reject
    /// a row happens here.
    fn encode(&self, batch: &Batch) -> Result<Encoded<Piece>>;

    /// Starts a file. A thousand can be open at once, so one with few rows must be small.
    fn assembler(&self) -> Result<Box<dyn Assembler>>;
}

/// Gathers the pieces of one file into large blocks, such as row groups, and gives the file's bytes.
///
/// Its methods run on the writer's task. It should start the heavy work on a full block with
/// [`tokio::task::spawn_blocking`], go on taking pieces, and wait only when several blocks are
/// under way. Each method returns the bytes that have become ready, to be appended in that order.
///
/// A file can't be taken up again after a restart, so every commit finishes it.
#[async_trait]
pub trait Assembler: Send + 'static {
    /// Takes the next rows.
    async fn push(&mut self, piece: Piece) -> Result<Vec<Bytes>>;

    /// About how many bytes of memory [`Self::flush`] would free.
    fn memory(&self) -> usize;

    /// About how many bytes the rows that it holds will add to the file, for the rolling policy.
    fn pending_size(&self) -> u64;

    /// Ends the current block early and waits for all blocks, because memory is short.
    async fn flush(&mut self) -> Result<Vec<Bytes>>;

    /// All that is left, with the footer.
    async fn finish(self: Box<Self>) -> Result<Vec<Bytes>>;
}
