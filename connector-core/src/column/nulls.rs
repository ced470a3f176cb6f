use arrow_buffer::{BooleanBuffer, NullBuffer};

/// Counts a column's values, and notes which are NULL. Any other costs only the count.
#[derive(Debug, Default)]
pub(super) struct Nulls {
    len: usize,
    /// A set bit for each NULL. It ends with the last word that had one.
    bits: Vec<u64>,
}

impl Nulls {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn append_non_null(&mut self) {
        self.len += 1;
    }

    /// Counts values that aren't NULL, up to `len` in all.
    pub fn fill_to(&mut self, len: usize) {
        self.len = len;
    }

    #[inline]
    pub fn append_null(&mut self) {
        let word = self.len / 64;
        if word >= self.bits.len() {
            self.bits.resize(word + 1, 0);
        }
        self.bits[word] |= 1 << (self.len % 64);
        self.len += 1;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = len;
        self.bits.truncate(len.div_ceil(64));
        if let Some(last) = self.bits.get_mut(len / 64) {
            *last &= (1 << (len % 64)) - 1;
        }
    }

    pub fn finish(mut self) -> Option<NullBuffer> {
        self.bits.iter().any(|word| *word != 0).then(|| {
            self.bits.resize(self.len.div_ceil(64), 0);
            let valid: Vec<u64> = self.bits.into_iter().map(|word| (!word).to_le()).collect();
            BooleanBuffer::new(valid.into(), 0, self.len).into()
        })
    }
}
