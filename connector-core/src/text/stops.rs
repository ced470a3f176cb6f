//! Finds one marked byte after another, such as the separators of a record.
//!
//! A search for the next can't start before the last has ended. Here one test serves 64 bytes.

use super::scan::{Block, Marks, Piece};
use super::stretch::{WIDTH, below};

/// The places of the bytes that a test marks, and then the length of the text.
#[derive(Debug)]
pub struct Stops<'a, T> {
    bytes: &'a [u8],
    test: T,
    /// A bit for each stop that is still to come among the bytes from `base` on.
    marks: u64,
    base: usize,
}

impl<'a, T: Fn(Block) -> Marks> Stops<'a, T> {
    /// Those from `start` on.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], start: usize, test: T) -> Self {
        let mut stops = Self { bytes, test, marks: 0, base: 0 };
        stops.load(start);
        stops
    }

    /// The next stop. After the last, it's the length each time.
    #[inline(always)]
    pub fn take(&mut self) -> usize {
        while self.marks == 0 {
            self.load(self.base + WIDTH);
        }
        let place = self.base + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        place
    }

    /// Leaves out the stops before `place`, which isn't before the last one taken.
    #[inline(always)]
    pub fn skip_to(&mut self, place: usize) {
        match place - self.base {
            passed @ ..WIDTH => self.marks &= u64::MAX << passed,
            _ => self.load(place),
        }
    }

    #[inline(always)]
    fn load(&mut self, base: usize) {
        self.base = base.min(self.bytes.len());
        let rest = &self.bytes[self.base..];
        self.marks = match rest.first_chunk() {
            Some(stretch) => self.marks_of(stretch),
            None => {
                std::hint::cold_path();
                let mut padded = [0; WIDTH];
                padded[..rest.len()].copy_from_slice(rest);
                self.marks_of(&padded) & below(rest.len()) | 1 << rest.len()
            }
        };
    }

    #[inline(always)]
    fn marks_of(&self, stretch: &[u8; WIDTH]) -> u64 {
        stretch.as_chunks::<16>().0.iter().rev().fold(0, |marks, block| {
            marks << 16 | u64::from((self.test)(Piece::from(&block[..]).block()).bits())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stop_is_the_next_marked_byte_or_the_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let rarity = rng.u8(1..100);
            let bytes: Vec<u8> = (0..rng.usize(..300)).map(|_| rng.u8(..rarity)).collect();
            let mut from = rng.usize(..=bytes.len());
            let mut stops = Stops::new(&bytes, from, |block| block.is(0));
            while from <= bytes.len() {
                if rng.u8(..8) == 0 {
                    from = rng.usize(from..=bytes.len());
                    stops.skip_to(from);
                }
                let next = (from..bytes.len()).find(|at| bytes[*at] == 0).unwrap_or(bytes.len());
                assert_eq!(stops.take(), next);
                from = next + 1;
            }
            assert_eq!(stops.take(), bytes.len());
        }
    }
}
