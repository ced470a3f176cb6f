//! Sinks of lines on standard output and standard error.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use connector_core::format::Encoder;
use connector_core::terminal::{Claim, StandardStream, claim};
use connector_core::{BoxSink, sink};
use tokio::io::AsyncWrite;

pub(crate) fn stdout_sink(encoder: Arc<dyn Encoder>) -> BoxSink {
    let open = || async { Ok(Shared::new(tokio::io::stdout(), StandardStream::Output)) };
    sink::from_async_write("standard output", encoder, open)
}

pub(crate) fn stderr_sink(encoder: Arc<dyn Encoder>) -> BoxSink {
    let open = || async { Ok(Shared::new(tokio::io::stderr(), StandardStream::Error)) };
    sink::from_async_write("standard error", encoder, open)
}

/// Holds a claim from a write until the next flush.
struct Shared<W> {
    writer: W,
    stream: StandardStream,
    claim: Option<Claim>,
}

impl<W> Shared<W> {
    fn new(writer: W, stream: StandardStream) -> Self {
        Self { writer, stream, claim: None }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for Shared<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.claim = self.claim.take().or_else(|| Some(claim(self.stream)));
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.writer).poll_flush(context));
        self.claim = None;
        Poll::Ready(flushed)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
