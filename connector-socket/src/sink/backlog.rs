use std::collections::VecDeque;

use connector_core::format::EncodedRows;

/// A place between two rows of all that the sink was given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mark {
    pub bytes: u64,
    pub rows: u64,
}

/// The rows that may still have to be sent, or sent again.
#[derive(Default)]
pub struct Backlog {
    /// Each payload, with the place at which it starts.
    payloads: VecDeque<(Mark, EncodedRows)>,
    /// The place after the last row that a peer has acknowledged in full.
    pub confirmed: Mark,
    pub end: Mark,
    /// About how much memory the payloads take.
    pub memory: usize,
}

fn memory_of(rows: &EncodedRows) -> usize {
    rows.bytes.capacity() + size_of_val(rows.ends()) + 2 * size_of::<(Mark, EncodedRows)>()
}

impl Backlog {
    pub fn push(&mut self, rows: EncodedRows) {
        if !rows.is_empty() {
            let start = self.end;
            self.end.bytes += rows.bytes.len() as u64;
            self.end.rows += rows.len() as u64;
            self.memory += memory_of(&rows);
            self.payloads.push_back((start, rows));
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.confirmed == self.end
    }

    /// The bytes from `offset` to the end of their payload, or `None` at the end of all.
    pub fn bytes_from(&self, offset: u64) -> Option<&[u8]> {
        let (start, rows) = self.payload_at(offset).filter(|_| offset < self.end.bytes)?;
        Some(&rows.bytes[(offset - start.bytes) as usize..])
    }

    /// Confirms the rows that end at or before `offset`.
    pub fn confirm(&mut self, offset: u64) {
        let Some((start, rows)) = self.payload_at(offset) else { return };
        let whole = rows.ends().partition_point(|end| start.bytes + *end as u64 <= offset);
        let length = rows.ends()[..whole].last().map_or(0, |end| *end as u64);
        if start.rows + whole as u64 > self.confirmed.rows {
            self.confirmed = Mark { bytes: start.bytes + length, rows: start.rows + whole as u64 };
        }
    }

    /// Frees the confirmed payloads that lie wholly before `offset`.
    pub fn release(&mut self, offset: u64) {
        let offset = offset.min(self.confirmed.bytes);
        let is_done = |(start, rows): &mut (Mark, EncodedRows)| {
            start.bytes + rows.bytes.len() as u64 <= offset
        };
        while let Some((_, rows)) = self.payloads.pop_front_if(is_done) {
            self.memory -= memory_of(&rows);
        }
    }

    fn payload_at(&self, offset: u64) -> Option<&(Mark, EncodedRows)> {
        let after = self.payloads.partition_point(|(start, _)| start.bytes <= offset);
        self.payloads.get(after.checked_sub(1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(texts: &[&str]) -> EncodedRows {
        let mut rows = EncodedRows::default();
        for text in texts {
            rows.bytes.extend(text.bytes());
            rows.end_row();
        }
        rows
    }

    #[test]
    fn a_row_that_was_acknowledged_in_part_is_sent_again_whole() {
        let mut backlog = Backlog::default();
        backlog.push(rows(&["a;", "bb;"]));
        backlog.push(rows(&[]));
        backlog.push(rows(&["ccc;", "d;"]));
        let steps =
            [(1, 0, "a;bb;"), (4, 1, "bb;"), (5, 2, "ccc;d;"), (2, 2, "ccc;d;"), (10, 3, "d;")];
        for (acknowledged, confirmed, rest) in steps {
            backlog.confirm(acknowledged);
            backlog.release(u64::MAX);
            assert_eq!(backlog.confirmed.rows, confirmed);
            assert_eq!(backlog.bytes_from(backlog.confirmed.bytes), Some(rest.as_bytes()));
        }
        backlog.confirm(11);
        backlog.release(u64::MAX);
        assert!(backlog.is_confirmed() && backlog.payloads.is_empty() && backlog.memory == 0);
    }
}
