//! Strings and their escapes.

use std::borrow::Cow;

use super::escapes::{pass_usual, read_usual};
use super::{Cursor, Scanned, Stop};
use crate::text::scan::{Block, Marks, Piece};
use crate::text::write_char;

/// The bytes that don't stand for themselves in a string.
#[inline(always)]
pub fn needs_escape(block: Block) -> Marks {
    block.is(b'"') | block.is(b'\\') | block.between(0, 0x1F)
}

/// The letters that may follow a backslash, and the bytes that they stand for.
const LETTERS: &[u8; 8] = b"\"\\/bfnrt";
const MEANT: &[u8; 8] = b"\"\\/\x08\x0C\n\r\t";

const fn table(from: &[u8; 8], to: &[u8; 8]) -> [u8; 256] {
    let (mut table, mut index) = ([0; 256], 0);
    while index < from.len() {
        table[from[index] as usize] = to[index];
        index += 1;
    }
    table
}

/// The letter of each byte, and the byte of each letter, or 0.
pub(super) const ESCAPES: [u8; 256] = table(MEANT, LETTERS);
pub(super) const MEANINGS: [u8; 256] = table(LETTERS, MEANT);

/// The letter that stands for `byte` after a backslash.
#[inline]
pub fn short_escape(byte: u8) -> Option<u8> {
    Some(ESCAPES[usize::from(byte)]).filter(|letter| *letter != 0)
}

/// Enough bytes for a quote, a short string, a quote and a colon.
pub(super) const WINDOW: usize = 34;

/// How many bytes after the first stand for themselves, up to 31.
#[inline(always)]
pub(super) fn short_length(window: &[u8; WINDOW]) -> usize {
    let stops = |at: usize| needs_escape(Piece::from(&window[at..]).block()).bits();
    match stops(1) {
        0 => 16 + (stops(17) | 1 << 15).trailing_zeros() as usize,
        bits => bits.trailing_zeros() as usize % 16,
    }
}

impl<'a> Cursor<'a> {
    /// Passes the string whose quote is next.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn string(&mut self) -> Scanned<Quoted<'a>> {
        let start = self.at + 1;
        self.at = start;
        self.pass_until(needs_escape);
        let has_escapes = self.byte() != Some(b'"');
        if has_escapes {
            self.lend(Self::pass_escapes)?;
        }
        let inside = Piece::new(self.text.as_bytes(), start..self.at);
        self.at += 1;
        Ok(Quoted { inside, has_escapes })
    }

    #[inline(never)]
    fn pass_escapes(&mut self) -> Scanned {
        while self.byte() != Some(b'"') {
            match self.escape()? {
                ..0x80 => self.at += pass_usual(self.rest()),
                _ => self.pass_until(needs_escape),
            }
        }
        Ok(())
    }

    /// Passes the string whose quote is next, if it has no escape and under 32 bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn short_string(&mut self) -> Option<Piece<'a>> {
        let window = self.text.as_bytes().get(self.at..)?.first_chunk()?;
        let length = short_length(window);
        (window[1 + length] == b'"').then(|| {
            self.at += length + 2;
            Piece::new(window, 1..1 + length)
        })
    }

    /// Passes the string whose quote is next, and appends what it stands for. Half of a surrogate
    /// pair becomes `?`, and makes the result false.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn string_into(&mut self, out: &mut Vec<u8>) -> Scanned<bool> {
        self.at += 1;
        let is_unicode = self.unescape(out)?;
        self.byte().ok_or(Stop::ControlCharacter)?;
        self.at += 1;
        Ok(is_unicode)
    }

    /// Goes on to a quote, or to the end.
    #[inline(always)]
    fn unescape(&mut self, out: &mut Vec<u8>) -> Scanned<bool> {
        let mut is_unicode = true;
        loop {
            self.at += Piece::from(self.rest()).copy_until(needs_escape, out);
            loop {
                if matches!(self.byte(), Some(b'"') | None) {
                    return Ok(is_unicode);
                }
                let unit = self.escape()?;
                if unit < 0x80 {
                    out.push(unit as u8);
                    self.at += read_usual(self.rest(), out);
                    continue;
                }
                let found = char::from_u32(unit.into())
                    .or_else(|| self.lend(|json| json.surrogate_pair(unit)));
                is_unicode &= found.is_some();
                write_char(found.unwrap_or('?'), out);
                // Text that is all escapes, as Python writes Chinese, has nothing to search.
                if self.byte() != Some(b'\\') {
                    break;
                }
            }
        }
    }

    /// Passes the escape that is next, if it completes `first`.
    #[cold]
    fn surrogate_pair(&mut self, first: u16) -> Option<char> {
        let mut ahead = *self;
        let found = char::decode_utf16([first, ahead.escape().ok()?]).next()?.ok()?;
        self.at = ahead.at;
        Some(found)
    }

    /// Passes an escape, and gives its UTF-16 unit.
    #[inline(always)]
    pub(super) fn escape(&mut self) -> Scanned<u16> {
        match *self.rest() {
            [b'\\', letter, ..] if MEANINGS[usize::from(letter)] != 0 => {
                self.at += 2;
                Ok(MEANINGS[usize::from(letter)].into())
            }
            [b'\\', ..] => self.code_unit(),
            _ => Err(Stop::ControlCharacter),
        }
    }

    #[inline(always)]
    fn code_unit(&mut self) -> Scanned<u16> {
        /// The value of each hex digit. Any other byte sets bits above those of a unit.
        const HEX: [u32; 256] = {
            let (mut table, mut byte) = ([1 << 16; 256], 0);
            while byte < 128 {
                if let Some(digit) = (byte as u8 as char).to_digit(16) {
                    table[byte] = digit;
                }
                byte += 1;
            }
            table
        };
        let unit = |digits: &[u8; 4]| {
            digits.iter().fold(0, |unit, byte| unit << 4 | HEX[usize::from(*byte)])
        };
        self.word(br"\u").map_err(|_| Stop::BadEscape)?;
        let Some(unit) = self.rest().first_chunk().and_then(|digits| unit(digits).try_into().ok())
        else {
            self.at += self.rest().iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            return Err(Stop::BadEscape);
        };
        self.at += 4;
        Ok(unit)
    }
}

/// A string that a cursor has passed.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a> {
    /// What is between its quotes.
    pub inside: Piece<'a>,
    /// Whether that has a backslash.
    pub has_escapes: bool,
}

impl Default for Quoted<'_> {
    fn default() -> Self {
        Self { inside: "".into(), has_escapes: false }
    }
}

impl<'a> Quoted<'a> {
    /// The UTF-8 that it stands for, with `?` for half of a surrogate pair.
    #[inline(always)]
    pub fn unescaped(self) -> Cow<'a, [u8]> {
        match self.has_escapes {
            true => unescaped(self.inside.bytes()).into(),
            false => self.inside.bytes().into(),
        }
    }
}

#[cold]
fn unescaped(inside: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    // The cursor that made the `Quoted` has checked it.
    let _ = Cursor::new(&String::from_utf8_lossy(inside), 0).unescape(&mut out);
    out
}
