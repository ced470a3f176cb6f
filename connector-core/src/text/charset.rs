use std::borrow::Cow;
use std::fmt::{self, Display};

use encoding_rs::{Encoding, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE, mem};

use crate::options::OptionValue;

/// A character set, as an option names it. Nothing is ever replaced: what doesn't fit is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Charset(Kind);

/// The first three are Java's. The web's standard gives their names other meanings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ascii,
    Latin1,
    MarkedUtf16,
    Web(&'static Encoding),
}

impl Charset {
    /// Whether this is UTF-8.
    pub fn is_utf8(self) -> bool {
        self.0 == Kind::Web(UTF_8)
    }

    /// Whether this is UTF-16, in either byte order.
    pub fn is_utf16(self) -> bool {
        [Kind::MarkedUtf16, Kind::Web(UTF_16BE), Kind::Web(UTF_16LE)].contains(&self.0)
    }

    /// The text that `bytes` spell, if they're valid.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let (encoding, bytes) = match (self.0, bytes) {
            (Kind::Ascii, _) if !bytes.is_ascii() => return None,
            (Kind::Ascii | Kind::Latin1, _) => return Some(mem::decode_latin1(bytes)),
            (Kind::MarkedUtf16, [0xFF, 0xFE, rest @ ..]) => (UTF_16LE, rest),
            (Kind::MarkedUtf16, [0xFE, 0xFF, rest @ ..] | rest) => (UTF_16BE, rest),
            (Kind::Web(encoding), _) => (encoding, bytes),
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes)
    }

    /// Appends `text`. False if this set lacks one of its characters.
    #[must_use]
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> bool {
        match self.0 {
            Kind::Ascii if !text.is_ascii() => return false,
            Kind::Latin1 if !mem::is_str_latin1(text) => return false,
            Kind::Ascii | Kind::Latin1 => out.extend(text.chars().map(|c| c as u8)),
            Kind::MarkedUtf16 => {
                let mark = (!text.is_empty()).then_some(0xFEFF);
                out.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes));
            }
            Kind::Web(encoding) if self.is_utf16() => {
                let spell = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
                out.extend(text.encode_utf16().flat_map(spell));
            }
            Kind::Web(encoding) => {
                let (bytes, _, lacks_a_character) = encoding.encode(text);
                out.extend_from_slice(&bytes);
                return !lacks_a_character;
            }
        }
        true
    }
}

impl OptionValue for Charset {
    fn kind() -> String {
        "character set".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(match text.trim().to_ascii_lowercase().as_str() {
            "us-ascii" | "ascii" => Kind::Ascii,
            "iso-8859-1" | "iso8859-1" | "iso8859_1" | "iso_8859_1" | "latin1" => Kind::Latin1,
            "utf-16" | "utf16" => Kind::MarkedUtf16,
            label => Kind::Web(
                Encoding::for_label(label.as_bytes())
                    .filter(|encoding| *encoding != REPLACEMENT)
                    .ok_or("a character set such as UTF-8, windows-1252, GBK or UTF-16LE")?,
            ),
        }))
    }
}

impl Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Kind::Ascii => "US-ASCII",
            Kind::Latin1 => "ISO-8859-1",
            Kind::MarkedUtf16 => "UTF-16",
            Kind::Web(encoding) => encoding.name(),
        })
    }
}
