//! Hands out one round's chunks while a blocking thread reads the next round's.

use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::Duration;

use connector_core::{Chunk, Error, Reader, Result};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use super::Origin;
use super::scan::{Round, Scan, Then};

/// How long a thread waits to read another round. The allocator keeps freed memory for each thread,
/// so a job that changed threads with every round would grow.
const LINGER: Duration = Duration::from_millis(200);

pub(super) struct FileReader<O: Origin> {
    ready: VecDeque<Chunk>,
    next: Next<O>,
}

enum Next<O: Origin> {
    Reading(Shift<O>),
    Waiting(Box<Scan<O>>, Duration),
    Ended(Result<()>),
}

/// One thread's turn at reading. It reads a round, and one more for each `go_on`.
struct Shift<O: Origin> {
    rounds: UnboundedReceiver<Round>,
    go_on: mpsc::Sender<()>,
    thread: JoinHandle<Box<Scan<O>>>,
}

impl<O: Origin> Shift<O> {
    fn start(mut scan: Box<Scan<O>>) -> Self {
        let ((done, rounds), (go_on, asked)) = (unbounded_channel(), mpsc::channel());
        let thread = tokio::task::spawn_blocking(move || {
            while done.send(scan.round()).is_ok() && asked.recv_timeout(LINGER).is_ok() {}
            scan
        });
        Self { rounds, go_on, thread }
    }

    async fn end(self) -> Result<Box<Scan<O>>> {
        drop(self.go_on);
        self.thread.await.map_err(Error::failed)
    }
}

impl<O: Origin> FileReader<O> {
    pub fn new(scan: Box<Scan<O>>) -> Self {
        Self { ready: VecDeque::new(), next: Next::Reading(Shift::start(scan)) }
    }

    async fn take_round(&mut self, mut shift: Shift<O>) -> Result<Next<O>> {
        let Some(round) = shift.rounds.recv().await else {
            return Ok(Next::Reading(Shift::start(shift.end().await?)));
        };
        self.ready = round.chunks;
        Ok(match round.then {
            Ok(Then::Read) => {
                // If the thread has stopped waiting, its rounds end, and another starts.
                let _ = shift.go_on.send(());
                Next::Reading(shift)
            }
            Ok(Then::Wait(interval)) => Next::Waiting(shift.end().await?, interval),
            Ok(Then::End) => Next::Ended(Ok(())),
            Err(error) => Next::Ended(Err(error)),
        })
    }
}

#[connector_core::async_trait]
impl<O: Origin> Reader for FileReader<O> {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        while self.ready.is_empty() {
            self.next = match std::mem::replace(&mut self.next, Next::Ended(Ok(()))) {
                Next::Ended(outcome) => return outcome.map(|()| None),
                Next::Waiting(scan, interval) => {
                    tokio::time::sleep(interval).await;
                    Next::Reading(Shift::start(scan))
                }
                Next::Reading(shift) => self.take_round(shift).await?,
            };
        }
        Ok(self.ready.pop_front())
    }
}
