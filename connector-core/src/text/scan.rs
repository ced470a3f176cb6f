//! Searches and copies text sixteen bytes at a time.
//!
//! Most values are shorter than that, so a call to `memchr` or `memcpy`, or a loop whose end can't
//! be predicted, costs more than the work. Every x86-64 and ARM64 processor has these instructions.

use std::ops::{BitOr, Not, Range};

use wide::u8x16;

use super::Out;

const WIDTH: usize = 16;

/// The bits of the first `count` bytes of a word. A table is quicker than a shift of 128 bits.
#[inline(always)]
pub fn first_bytes(count: usize) -> u128 {
    const MASKS: [u128; WIDTH + 1] = {
        let (mut masks, mut count) = ([0; WIDTH + 1], 1);
        while count <= WIDTH {
            masks[count] = masks[count - 1] << 8 | 0xFF;
            count += 1;
        }
        masks
    };
    MASKS[count.min(WIDTH)]
}

/// Sixteen bytes to test at once.
#[derive(Debug, Clone, Copy)]
pub struct Block(u8x16);

/// Some of the bytes of a [`Block`].
#[derive(Debug, Clone, Copy)]
pub struct Marks(u8x16);

impl Block {
    /// The bytes that are `byte`.
    #[inline(always)]
    pub fn is(self, byte: u8) -> Marks {
        Marks(self.0.simd_eq(u8x16::splat(byte)))
    }

    /// The bytes from `low` to `high`, both included.
    #[inline(always)]
    pub fn between(self, low: u8, high: u8) -> Marks {
        let above = self.0 - u8x16::splat(low);
        Marks(above.min(u8x16::splat(high - low)).simd_eq(above))
    }
}

impl Marks {
    /// One bit for each byte, the first in the lowest.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0.to_bitmask()
    }
}

impl BitOr for Marks {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Marks {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// Some bytes, and what follows them in their buffer. That is loaded along, and then ignored.
#[derive(Debug, Clone, Copy)]
pub struct Piece<'a> {
    rest: &'a [u8],
    length: usize,
}

impl<'a> From<&'a [u8]> for Piece<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, length: bytes.len() }
    }
}

impl<'a> From<&'a str> for Piece<'a> {
    #[inline(always)]
    fn from(text: &'a str) -> Self {
        text.as_bytes().into()
    }
}

impl<'a> Piece<'a> {
    /// The bytes at `range`, which must lie within `buffer`.
    #[inline(always)]
    pub fn new(buffer: &'a [u8], range: Range<usize>) -> Self {
        Self { rest: &buffer[range.start..], length: range.end - range.start }
    }

    /// The bytes themselves.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.length]
    }

    /// The bytes, and all that follows them.
    #[inline(always)]
    pub(super) fn padded(self) -> &'a [u8] {
        self.rest
    }

    /// Their number.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.length
    }

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// All but the first `count` bytes.
    #[inline(always)]
    pub fn after(self, count: usize) -> Self {
        Self { rest: &self.rest[count..], length: self.length - count }
    }

    /// The first sixteen bytes. Those past [`Self::len`] can be anything.
    #[inline(always)]
    pub fn head(self) -> [u8; WIDTH] {
        load(self.rest)
    }

    /// [`Self::head`] as a number, with zeros past [`Self::len`].
    #[inline(always)]
    pub fn word(self) -> u128 {
        u128::from_le_bytes(self.head()) & first_bytes(self.length)
    }

    /// [`Self::head`], to be tested.
    #[inline(always)]
    pub fn block(self) -> Block {
        Block(u8x16::from_array(self.head()))
    }

    /// The place of the first byte that `stops` marks, or else the length.
    #[inline(always)]
    pub fn find(self, stops: impl Fn(Block) -> Marks) -> usize {
        self.walk(stops, |_| {})
    }

    /// Appends the bytes before the place that [`Self::find`] gives, and gives it too.
    #[inline(always)]
    pub fn copy_until(self, stops: impl Fn(Block) -> Marks, out: &mut Vec<u8>) -> usize {
        let start = out.len();
        let found = self.walk(
            stops,
            #[inline(always)]
            |block| out.first(block, WIDTH),
        );
        out.truncate(start + found);
        found
    }

    #[inline(always)]
    fn walk(self, stops: impl Fn(Block) -> Marks, mut visit: impl FnMut(&[u8; WIDTH])) -> usize {
        let mut at = 0;
        loop {
            let block = load(&self.rest[at..]);
            visit(&block);
            let bits = stops(Block(u8x16::from_array(block))).bits();
            if bits != 0 {
                return self.length.min(at + bits.trailing_zeros() as usize);
            }
            at += WIDTH;
            if at >= self.length {
                return self.length;
            }
        }
    }

    /// Appends the bytes.
    #[inline(always)]
    pub fn append_to(self, out: &mut impl Out) {
        if self.length <= 2 * WIDTH
            && let ([head, tail, ..], _) = self.rest.as_chunks::<WIDTH>()
        {
            // Copies of two sizes would be compiled into one call of `memcpy`.
            out.first(head, self.length.min(WIDTH));
            if self.length > WIDTH {
                out.first(tail, self.length - WIDTH);
            }
        } else {
            out.long(|out| out.extend_from_slice(self.bytes()));
        }
    }
}

