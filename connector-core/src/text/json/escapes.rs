//! Writes escapes, and reads long strings that have many.

use fearless_simd::Simd;

use super::string::{ESCAPES, MEANINGS, needs_escape, short_escape};
use crate::text::scan::Piece;
use crate::text::stretch::{
    Set, Stretch, WIDTH, append_replacing, first_of_pairs, vectorized, whole_pairs, window,
};

/// The bytes whose escapes are usual, and the letters of those, but for `"`.
const USUAL: Set = Set::new(b"\"\\\n\r\t");
const USUAL_LETTERS: Set = Set::new(b"\\/nrt");

/// How to write a character above U+FFFF.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Astral {
    /// As itself.
    Plain,
    /// As the escapes of its two UTF-16 units.
    Escaped,
}

/// Appends the UTF-8 `text` in quotes.
#[inline]
pub fn write_string(mut text: Piece<'_>, astral: Astral, out: &mut Vec<u8>) {
    // UTF-8 has no byte 0xFF.
    let lowest = if astral == Astral::Escaped { 0xF0 } else { 0xFF };
    out.push(b'"');
    loop {
        let stops = |block| needs_escape(block) | block.between(lowest, 0xFF);
        text = text.after(text.copy_until(stops, out));
        let written = match text.bytes() {
            [] => break,
            [b'"' | b'\\' | b'\n' | b'\r' | b'\t', ..] => write_usual(text, lowest, out),
            rare => write_rare(rare, out),
        };
        text = text.after(written);
    }
    out.push(b'"');
}

/// Appends `text` up to a byte from `lowest` on, or one whose escape isn't usual. Gives that place.
#[inline(never)]
fn write_usual(text: Piece<'_>, lowest: u8, out: &mut Vec<u8>) -> usize {
    vectorized!(simd => {
        let (text, lowest, mut at, mut spare) = (text, lowest, 0, None);
        loop {
            let window = window(text.padded(), at, &mut spare);
            let stretch = Stretch::first_of(simd, window);
            let usual = stretch.is_in(&USUAL);
            let rare = !stretch.between(b' ', lowest - 1) & !usual;
            let escape = |byte| [b'\\', ESCAPES[usize::from(byte)]];
            if rare != 0 || text.len() - at < WIDTH {
                let count = (text.len() - at).min(rare.trailing_zeros() as usize);
                append_replacing::<1, 2>(window, count, usual, escape, out);
                break at + count;
            }
            append_replacing::<1, 2>(window, WIDTH, usual, escape, out);
            at += WIDTH;
        }
    })
}

/// Appends the character that `text` starts with as an escape, and gives its length there.
fn write_rare(text: &[u8], out: &mut Vec<u8>) -> usize {
    if let Some(letter) = short_escape(text[0]) {
        out.extend_from_slice(&[b'\\', letter]);
        return 1;
    }
    let length = if text[0] < 0x20 { 1 } else { text.len().min(4) };
    for unit in String::from_utf8_lossy(&text[..length]).encode_utf16() {
        let digit = |shift: u16| b"0123456789ABCDEF"[usize::from(unit >> shift & 15)];
        out.extend_from_slice(&[b'\\', b'u', digit(12), digit(8), digit(4), digit(0)]);
    }
    length
}

/// In the rest of a string, the place of the first quote, control character or escape that isn't
/// usual, or else the length.
#[inline(never)]
pub fn pass_usual(bytes: &[u8]) -> usize {
    vectorized!(simd => walk(simd, bytes, None))
}

/// Gives [`pass_usual`], and appends what the bytes before it stand for.
#[inline(never)]
pub(super) fn read_usual(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    vectorized!(simd => walk(simd, bytes, Some(out)))
}

#[inline(always)]
fn walk<S: Simd>(simd: S, bytes: &[u8], mut out: Option<&mut Vec<u8>>) -> usize {
    let (mut at, mut spare) = (0, None);
    loop {
        let window = window(bytes, at, &mut spare);
        let stretch = Stretch::first_of(simd, window);
        let (quotes, mut escapes) = (stretch.is(b'"'), first_of_pairs(stretch.is(b'\\')));
        let whole = whole_pairs(&mut escapes);
        let rare = escapes & !((quotes | stretch.is_in(&USUAL_LETTERS)) >> 1);
        // The zeros after the end are control characters too.
        let stops = quotes & !(escapes << 1) | stretch.between(0, 0x1F) | rare;
        let meaning = |letter| [MEANINGS[usize::from(letter)]];
        if stops != 0 {
            let count = stops.trailing_zeros() as usize;
            if let Some(out) = out {
                append_replacing::<2, 1>(window, count, escapes, meaning, out);
            }
            return at + count;
        } else if let Some(out) = &mut out {
            append_replacing::<2, 1>(window, whole, escapes, meaning, out);
        }
        at += whole;
    }
}
