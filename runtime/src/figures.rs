//! What a job is doing, table by table.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use connector_core::source::{Headway, Lag};

use crate::{Job, Outcome, Summary};

/// A call to a sink that has taken this long counts as a stall.
const STALL: Duration = Duration::from_secs(3);

/// A snapshot from [`Control::figures`](crate::Control::figures). Counts start at 0 in each run,
/// also in one that resumes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Figures {
    /// How far the run is.
    pub activity: Activity,
    /// The tables that have been read so far, by name.
    pub sources: BTreeMap<Arc<str>, SourceFigures>,
    /// The tables that have been written so far, by name.
    pub sinks: BTreeMap<Arc<str>, SinkFigures>,
    /// The commits that were saved as checkpoints.
    pub checkpoints: u64,
    /// When the last of them was complete, and how long it took.
    pub last_checkpoint: Option<(SystemTime, Duration)>,
    pub(crate) outcome: Outcome,
}

/// How far a run is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Activity {
    /// It's restoring a checkpoint, or opening its sinks and sources.
    #[default]
    Starting,
    /// Every sink and source is open.
    Running,
    /// It was told to stop or has failed, and is writing the rows in hand.
    Stopping,
    /// It's over.
    Ended,
}

/// What has been read of one table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SourceFigures {
    /// It belongs to the job that is running, and not only to an earlier one of the same run.
    pub is_current: bool,
    /// It ends by itself.
    pub bounded: bool,
    /// It has ended.
    pub ended: bool,
    /// Its rows and bad records.
    pub read: u64,
    /// About how many bytes those took in memory before they were decoded.
    pub bytes: u64,
    /// Its records in the rejects files.
    pub rejected: u64,
    /// Its records that were dropped because an option said so.
    pub skipped: u64,
    /// Its values that `ignore-parse-errors` made NULL.
    pub nulled: u64,
    /// Its watermark, in milliseconds since 1970.
    pub watermark: Option<i64>,
    pub(crate) headway: Headway,
    pub(crate) is_open: bool,
}

impl SourceFigures {
    /// The share of its known input that has been written, from 0 to 1. Of a hybrid source: that
    /// of the child being read.
    pub fn progress(&self) -> Option<f64> {
        match self.headway.done_of_total {
            _ if self.ended => Some(1.0),
            Some((done, total)) if done >= total => Some(1.0),
            work => work.map(|(done, total)| done as f64 / total as f64),
        }
    }

    /// How many records wait to be written, if the source knows.
    pub fn lag(&self) -> Option<u64> {
        self.headway.lag.as_ref().and_then(Lag::get)
    }

    /// The child being read, of a hybrid source.
    pub fn child(&self) -> Option<&str> {
        self.headway.child.as_deref()
    }
}

/// What has been written to one table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SinkFigures {
    /// The rows that it took.
    pub taken: u64,
    /// Those of them that it refused later, or hadn't confirmed when it failed.
    pub returned: u64,
    pub(crate) busy_since: Option<Instant>,
}

impl SinkFigures {
    /// How long it has been holding the job back, once that is 3 seconds or more.
    pub fn stalled(&self) -> Option<Duration> {
        self.busy_since.map(|since| since.elapsed()).filter(|busy| *busy >= STALL)
    }
}

impl Figures {
    /// The counts of all tables together.
    pub fn summary(&self) -> Summary {
        let sum = |count: fn(&SourceFigures) -> u64| self.sources.values().map(count).sum();
        Summary {
            outcome: self.outcome,
            read: sum(|source| source.read),
            written: self.sinks.values().map(|sink| sink.taken.saturating_sub(sink.returned)).sum(),
            rejected: sum(|source| source.rejected),
            skipped: sum(|source| source.skipped),
            nulled: sum(|source| source.nulled),
        }
    }

    /// Turns to the next job. A table that an earlier one had too keeps its counts.
    pub(crate) fn begin(&mut self, job: &Job) {
        self.activity = Activity::Starting;
        self.sources.values_mut().for_each(|source| source.is_current = false);
        for input in &job.inputs {
            let source = self.sources.entry(input.table.name.as_str().into()).or_default();
            source.bounded = input.source.properties().bounded;
            (source.is_current, source.is_open, source.ended) = (true, false, false);
            (source.headway, source.watermark) = (Headway::default(), None);
        }
        for output in &job.outputs {
            self.sinks.entry(output.table.name.as_str().into()).or_default();
        }
    }

    /// The sinks open first, so the job runs once its last source is open.
    pub(crate) fn opened(&mut self, table: &str) {
        self.sources.get_mut(table).into_iter().for_each(|source| source.is_open = true);
        if self.sources.values().all(|source| source.is_open || !source.is_current) {
            self.activity = Activity::Running;
        }
    }

    pub(crate) fn end(&mut self, outcome: Outcome) {
        (self.activity, self.outcome) = (Activity::Ended, outcome);
        self.sinks.values_mut().for_each(|sink| sink.busy_since = None);
    }
}
