use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a source tells those who watch a job. It has no bearing on the rows.
///
/// It travels in [`Chunk::headway`](super::Chunk::headway), and holds until a later chunk has another.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Headway {
    /// The work done after this chunk, and all the work that the reader knows of, in one unit of
    /// its own choice, such as bytes or rows. Work that an earlier run did counts in both, or in neither.
    pub done_of_total: Option<(u64, u64)>,
    /// How many records wait after this chunk.
    pub lag: Option<Lag>,
    /// The child being read, if the source has children: `id`, or `id.id` further down. The other
    /// fields are then that child's.
    pub child: Option<Arc<str>>,
}

impl Headway {
    /// `done` units of work out of `total`.
    pub fn of(done: u64, total: u64) -> Self {
        Self { done_of_total: Some((done, total)), ..Self::default() }
    }

    /// What a parent reports while it reads its child `name`, which reported `self`.
    pub fn within(mut self, name: &Arc<str>) -> Self {
        self.child = Some(match self.child {
            Some(inner) => format!("{name}.{inner}").into(),
            None => name.clone(),
        });
        self
    }
}

/// A count that its clones share, so that a reader can raise it while a stalled sink keeps any
/// further chunk from passing. It starts unknown.
#[derive(Debug, Clone, Default)]
pub struct Lag {
    /// One above the count, or 0.
    shared: Arc<AtomicU64>,
    less: u64,
}

impl Lag {
    /// Says that this many records wait.
    pub fn set(&self, records: u64) {
        self.shared.store(records.saturating_add(1), Ordering::Relaxed);
    }

    /// Says that the count is no longer known.
    pub fn clear(&self) {
        self.shared.store(0, Ordering::Relaxed);
    }

    /// The count, if it's known.
    pub fn get(&self) -> Option<u64> {
        Some(self.shared.load(Ordering::Relaxed).checked_sub(1)?.saturating_sub(self.less))
    }

    /// A clone that reads `records` lower. So a reader can set where its input ends, and give each
    /// chunk that less its own place, which makes the chunks in flight count as waiting.
    pub fn less(&self, records: u64) -> Self {
        Self { shared: self.shared.clone(), less: records }
    }
}
