//! Writes text as one field, quoted exactly when Flink would quote it.

use connector_core::text::doubled;
use connector_core::text::scan::{Block, Piece};

use crate::syntax::Syntax;

/// Flink quotes longer text without looking at it. It counts UTF-16 units.
pub(crate) const MAX_UNQUOTED: usize = 24;

/// The text can't be written so that it reads back as one field.
#[derive(Debug)]
pub(crate) struct NeedsQuotes;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Quoting {
    syntax: Syntax,
    /// Flink quotes text that has any byte up to this one.
    highest_unsafe: u8,
}

impl Quoting {
    pub fn new(syntax: Syntax) -> Self {
        let highest = syntax.quote.map_or(0, |quote| quote.max(syntax.delimiter));
        Self { syntax, highest_unsafe: highest.max(if syntax.comments { b'#' } else { b'\r' }) }
    }

    /// Whether no byte calls for quotes.
    #[inline(always)]
    pub fn is_plain(&self, text: Piece<'_>) -> bool {
        let (highest, delimiter) = (self.highest_unsafe, self.syntax.delimiter);
        let escape = self.syntax.escape.unwrap_or(b'\\');
        let is_unsafe = |block: Block| {
            block.between(0, highest) | block.is(b'\\') | block.is(escape) | block.is(delimiter)
        };
        text.find(is_unsafe) == text.len()
    }

    /// Whether `byte` would be taken for syntax.
    pub fn has_meaning(&self, byte: u8) -> bool {
        let Syntax { delimiter, quote, escape, .. } = self.syntax;
        [delimiter, b'\n', b'\r'].contains(&byte) || [quote, escape].contains(&Some(byte))
    }

    /// The quote, if it's all that text needs which has a space and otherwise only `others`.
    pub fn around_spaces(&self, others: &[u8]) -> Option<u8> {
        let only_quoted =
            self.highest_unsafe >= b' ' && !others.iter().any(|byte| self.has_meaning(*byte));
        self.syntax.quote.filter(|_| only_quoted)
    }

    /// Appends `text`, which is UTF-8.
    #[inline(always)]
    pub fn write(&self, text: Piece<'_>, out: &mut Vec<u8>) -> Result<(), NeedsQuotes> {
        let units = |byte: &u8| usize::from(byte & 0xC0 != 0x80) + usize::from(*byte >= 0xF0);
        let is_long = text.len() > 3 * MAX_UNQUOTED
            || (text.len() > MAX_UNQUOTED
                && text.bytes().iter().map(units).sum::<usize>() > MAX_UNQUOTED);
        if is_long || !self.is_plain(text) {
            return self.protect(text, out);
        }
        text.append_to(out);
        Ok(())
    }

    /// Appends a number or the null literal, which get quotes only if they must.
    pub fn write_bare(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), NeedsQuotes> {
        if text.iter().any(|byte| self.has_meaning(*byte)) {
            return self.protect(text.into(), out);
        }
        out.extend_from_slice(text);
        Ok(())
    }

    /// Appends `text` in quotes or, if there are none, with escapes.
    #[inline(never)]
    fn protect(&self, text: Piece<'_>, out: &mut Vec<u8>) -> Result<(), NeedsQuotes> {
        let Some(quote) = self.syntax.quote else { return self.escape(text.bytes(), out) };
        let escape = self.syntax.escape.unwrap_or(quote);
        out.push(quote);
        doubled::double(text, [quote, escape], out);
        out.push(quote);
        Ok(())
    }

    fn escape(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), NeedsQuotes> {
        for &byte in text {
            if self.has_meaning(byte) {
                out.push(self.syntax.escape.ok_or(NeedsQuotes)?);
            }
            out.push(match byte {
                b'\n' => b'n',
                b'\r' => b'r',
                other => other,
            });
        }
        Ok(())
    }
}
