//! The threads that decode, transform and encode.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use connector_core::{Error, IoContext, Result};
use tokio::sync::oneshot;

type Task = Box<dyn FnOnce() + Send>;

/// Threads of our own, so that a host's async runtime is never blocked. They start tasks in the
/// order given, which `InOrder` relies on, and end when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct Workers(crossbeam_channel::Sender<Task>);

impl Workers {
    pub fn start(count: usize) -> Result<Self> {
        let (tasks, queue) = crossbeam_channel::unbounded::<Task>();
        for index in 0..count {
            let queue = queue.clone();
            std::thread::Builder::new()
                .name(format!("worker-{index}"))
                .spawn(move || queue.into_iter().for_each(|task| task()))
                .context(|| "can't start a worker thread")?;
        }
        Ok(Self(tasks))
    }

    pub fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (done, result) = oneshot::channel();
        // A failed send drops `done`, which `Pending::wait` reports.
        let _ = self.0.send(Box::new(move || {
            let result = catch_unwind(AssertUnwindSafe(task));
            let _ = done.send(result.unwrap_or_else(|panic| Err(panicked(&*panic))));
        }));
        Pending(result)
    }
}

/// The result of a task that may still be running.
pub(crate) struct Pending<T>(oneshot::Receiver<Result<T>>);

impl<T> Pending<T> {
    pub async fn wait(self) -> Result<T> {
        self.0.await.unwrap_or_else(|_| Err(Error::failed("the workers have stopped")))
    }
}

/// A plugin's panic as an error, so that the job still saves the rows in hand.
pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::failed(format!("a bug caused a panic: {text}"))
}

/// Runs file I/O off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(task).await.map_err(Error::failed)?
}
