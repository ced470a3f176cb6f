//! Works out how far a reader is behind.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use connector_core::source::{Headway, Lag};
use connector_core::{IoContext, Result};

use super::position::Reached;

/// The time between two looks at the partitions' ends, and the most that one may take.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Turns a reader's positions into its headway.
pub enum Gauge {
    /// The offsets that were left at the start.
    Bounded(Option<u64>),
    /// A thread asks the brokers, as a stalled job fetches nothing that would show the ends.
    /// It ends when this is dropped.
    Endless(Arc<Mutex<Backlog>>),
}

#[derive(Default)]
pub struct Backlog {
    fetched: Option<Reached>,
    /// The offsets beyond `fetched` at the last look.
    unfetched: Option<u64>,
    /// The lag of a reader at offset 0. Each chunk takes its own offsets off that.
    from_zero: Lag,
}

impl Backlog {
    fn publish(&self) {
        match self.fetched.as_ref().zip(self.unfetched) {
            Some((fetched, unfetched)) => {
                self.from_zero.set(sum(fetched).saturating_add(unfetched))
            }
            None => self.from_zero.clear(),
        }
    }
}

impl Gauge {
    pub fn new(bounded: bool) -> Result<Self> {
        if bounded {
            return Ok(Self::Bounded(None));
        }
        let backlog = Arc::default();
        let watched = Arc::downgrade(&backlog);
        let thread = std::thread::Builder::new().name("kafka-lag".into());
        thread.spawn(move || watch(&watched)).context(|| "can't start a thread")?;
        Ok(Self::Endless(backlog))
    }

    pub fn headway(&mut self, reached: &Reached) -> Headway {
        let mut headway = Headway::default();
        match self {
            Self::Bounded(total) => {
                let left = behind(reached, reached.partitions.iter().map(|(_, stop)| *stop));
                let total = *total.get_or_insert(left);
                headway.done_of_total = Some((total.saturating_sub(left), total));
                headway.lag.insert(Lag::default()).set(left);
            }
            Self::Endless(backlog) => {
                let mut backlog = lock(backlog);
                backlog.fetched = Some(reached.clone());
                backlog.publish();
                headway.lag = Some(backlog.from_zero.less(sum(reached)));
            }
        }
        headway
    }
}

fn watch(backlog: &Weak<Mutex<Backlog>>) -> Option<()> {
    // The first look comes soon, though after the reader has had time to start.
    let mut pause = LOOK_EVERY / 8;
    loop {
        std::thread::sleep(std::mem::replace(&mut pause, LOOK_EVERY));
        let backlog = backlog.upgrade()?;
        let Some(Reached { catalog, partitions, .. }) = lock(&backlog).fetched.clone() else {
            continue;
        };
        let ends = catalog.ends(partitions.iter().map(|(partition, _)| partition), LOOK_EVERY);
        let mut backlog = lock(&backlog);
        backlog.unfetched = ends.ok().zip(backlog.fetched.as_ref()).map(|(ends, fetched)| {
            let end_of = |partition| ends.get(partition).copied().unwrap_or(0);
            behind(fetched, fetched.partitions.iter().map(|(partition, _)| end_of(partition)))
        });
        backlog.publish();
    }
}

fn lock(backlog: &Mutex<Backlog>) -> MutexGuard<'_, Backlog> {
    backlog.lock().unwrap_or_else(PoisonError::into_inner)
}

fn sum(reached: &Reached) -> u64 {
    reached.next.iter().copied().fold(0, u64::saturating_add_signed)
}

fn behind(reached: &Reached, ends: impl Iterator<Item = i64>) -> u64 {
    let each = ends.zip(reached.next.iter()).map(|(end, next)| end.saturating_sub(*next).max(0));
    each.fold(0, u64::saturating_add_signed)
}
