//! A field's `"name":`, ready to be compared and copied.

use connector_core::text::scan::{Piece, first_bytes};

use crate::spell;

pub struct Label {
    /// The text, and zeros after it.
    padded: Vec<u8>,
    length: usize,
    /// Its first sixteen bytes, and the bits of those that count.
    head: u128,
    mask: u128,
}

impl Label {
    pub fn new(before: &str, name: &str, after: &str) -> Self {
        let mut padded = Vec::from(before);
        spell::string(name.into(), &mut padded);
        padded.extend_from_slice(after.as_bytes());
        let length = padded.len();
        padded.resize(length.max(32), 0);
        let head = u128::from_le_bytes(Piece::from(&*padded).head());
        Self { padded, length, head, mask: first_bytes(length) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn text(&self) -> Piece<'_> {
        Piece::new(&self.padded, 0..self.length)
    }

    /// Whether `json` starts with it. No label has a zero byte, so the end of `json` matches none.
    #[inline(always)]
    pub fn starts(&self, json: &[u8]) -> bool {
        u128::from_le_bytes(Piece::from(json).head()) & self.mask == self.head
            && (self.length <= 16 || json.get(..self.length).is_some_and(|json| self.ends(json)))
    }

    #[inline(always)]
    fn ends(&self, json: &[u8]) -> bool {
        let text = self.text().bytes();
        json.last_chunk::<16>() == text.last_chunk() && (text.len() <= 32 || json == text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_label_counts() {
        for length in 1..50 {
            let label = Label::new("", &"k".repeat(length), ":");
            let text = label.text().bytes();
            assert!(label.starts(text) && label.starts(&[text, b"1234567890123456"].concat()));
            for at in 0..text.len() {
                let other = [&text[..at], b"x", &text[at + 1..]].concat();
                assert!(!label.starts(&other) && !label.starts(&text[..at]));
            }
        }
    }
}
