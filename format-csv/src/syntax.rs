//! The characters that have a meaning in CSV.

/// The delimiters that a header can show when none is given.
pub(crate) const COMMON_DELIMITERS: [u8; 4] = *b",;\t|";

/// How records are spelt. Every byte in it is ASCII.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub trim: bool,
    pub comments: bool,
}

impl Syntax {
    pub fn with_delimiter(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    #[inline]
    pub fn is_space(&self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    /// `bytes` without the spaces at their end.
    #[inline]
    pub fn trim_end<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..bytes.iter().rposition(|byte| !self.is_space(*byte)).map_or(0, |last| last + 1)]
    }

    #[inline]
    pub fn is_comment(&self, record: &str) -> bool {
        self.comments && record.starts_with('#')
    }

    /// Whether `record` has nothing but delimiters and spaces.
    #[inline]
    pub fn is_hollow(&self, record: &str) -> bool {
        record.bytes().all(|byte| byte == self.delimiter || self.is_space(byte))
    }
}

/// A delimiter as an option spells it.
pub(crate) fn spell(delimiter: u8) -> String {
    delimiter.escape_ascii().to_string()
}
