//! Short ways to a source.

use std::pin::Pin;

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Chunk, Reader, Source, SourceProperties, Start};
use crate::format::Chunker;
use crate::{IoContext, Result};

/// A source that calls `open` to get its reader.
pub fn from_fn<F, R>(properties: SourceProperties, open: F) -> Box<dyn Source>
where
    F: Fn(Start) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Box<dyn Reader>>> + Send,
{
    Box::new(FnSource { properties, open })
}

struct FnSource<F> {
    properties: SourceProperties,
    open: F,
}

#[async_trait]
impl<F, R> Source for FnSource<F>
where
    F: Fn(Start) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Box<dyn Reader>>> + Send,
{
    fn properties(&self) -> SourceProperties {
        self.properties
    }

    async fn open(&self, start: Start) -> Result<Box<dyn Reader>> {
        (self.open)(start).await
    }
}

/// A reader of the chunks that a stream gives.
pub fn from_stream(chunks: impl Stream<Item = Result<Chunk>> + Send + 'static) -> Box<dyn Reader> {
    Box::new(StreamReader(Box::pin(chunks)))
}

struct StreamReader(Pin<Box<dyn Stream<Item = Result<Chunk>> + Send>>);

#[async_trait]
impl Reader for StreamReader {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        self.0.next().await.transpose()
    }
}

/// A reader of the records in a stream of bytes that can't be read again.
pub fn from_async_read(
    bytes: impl AsyncRead + Send + 'static,
    chunker: Chunker,
) -> Box<dyn Reader> {
    Box::new(ByteReader { bytes: Box::pin(bytes), chunker })
}

struct ByteReader {
    bytes: Pin<Box<dyn AsyncRead + Send>>,
    chunker: Chunker,
}

#[async_trait]
impl Reader for ByteReader {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        loop {
            let chunk = self.chunker.next_chunk()?;
            if chunk.is_some() || self.chunker.has_ended() {
                return Ok(chunk);
            }
            let read = self.bytes.read_buf(self.chunker.buffer()).await;
            if read.context(|| format!("can't read {}", self.chunker.name()))? == 0 {
                self.chunker.end();
            }
        }
    }

    async fn drain(&mut self) -> Result<Option<Chunk>> {
        self.chunker.break_off("the job stopped");
        self.chunker.next_chunk()
    }
}
