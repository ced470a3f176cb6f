use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use connector_core::sink::{Commit, Refusal};
use connector_core::{Error, Result, State, Writer, async_trait};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use super::courier::{Courier, Load, Receipt};
use super::{Destination, Payload};
use crate::session::{Rows, Session};

/// Waiting rows that take this much memory hold the job back. The runtime keeps their records too.
const MOST_BYTES: usize = 6 << 20;
/// What the runtime keeps for a batch, however few its rows.
const BATCH_OVERHEAD: usize = 4 << 10;

/// When waiting rows are sent. A zero turns its rule off.
#[derive(Clone, Copy)]
pub struct Flush {
    pub rows: u64,
    pub interval: Duration,
}

pub struct JdbcWriter<S: Session> {
    destination: Arc<Destination>,
    flush: Flush,
    /// Here while no load is under way.
    courier: Option<Courier<S>>,
    /// The load that is under way.
    trip: Option<JoinHandle<(Courier<S>, Receipt)>>,
    waiting: Load<S::Rows>,
    waiting_bytes: usize,
    due_at: Option<Instant>,
    written: u64,
    /// The first row of the load that is under way, or that failed.
    unconfirmed: Option<u64>,
    refusals: Vec<Refusal>,
    failure: Option<Error>,
}

impl<S: Session> JdbcWriter<S> {
    pub fn new(courier: Courier<S>, flush: Flush) -> Self {
        Self {
            destination: courier.destination.clone(),
            flush,
            courier: Some(courier),
            trip: None,
            waiting: Load::default(),
            waiting_bytes: 0,
            due_at: None,
            written: 0,
            unconfirmed: None,
            refusals: Vec::new(),
            failure: None,
        }
    }

    /// Waits for the load that is under way, if any. It's safe to cancel.
    async fn await_trip(&mut self) {
        let Some(trip) = &mut self.trip else { return };
        match trip.await {
            Ok((courier, Receipt { refusals, failure })) => {
                self.refusals.extend(refusals);
                (self.unconfirmed, self.failure) = failure.unzip();
                self.courier = self.failure.is_none().then_some(courier);
            }
            Err(error) => self.failure = Some(Error::failed(error)),
        }
        self.trip = None;
    }

    /// Sends the waiting rows, unless a load is under way.
    fn dispatch(&mut self) {
        let Some(&first) = self.waiting.numbers.first() else { return };
        let Some(mut courier) = self.courier.take() else { return };
        let load = std::mem::take(&mut self.waiting);
        (self.unconfirmed, self.waiting_bytes, self.due_at) = (Some(first), 0, None);
        self.trip = Some(tokio::spawn(async move {
            let receipt = courier.deliver(&load).await;
            (courier, receipt)
        }));
    }

    fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl<S: Session> Writer<Payload<S::Rows>> for JdbcWriter<S> {
    async fn write(&mut self, payload: Payload<S::Rows>) -> Result<()> {
        let prepared = match payload {
            Payload::Ready(prepared) => prepared,
            Payload::Early(batch) => self.destination.prepare(&batch)?,
        };
        let (start, rows) = (self.waiting.numbers.len(), prepared.count + prepared.unfit.len());
        let mut unfit = prepared.unfit.into_iter().peekable();
        for (row, number) in (0..rows).zip(self.written..) {
            match unfit.next_if(|bad| bad.row == row) {
                Some(bad) => self.refusals.push(Refusal::bad(number, bad.reason)),
                None => self.waiting.numbers.push(number),
            }
        }
        self.written += rows as u64;
        if prepared.count > 0 {
            self.waiting_bytes += prepared.rows.size() + BATCH_OVERHEAD;
            self.waiting.batches.push((prepared.rows, start..start + prepared.count));
            if start == 0 && !self.flush.interval.is_zero() {
                self.due_at = Instant::now().checked_add(self.flush.interval);
            }
        }
        self.tend().await
    }

    async fn prepare(&mut self, _: Commit) -> Result<State> {
        self.confirm().await.map(|()| State::Null)
    }

    async fn close(&mut self) -> Result<()> {
        self.trip.take().inspect(JoinHandle::abort);
        self.courier = None;
        Ok(())
    }

    fn confirmed_rows(&mut self) -> Option<u64> {
        Some(self.unconfirmed.or(self.waiting.numbers.first().copied()).unwrap_or(self.written))
    }

    async fn confirm(&mut self) -> Result<()> {
        self.await_trip().await;
        self.dispatch();
        self.await_trip().await;
        self.check()
    }

    fn may_refuse(&self) -> bool {
        true
    }

    fn take_refusals(&mut self) -> Vec<Refusal> {
        self.refusals.sort_by_key(|refusal| refusal.rows.start);
        std::mem::take(&mut self.refusals)
    }

    async fn needs_tending(&mut self) {
        match self.due_at {
            _ if self.trip.is_some() => self.await_trip().await,
            _ if self.failure.is_some() => {}
            Some(due_at) => sleep_until(due_at).await,
            None => pending().await,
        }
    }

    async fn tend(&mut self) -> Result<()> {
        let is_full = self.waiting_bytes >= MOST_BYTES;
        if is_full || self.trip.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_trip().await;
        }
        let has_enough = (1..=self.waiting.numbers.len() as u64).contains(&self.flush.rows);
        if is_full || has_enough || self.due_at.is_some_and(|due_at| due_at <= Instant::now()) {
            self.dispatch();
        }
        self.check()
    }
}
