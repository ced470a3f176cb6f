//! Tests and copies 64 bytes at a time, with the widest instructions that the processor has.
//!
//! A search for the next quote can't start before the last one has ended. Here each byte has a bit
//! in a word instead, the first in the lowest, so that one test finds all quotes of a stretch.

use std::mem::MaybeUninit;

use fearless_simd::{prelude::*, u8x16, u8x64};

pub const WIDTH: usize = 64;

/// Compiles the expression for each instruction set, and runs the best. It must inline all its work.
/// It borrows what it names, so a loop is quicker on copies of its own.
macro_rules! vectorized {
    ($simd:ident => $work:expr) => {
        fearless_simd::dispatch!($crate::text::stretch::level(), $simd => $work)
    };
}
pub(super) use vectorized;

#[cfg(not(test))]
#[inline(always)]
pub fn level() -> fearless_simd::Level {
    fearless_simd::Level::new()
}

/// Tests take turns with the oldest instruction set, which few machines would pick.
#[cfg(test)]
pub fn level() -> fearless_simd::Level {
    thread_local!(static TURN: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });
    match TURN.replace(TURN.get() + 1) % 5 {
        0 => fearless_simd::Level::baseline(),
        _ => fearless_simd::Level::new(),
    }
}

/// A stretch, and as much again, so that a whole stretch can be copied from any place in it.
pub type Window = [u8; 2 * WIDTH + 2];

/// The bytes from `at` on. If there are too few, they're copied to `spare`, and zeros follow.
#[inline(always)]
pub fn window<'a>(bytes: &'a [u8], at: usize, spare: &'a mut Option<Window>) -> &'a Window {
    let rest = &bytes[at..];
    rest.first_chunk().unwrap_or_else(|| {
        std::hint::cold_path();
        let padded = spare.insert([0; _]);
        padded[..rest.len()].copy_from_slice(rest);
        padded
    })
}

#[derive(Clone, Copy)]
pub struct Stretch<S: Simd>(u8x64<S>);

impl<S: Simd> Stretch<S> {
    #[inline(always)]
    pub fn first_of(simd: S, window: &Window) -> Self {
        Self(u8x64::from_slice(simd, &window[..WIDTH]))
    }

    #[inline(always)]
    pub fn is(self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }

    #[inline(always)]
    pub fn is_either(self, [one, other]: [u8; 2]) -> u64 {
        (self.0.simd_eq(one) | self.0.simd_eq(other)).to_bitmask()
    }

    #[inline(always)]
    pub fn is_in(self, set: &Set) -> u64 {
        let members = u8x64::block_splat(u8x16::load_array_ref(self.0.simd, &set.0));
        members.swizzle_dyn_within_blocks(self.0 & 15).simd_eq(self.0).to_bitmask()
    }

    /// The bytes from `low` to `high`, both included.
    #[inline(always)]
    pub fn between(self, low: u8, high: u8) -> u64 {
        (self.0 - low).simd_le(high - low).to_bitmask()
    }
}

/// Bytes that differ in their lower four bits, so that one lookup tests for all.
pub struct Set([u8; 16]);

impl Set {
    pub const fn new(mut members: &[u8]) -> Self {
        // No byte finds itself in another's slot.
        let mut slots = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        while let [byte, rest @ ..] = members {
            assert!(slots[*byte as usize & 15] <= 1);
            (slots[*byte as usize & 15], members) = (*byte, rest);
        }
        Self(slots)
    }
}

/// Appends the first `count` bytes of a stretch, but from each mark on, `FROM` become `TO`.
///
/// With the room zeroed first, as safe code needs it, long text took a sixth more time.
#[inline(always)]
#[allow(unsafe_code)]
pub fn append_replacing<const FROM: usize, const TO: usize>(
    window: &Window,
    count: usize,
    marks: u64,
    replace: impl Fn(u8) -> [u8; TO],
    out: &mut Vec<u8>,
) {
    #[inline(always)]
    fn put(room: &mut [MaybeUninit<u8>], at: usize, bytes: &[u8]) {
        room[at..][..bytes.len()].write_copy_of_slice(bytes);
    }
    const { assert!(FROM * TO == 2) };
    let (mut length, mut marks) = (count.min(WIDTH), marks & below(count));
    out.reserve(4 * WIDTH);
    let (room, mut shift) = (&mut out.spare_capacity_mut()[..4 * WIDTH], 0);
    put(room, 0, &window[..WIDTH]);
    while marks != 0 {
        let from = marks.trailing_zeros() as usize;
        let to = from.wrapping_add(shift) % (2 * WIDTH);
        put(room, to, &replace(window[from + FROM - 1]));
        put(room, to + TO, &window[from + FROM..][..WIDTH]);
        (shift, length) = (shift.wrapping_add(TO.wrapping_sub(FROM)), length + TO - FROM);
        marks &= marks - 1;
    }
    // SAFETY: the first copy sets `WIDTH` bytes. Each mark adds at most one to `length`, and its
    // copies start within what is set and end at least one byte further. So `length` bytes are set.
    unsafe { out.set_len(out.len() + length) };
}

/// The marks of the first `count` bytes.
#[inline(always)]
pub fn below(count: usize) -> u64 {
    if count < WIDTH { (1 << count) - 1 } else { u64::MAX }
}

/// The first, third and so on of each run of `marks`: the backslashes that start an escape, or the
/// quotes that start a pair.
#[inline(always)]
pub fn first_of_pairs(marks: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    // The carry of this sum wipes out each run that starts at an even place.
    let odd_runs = marks & marks.wrapping_add(marks & !(marks << 1) & EVEN);
    marks & (EVEN ^ odd_runs)
}

/// Leaves a pair that starts in the last byte to the next stretch. Gives how many bytes are in this one.
#[inline(always)]
pub fn whole_pairs(firsts: &mut u64) -> usize {
    if *firsts >> 63 == 0 {
        return WIDTH;
    }
    std::hint::cold_path();
    *firsts &= below(WIDTH - 1);
    WIDTH - 1
}
