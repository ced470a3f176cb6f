use std::ops::Range;

/// Rows that a writer was given, and that didn't arrive although the writer goes on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// Which rows, numbered from 0 over all payloads since `open`.
    pub rows: Range<u64>,
    /// What becomes of them.
    pub cause: Cause,
    /// What went wrong.
    pub reason: String,
    /// For a sink that has children, the one that missed them: `id`, or `id.id` further down.
    pub child: Option<String>,
}

/// Why rows didn't arrive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// The destination won't take them. They are bad records, under their source's `on-error`.
    Bad,
    /// The destination is down and the job doesn't wait for it. They go to this rejects file.
    Down(String),
    /// The job has failed. They go to the rejects file if their source can't replay.
    Failure,
}

impl Refusal {
    /// One row that the destination won't take.
    pub fn bad(row: u64, reason: impl Into<String>) -> Self {
        Self::new(row..row + 1, Cause::Bad, reason)
    }

    /// Any rows that didn't arrive.
    pub fn new(rows: Range<u64>, cause: Cause, reason: impl Into<String>) -> Self {
        Self { rows, cause, reason: reason.into(), child: None }
    }

    /// This refusal as the parent of the child `id` reports it, whose rows start at `first_row`.
    pub fn of_child(self, id: &str, first_row: u64) -> Self {
        let child = Some(self.child.map_or(id.to_owned(), |inner| format!("{id}.{inner}")));
        Self { rows: first_row + self.rows.start..first_row + self.rows.end, child, ..self }
    }
}
