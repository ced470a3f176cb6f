//! How far event time has come in one input.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use connector_core::source::Pace;
use serde::{Deserialize, Serialize};

/// What one chunk says about time.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub split: Arc<str>,
    pub pace: Pace,
    /// Its newest event time, if it had rows.
    pub newest: Option<i64>,
}

/// The part of a [`Watermark`] that goes into checkpoints.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Times {
    pub watermark: Option<i64>,
    newest: Option<i64>,
    splits: BTreeMap<Arc<str>, i64>,
}

/// The slowest split's newest time, less the table's delay. It never goes back.
#[derive(Clone)]
pub(crate) struct Watermark {
    delay: i64,
    idle_after: Option<Duration>,
    times: Times,
    /// The splits that hold the watermark, with the time of each one's last rows.
    /// `None` while there is a backlog.
    active: Option<BTreeMap<Arc<str>, Instant>>,
    /// The list that `active` was made from, to tell cheaply that it hasn't changed.
    listed: Option<Arc<[Arc<str>]>>,
}

impl Watermark {
    pub fn new(delay: Duration, idle_after: Option<Duration>, times: Times) -> Self {
        Self { delay: delay.as_millis() as i64, idle_after, times, active: None, listed: None }
    }

    pub fn times(&self) -> Times {
        self.times.clone()
    }

    /// What [`Self::current`] last gave.
    pub fn last(&self) -> Option<i64> {
        self.times.watermark
    }

    pub fn observe(&mut self, Sighting { split, pace, newest }: &Sighting, now: Instant) {
        match pace {
            Pace::Among(all) if self.listed.as_ref().is_some_and(|old| Arc::ptr_eq(old, all)) => {}
            Pace::Among(all) => {
                self.activate(all, now);
                self.listed = Some(all.clone());
            }
            Pace::Alone if newest.is_none() => {}
            Pace::Alone => self.activate(std::slice::from_ref(split), now),
            Pace::Backlog => (self.active, self.listed) = (None, None),
        }
        self.times.newest = self.times.newest.max(*newest);
        let heard = self.active.as_mut().and_then(|active| active.get_mut(split));
        if let (Some(newest), Some(heard)) = (*newest, heard) {
            *heard = now;
            let time = self.times.splits.entry(split.clone()).or_insert(newest);
            *time = newest.max(*time);
        }
        self.current(now);
    }

    fn activate(&mut self, splits: &[Arc<str>], now: Instant) {
        let old = self.active.take().unwrap_or_default();
        let heard = |split: &Arc<str>| (split.clone(), old.get(split).copied().unwrap_or(now));
        let active: BTreeMap<_, _> = splits.iter().map(heard).collect();
        self.times.splits.retain(|split, _| active.contains_key(split));
        (self.active, self.listed) = (Some(active), None);
    }

    pub fn current(&mut self, now: Instant) -> Option<i64> {
        if let Some(active) = &self.active {
            let is_awake = |heard: Instant| self.idle_after.is_none_or(|idle| now < heard + idle);
            let awake = active.iter().filter(|(_, heard)| is_awake(**heard));
            let slowest = awake.map(|(split, _)| self.times.splits.get(split).copied()).min();
            let reached = slowest.unwrap_or(self.times.newest);
            let watermark = reached.map(|time| time.saturating_sub(self.delay));
            self.times.watermark = self.times.watermark.max(watermark);
        }
        self.times.watermark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn see(
        watermark: &mut Watermark,
        split: &str,
        pace: &Pace,
        newest: i64,
        now: Instant,
    ) -> Option<i64> {
        watermark.observe(
            &Sighting { split: split.into(), pace: pace.clone(), newest: Some(newest) },
            now,
        );
        watermark.current(now)
    }

    #[test]
    fn it_waits_for_the_slowest_partition_until_that_is_idle() {
        let (both, now) = (Pace::Among(["a".into(), "b".into()].into()), Instant::now());
        let mut watermark = Watermark::new(SECOND, Some(10 * SECOND), Times::default());
        assert_eq!(see(&mut watermark, "a", &both, 9000, now), None);
        assert_eq!(see(&mut watermark, "b", &both, 5000, now), Some(4000));
        assert_eq!(see(&mut watermark, "a", &both, 9500, now + 11 * SECOND), Some(8500));
        assert_eq!(see(&mut watermark, "b", &both, 6000, now + 12 * SECOND), Some(8500));
    }

    #[test]
    fn a_newer_file_that_is_read_first_makes_no_row_late() {
        let now = Instant::now();
        let mut watermark = Watermark::new(SECOND, None, Times::default());
        assert_eq!(see(&mut watermark, "new", &Pace::Backlog, 9000, now), None);
        assert_eq!(see(&mut watermark, "old", &Pace::Alone, 2000, now), Some(1000));
        assert_eq!(see(&mut watermark, "old", &Pace::Among([].into()), 2000, now), Some(8000));
    }

    #[test]
    fn it_resumes_from_saved_times() {
        let (both, now) = (Pace::Among(["a".into(), "b".into()].into()), Instant::now());
        let mut before = Watermark::new(SECOND, None, Times::default());
        see(&mut before, "a", &both, 9000, now);
        let mut after = Watermark::new(SECOND, None, before.times());
        assert_eq!(see(&mut after, "b", &both, 12_000, now), Some(8000));
    }
}
