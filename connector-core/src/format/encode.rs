use std::ops::Range;

use crate::sink::Encoded;
use crate::{BadRow, Batch, Result};

/// Spells rows. One encoder serves all workers at once.
pub trait Encoder: Send + Sync + 'static {
    /// For each row in order, appends to [`EncodedRows::bytes`] and then calls
    /// [`EncodedRows::end_row`], or calls [`EncodedRows::reject_row`].
    fn encode(&self, batch: &Batch, out: &mut EncodedRows) -> Result<()>;
}

/// Encoded rows, one after another, with the place where each ends.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EncodedRows {
    /// The rows, each followed by the delimiter if there is one.
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
    delimiter: Option<u8>,
    bad: Vec<BadRow>,
}

impl EncodedRows {
    /// Encodes `batch`, with `delimiter` after each row.
    pub fn encode(encoder: &dyn Encoder, batch: &Batch, delimiter: Option<u8>) -> Result<Self> {
        let mut rows = Self { ends: Vec::with_capacity(batch.len()), delimiter, ..Self::default() };
        encoder.encode(batch, &mut rows)?;
        Ok(rows)
    }

    /// Ends the row that was just appended.
    #[inline]
    pub fn end_row(&mut self) {
        if let Some(delimiter) = self.delimiter {
            self.bytes.push(delimiter);
        }
        self.ends.push(self.bytes.len());
    }

    /// Drops what was appended of this row, and reports it as bad.
    pub fn reject_row(&mut self, reason: String) {
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
        self.bad.push(BadRow { row: self.ends.len() + self.bad.len(), reason });
    }

    /// The number of good rows.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no good rows.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// For each good row, the place in `bytes` after it and its delimiter.
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    /// The rows that couldn't be encoded, in order.
    pub fn bad(&self) -> &[BadRow] {
        &self.bad
    }

    /// The place in `bytes` of each good row, without its delimiter.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let delimiter = usize::from(self.delimiter.is_some());
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(move |(start, end)| *start..end - delimiter)
    }

    /// Rejects each row that holds the delimiter, as a receiver would take it for two records.
    pub fn reject_split_rows(self) -> Self {
        let Some(delimiter) = self.delimiter else { return self };
        if memchr::memchr_iter(delimiter, &self.bytes).count() == self.len() {
            return self;
        }
        let mut kept = Self { delimiter: self.delimiter, ..Self::default() };
        kept.append_checked(&self, |bytes| {
            let shown = || crate::text::excerpt(bytes);
            let split =
                || format!("the encoded row holds the delimiter (byte {delimiter}): {}", shown());
            bytes.contains(&delimiter).then(split)
        });
        kept
    }

    /// Adds the rows of `other`, the bad ones too, with this delimiter in place of theirs.
    pub(super) fn append(&mut self, other: &Self) {
        self.append_checked(other, |_| None);
    }

    fn append_checked(&mut self, other: &Self, fault: impl Fn(&[u8]) -> Option<String>) {
        self.bytes.reserve(other.bytes.len() + other.len());
        let (mut ranges, mut bad) = (other.ranges(), other.bad.iter().peekable());
        for row in 0..other.len() + other.bad.len() {
            if let Some(bad) = bad.next_if(|bad| bad.row == row) {
                self.reject_row(bad.reason.clone());
                continue;
            }
            let bytes = &other.bytes[ranges.next().unwrap_or_default()];
            match fault(bytes) {
                Some(reason) => self.reject_row(reason),
                None => {
                    self.bytes.extend_from_slice(bytes);
                    self.end_row();
                }
            }
        }
    }
}

impl From<EncodedRows> for Encoded<EncodedRows> {
    fn from(mut rows: EncodedRows) -> Self {
        Self { bad: std::mem::take(&mut rows.bad), size: rows.bytes.capacity(), payload: rows }
    }
}
