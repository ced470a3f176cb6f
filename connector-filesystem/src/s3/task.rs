//! Requests that run in the background.

use connector_core::{Error, Result};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// A request that runs by itself, until nobody wants its answer.
pub(crate) struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(super) fn spawn(request: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(request))
    }

    pub(super) fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    pub(super) async fn join(mut self) -> Result<T> {
        (&mut self.0).await.map_err(Error::failed)?
    }

    /// Blocks. Unlike the request itself, this ends when the runtime shuts down.
    pub(super) fn wait(self) -> Result<T> {
        Handle::current().block_on(self.join())
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
