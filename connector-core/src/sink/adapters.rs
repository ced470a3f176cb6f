//! Short ways to a sink that has no transactions.

use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{BoxSink, Commit, Encoded, Guarantee, Sink, SinkProperties, SinkStart, Writer};
use crate::format::{EncodedRows, Encoder};
use crate::{Batch, IoContext, Result, State};

/// An at-least-once sink that calls `write` with each batch. The rows count as delivered when it returns.
pub fn from_fn<F, R>(write: F) -> BoxSink
where
    F: Fn(Batch) -> R + Send + Sync + 'static,
    R: Future<Output = Result<()>> + Send,
{
    from_encode_and_write(|batch| Ok(Encoded::of_batch(batch)), write)
}

/// Like [`from_fn`], with a step `encode` that runs on the workers first.
pub fn from_encode_and_write<E, P, F, R>(encode: E, write: F) -> BoxSink
where
    E: Fn(&Batch) -> Result<Encoded<P>> + Send + Sync + 'static,
    P: Send + 'static,
    F: Fn(P) -> R + Send + Sync + 'static,
    R: Future<Output = Result<()>> + Send,
{
    BoxSink::new(FnSink { encode, write: Arc::new(write) })
}

struct FnSink<E, F> {
    encode: E,
    write: Arc<F>,
}

#[async_trait]
impl<E, P, F, R> Sink for FnSink<E, F>
where
    E: Fn(&Batch) -> Result<Encoded<P>> + Send + Sync + 'static,
    P: Send + 'static,
    F: Fn(P) -> R + Send + Sync + 'static,
    R: Future<Output = Result<()>> + Send,
{
    type Payload = P;

    fn properties(&self) -> SinkProperties {
        SinkProperties { guarantee: Guarantee::AtLeastOnce, ..SinkProperties::default() }
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<P>> {
        (self.encode)(batch)
    }

    async fn open(&self, _: SinkStart) -> Result<Box<dyn Writer<P>>> {
        Ok(Box::new(Immediate(self.write.clone())))
    }
}

#[async_trait]
impl<P, F, R> Deliver<P> for Arc<F>
where
    P: Send + 'static,
    F: Fn(P) -> R + Send + Sync + 'static,
    R: Future<Output = Result<()>> + Send,
{
    async fn deliver(&mut self, payload: P) -> Result<()> {
        self(payload).await
    }
}

/// A best-effort sink that writes one line for each row to the stream that `open` gives.
/// `name` stands for that stream in errors.
pub fn from_async_write<F, R, W>(name: &str, encoder: Arc<dyn Encoder>, open: F) -> BoxSink
where
    F: Fn() -> R + Send + Sync + 'static,
    R: Future<Output = std::io::Result<W>> + Send,
    W: AsyncWrite + Send + 'static,
{
    BoxSink::new(LineSink { name: name.into(), encoder, open })
}

struct LineSink<F> {
    name: Arc<str>,
    encoder: Arc<dyn Encoder>,
    open: F,
}

#[async_trait]
impl<F, R, W> Sink for LineSink<F>
where
    F: Fn() -> R + Send + Sync + 'static,
    R: Future<Output = std::io::Result<W>> + Send,
    W: AsyncWrite + Send + 'static,
{
    type Payload = EncodedRows;

    fn properties(&self) -> SinkProperties {
        SinkProperties::default()
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<EncodedRows>> {
        Ok(EncodedRows::encode(&*self.encoder, batch, Some(b'\n'))?.into())
    }

    async fn open(&self, _: SinkStart) -> Result<Box<dyn Writer<EncodedRows>>> {
        let stream = (self.open)().await.context(|| format!("can't open {}", self.name))?;
        Ok(Box::new(Immediate(Lines { name: self.name.clone(), stream: Box::pin(stream) })))
    }
}

struct Lines {
    name: Arc<str>,
    stream: Pin<Box<dyn AsyncWrite + Send>>,
}

#[async_trait]
impl Deliver<EncodedRows> for Lines {
    async fn deliver(&mut self, rows: EncodedRows) -> Result<()> {
        let written = async {
            self.stream.write_all(&rows.bytes).await?;
            self.stream.flush().await
        };
        written.await.context(|| format!("can't write to {}", self.name))
    }
}

#[async_trait]
trait Deliver<P>: Send + 'static {
    async fn deliver(&mut self, payload: P) -> Result<()>;
}

/// A writer that has nothing left to do at a commit.
struct Immediate<D>(D);

#[async_trait]
impl<P: Send + 'static, D: Deliver<P>> Writer<P> for Immediate<D> {
    async fn write(&mut self, payload: P) -> Result<()> {
        self.0.deliver(payload).await
    }

    async fn prepare(&mut self, _: Commit) -> Result<State> {
        Ok(State::Null)
    }
}
