//! Stopping a job and watching its counts, from outside.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Activity, Figures, SinkFigures, SourceFigures};

/// A handle on a running job. It's cheap to clone. Once stopped it stays so, so make one for each run.
#[derive(Clone, Default)]
pub struct Control {
    stop: CancellationToken,
    stopped_at: Arc<OnceLock<Instant>>,
    force: CancellationToken,
    figures: Arc<Mutex<Figures>>,
}

impl Control {
    /// Stops reading, writes the rows in hand and commits. If that takes longer than
    /// `execution.shutdown.timeout`, the job fails as after [`Self::force`].
    pub fn stop(&self) {
        self.stopped_at.get_or_init(Instant::now);
        self.stop.cancel();
    }

    /// Stops without waiting for a sink. Rows that can't be read again go to the rejects file.
    pub fn force(&self) {
        self.stop();
        self.force.cancel();
    }

    /// The counts so far.
    pub fn summary(&self) -> Summary {
        self.note(|figures| figures.summary())
    }

    /// What the job is doing, table by table. It never waits for the job.
    pub fn figures(&self) -> Figures {
        let mut figures = self.note(|figures| figures.clone());
        if self.is_stopping() && figures.activity != Activity::Ended {
            figures.activity = Activity::Stopping;
        }
        figures
    }

    pub(crate) fn note<R>(&self, change: impl FnOnce(&mut Figures) -> R) -> R {
        change(&mut self.figures.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Changes the figures of one of the job's inputs.
    pub(crate) fn count_of(&self, table: &str, change: impl FnOnce(&mut SourceFigures)) {
        self.note(|figures| figures.sources.get_mut(table).map(change));
    }

    /// Changes the figures of one of the job's outputs.
    pub(crate) fn count_into(&self, table: &str, change: impl FnOnce(&mut SinkFigures)) {
        self.note(|figures| figures.sinks.get_mut(table).map(change));
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) async fn stopping(&self) {
        self.stop.cancelled().await;
    }

    /// Returns once a stop has taken `patience`, or was forced.
    pub(crate) async fn out_of_time(&self, patience: Duration) {
        self.stopping().await;
        let deadline = *self.stopped_at.get_or_init(Instant::now) + patience;
        self.force.run_until_cancelled(tokio::time::sleep_until(deadline)).await;
    }
}

/// How a job ended, if it didn't fail.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Outcome {
    /// It's still running, or it failed.
    #[default]
    Unfinished,
    /// Its sources ended.
    Finished,
    /// It was told to stop, and wrote all that it had read.
    Stopped,
    /// Its checkpoint says that an earlier run finished it, so it wrote nothing.
    AlreadyFinished,
}

/// What a job has done.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How it ended.
    pub outcome: Outcome,
    /// Rows and bad records that the sources gave.
    pub read: u64,
    /// Rows that the sinks took.
    pub written: u64,
    /// Records in the rejects files.
    pub rejected: u64,
    /// Records dropped because an option said so.
    pub skipped: u64,
    /// Values that `ignore-parse-errors` made NULL.
    pub nulled: u64,
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { read, written, rejected, skipped, nulled, .. } = self;
        let rows = if *read == 1 { "row" } else { "rows" };
        write!(f, "{read} {rows} read, {written} written, {rejected} rejected")?;
        if *skipped > 0 {
            write!(f, ", {skipped} skipped")?;
        }
        if *nulled > 0 {
            write!(f, ", {nulled} bad values made NULL")?;
        }
        Ok(())
    }
}
