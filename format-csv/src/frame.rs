//! Finds where the records of a document end. It's the only step that runs in sequence.

use std::borrow::Cow;
use std::ops::Range;

use connector_core::format::{Boundaries, Framer};
use connector_core::text::doubled;
use connector_core::text::scan::{Block, Marks, find_from};
use memchr::{memchr2, memrchr2};

use crate::syntax::Syntax;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum At {
    RecordStart,
    FieldStart,
    /// In a field where a quote is plain text, as in `5" disk`.
    Text,
    Escaped,
    Quoted,
    QuotedEscaped,
    /// After a quote that closes its field, unless another follows.
    Closed,
    Comment,
    /// After a `\r`, which ends the record with or without a `\n`.
    Return,
}

/// Walks forward through a document, jumping from one meaningful byte to the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scanner {
    syntax: Syntax,
    at: At,
}

impl Scanner {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, at: At::RecordStart }
    }

    /// Goes on to just after the next record's line break, or else through all of `bytes`.
    #[inline]
    pub fn next_end(&mut self, bytes: &[u8]) -> Option<usize> {
        self.walk::<true>(bytes)
    }

    /// Unless `STOP`, it looks only for quotes, which is right only with no comments or escapes.
    #[inline]
    fn walk<const STOP: bool>(&mut self, bytes: &[u8]) -> Option<usize> {
        let Syntax { quote, escape, comments, .. } = self.syntax;
        let quote_or_any = quote.unwrap_or(b'\n');
        let (mut done, escape_or_any) = (0, escape.unwrap_or(quote_or_any));
        while let rest @ [next, ..] = &bytes[done..] {
            let (passed, at) = match self.at {
                At::Quoted => {
                    let found =
                        find(rest, |block| block.is(quote_or_any) | block.is(escape_or_any))?;
                    let closes = rest[found] == quote_or_any;
                    (found + 1, if closes { At::Closed } else { At::QuotedEscaped })
                }
                At::QuotedEscaped => (1, At::Quoted),
                At::Closed if Some(*next) == quote && escape.is_none() => {
                    (1 + doubled::lone_quote(&rest[1..], *next), At::Quoted)
                }
                At::Closed if Some(*next) == quote => (1, At::Quoted),
                At::Escaped => (1, At::Text),
                At::RecordStart if comments && *next == b'#' => (1, At::Comment),
                At::Comment => (memchr2(b'\n', b'\r', rest)?, At::Text),
                At::Return => {
                    self.at = At::RecordStart;
                    return Some(done + usize::from(*next == b'\n'));
                }
                _ => {
                    let found = match STOP {
                        false => quote.and_then(|quote| memchr::memchr(quote, rest)),
                        true => find(rest, |block| {
                            let breaks = block.is(b'\n') | block.is(b'\r');
                            breaks | block.is(quote_or_any) | block.is(escape_or_any)
                        }),
                    };
                    self.pass(&rest[..found.unwrap_or(rest.len())]);
                    let found = found?;
                    let at = match rest[found] {
                        b'\n' => {
                            self.at = At::RecordStart;
                            return Some(done + found + 1);
                        }
                        b'\r' => At::Return,
                        byte if Some(byte) == escape => At::Escaped,
                        _ if self.at == At::Text => At::Text,
                        _ => At::Quoted,
                    };
                    (found + 1, at)
                }
            };
            done += passed;
            self.at = at;
        }
        None
    }

    /// Steps over unquoted bytes. Only the last one tells whether a quote would open a field.
    #[inline]
    fn pass(&mut self, plain: &[u8]) {
        let trimmed = if self.syntax.trim { self.syntax.trim_end(plain) } else { plain };
        self.at = match trimmed.last() {
            Some(&last) if [self.syntax.delimiter, b'\n', b'\r'].contains(&last) => At::FieldStart,
            None if plain.is_empty() => self.at,
            None if matches!(self.at, At::RecordStart | At::FieldStart) => At::FieldStart,
            _ => At::Text,
        };
    }

    /// Finds the last end at once, if there are no comments or escapes.
    fn jump_to_last_end(&mut self, bytes: &[u8]) -> Option<usize> {
        if self.syntax.comments || self.syntax.escape.is_some() {
            return None;
        }
        let (mut ahead, line_break) = (*self, memrchr2(b'\n', b'\r', bytes)?);
        let mut from = 0;
        if let Some(place) = self.last_sure_close(&bytes[..line_break]) {
            (from, ahead.at) = (place, At::Text);
        }
        let mut sure = ahead;
        ahead.walk::<false>(&bytes[from..line_break]);
        if let Some(end) = ahead.next_end(&bytes[line_break..]) {
            *self = ahead;
            return Some(line_break + end);
        }
        // The last line break is in quotes, so its record isn't whole.
        let end = sure.next_end(&bytes[from..])?;
        *self = sure;
        Some(from + end)
    }

    /// The place after the last lone quote that follows plain text. It closes a field or is text
    /// itself, so that place is outside quotes whatever came before.
    fn last_sure_close(&self, bytes: &[u8]) -> Option<usize> {
        let Syntax { quote, delimiter, .. } = self.syntax;
        let quote = quote?;
        let is_plain = |byte: u8| byte > b' ' && byte != quote && byte != delimiter;
        memchr::memrchr_iter(quote, bytes)
            .find(|&at| at > 0 && is_plain(bytes[at - 1]) && bytes.get(at + 1) != Some(&quote))
            .map(|at| at + 1)
    }
}