/// [`Piece::find`] in `bytes` from `start` on. The result counts from their first byte.
#[inline(always)]
pub fn find_from(bytes: &[u8], mut start: usize, stops: impl Fn(Block) -> Marks) -> usize {
    while let Some(block) = bytes.get(start..start.wrapping_add(WIDTH)) {
        match stops(Piece::from(block).block()).bits() {
            0 => start += WIDTH,
            bits => return start + bits.trailing_zeros() as usize,
        }
    }
    std::hint::cold_path();
    start + Piece::from(&bytes[start..]).find(stops)
}

/// Lets `fill` change a copy of `bytes`, and appends as many as it says. That checks the capacity once.
///
/// With `extend_from_slice` and `truncate`, reading and writing JSON took a tenth more instructions.
#[inline(always)]
#[allow(unsafe_code)]
pub(super) fn append_with<const N: usize>(
    out: &mut Vec<u8>,
    bytes: &[u8; N],
    fill: impl FnOnce(&mut [u8; N]) -> usize,
) {
    let start = out.len();
    if out.capacity() - start < N {
        grow(out, N);
    }
    // SAFETY: the vector has room for `N` bytes at `start`. They're set before they're lent, and
    // the new length covers no others.
    unsafe {
        let room = out.as_mut_ptr().add(start).cast::<[u8; N]>();
        room.write(*bytes);
        let used = fill(&mut *room);
        out.set_len(start + used.min(N));
    }
}

#[cold]
#[inline(never)]
fn grow(out: &mut Vec<u8>, room: usize) {
    out.reserve(room);
}

/// Copies `bytes` to place `at` of `room`.
#[inline(always)]
pub fn put<const N: usize>(room: &mut [u8], at: usize, bytes: [u8; N]) {
    room[at..at + N].copy_from_slice(&bytes);
}

/// The first bytes, and zeros if there are too few.
#[inline(always)]
fn load(bytes: &[u8]) -> [u8; WIDTH] {
    match bytes.first_chunk() {
        Some(block) => *block,
        None => load_short(bytes).to_le_bytes(),
    }
}

/// Two loads that overlap are quicker than a copy of any length.
#[cold]
#[inline(never)]
fn load_short(bytes: &[u8]) -> u128 {
    let joined = |first: u64, last: u64, width: usize| {
        u128::from(first) | u128::from(last) << (8 * (bytes.len() - width))
    };
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        joined(u64::from_le_bytes(*first), u64::from_le_bytes(*last), 8)
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        joined(u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into(), 4)
    } else {
        bytes.iter().rev().fold(0, |word, byte| word << 8 | u128::from(*byte))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_a_piece_changes_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let buffer: Vec<u8> = (0..rng.usize(..70)).map(|_| rng.u8(..)).collect();
            let end = rng.usize(..=buffer.len());
            let range = rng.usize(..=end)..end;
            let (piece, bytes) = (Piece::new(&buffer, range.clone()), &buffer[range]);
            let stops =
                |block: Block| block.between(0, 3) | block.between(250, 255) | block.is(b'"');
            let first = bytes.iter().position(|byte| matches!(byte, 0..=3 | 250.. | b'"'));
            let first = first.unwrap_or(bytes.len());

            let mut out = vec![7];
            assert_eq!((piece.find(stops), piece.copy_until(stops, &mut out)), (first, first));
            assert_eq!(
                find_from(&buffer[..end], end - bytes.len(), stops),
                end - bytes.len() + first
            );
            piece.append_to(&mut out);
            assert_eq!(out, [&[7], &bytes[..first], bytes].concat());
        }
    }
}