#[inline(always)]
fn find(bytes: &[u8], stops: impl Fn(Block) -> Marks) -> Option<usize> {
    Some(find_from(bytes, 0, stops)).filter(|found| *found < bytes.len())
}

impl Framer for Scanner {
    fn scan(&mut self, bytes: &[u8]) -> Option<Boundaries> {
        let first = self.next_end(bytes)?;
        let mut last = first + self.jump_to_last_end(&bytes[first..]).unwrap_or(0);
        while let Some(end) = self.next_end(&bytes[last..]) {
            last += end;
        }
        Some(Boundaries { first, last })
    }
}

/// How many bytes a character of the syntax takes, and in which order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Units {
    #[default]
    Bytes,
    Utf16Le,
    Utf16Be,
}

impl Units {
    fn width(self) -> usize {
        if self == Self::Bytes { 1 } else { 2 }
    }

    /// One byte for each unit, which is ASCII only if the unit is.
    fn narrow(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let unit = match self {
            Self::Bytes => return bytes.into(),
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        bytes.as_chunks().0.iter().map(|pair| unit(*pair).min(0x80) as u8).collect()
    }

    pub fn framer(self, syntax: Syntax) -> Box<dyn Framer> {
        match self {
            Self::Bytes => Box::new(Scanner::new(syntax)),
            units => Box::new(Utf16Framer { scanner: Scanner::new(syntax), units }),
        }
    }
}

struct Utf16Framer {
    scanner: Scanner,
    units: Units,
}

impl Framer for Utf16Framer {
    fn scan(&mut self, bytes: &[u8]) -> Option<Boundaries> {
        let Boundaries { first, last } = self.scanner.scan(&self.units.narrow(bytes))?;
        Some(Boundaries { first: first * self.unit(), last: last * self.unit() })
    }

    fn unit(&self) -> usize {
        self.units.width()
    }
}

/// One record of a document.
pub(crate) struct Line {
    /// Its bytes, without the line break.
    pub content: Range<usize>,
    /// The place after the line break, or `None` if the bytes ran out first.
    pub end: Option<usize>,
}

/// The records in `bytes`, which start with one.
#[inline]
pub(crate) fn lines(bytes: &[u8], syntax: Syntax, units: Units) -> impl Iterator<Item = Line> {
    let (narrow, width) = (units.narrow(bytes), units.width());
    let (mut scanner, mut start) = (Scanner::new(syntax), 0);
    std::iter::from_fn(move || {
        if start * width >= bytes.len() {
            return None;
        }
        let (from, rest) = (start * width, &narrow[start..]);
        let Some(length) = scanner.next_end(rest) else {
            start = bytes.len();
            // Half a unit after the `\r` stays in the record, and makes it a bad one.
            let is_ended = scanner.at == At::Return && bytes.len().is_multiple_of(width);
            let line_break = if is_ended { width } else { 0 };
            return Some(Line { content: from..bytes.len() - line_break, end: None });
        };
        let line_break = if rest[..length].ends_with(b"\r\n") { 2 } else { 1 };
        start += length;
        Some(Line { content: from..(start - line_break) * width, end: Some(start * width) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_finds_the_ends_that_a_walk_by_single_bytes_does() {
        let pieces = ["a", "5\" disk", ",", ",\"", "\"", "\"\"", "\n", "\r", " ", "0123456789"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (quote, trim) = (Some(b'"'), rng.bool());
            let syntax = Syntax { delimiter: b',', quote, escape: None, trim, comments: false };
            let (mut scanner, mut walker) = (Scanner::new(syntax), Scanner::new(syntax));
            for _ in 0..4 {
                let text: String =
                    (0..rng.usize(..40)).filter_map(|_| rng.choice(pieces)).collect();
                let (mut at, mut ends) = (0, Vec::new());
                while at < text.len() {
                    let end = walker.next_end(&text.as_bytes()[at..=at]);
                    at += end.unwrap_or(1);
                    ends.extend(end.map(|_| at));
                }
                let found = scanner.scan(text.as_bytes()).map(|it| (it.first, it.last));
                assert_eq!(found, ends.first().copied().zip(ends.last().copied()), "{text:?}");
            }
        }
    }
}
