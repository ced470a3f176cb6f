//! Java's date patterns, such as `yyyy-MM-dd HH:mm:ss`, in American English.

use super::super::prelude::*;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Which of Java's two classes Flink gives a function's pattern to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// `DateTimeFormatter`: `[` starts an optional part, `u` is the year and `S` a fraction.
    Modern,
    /// `SimpleDateFormat`: `u` is the weekday and `S` counts milliseconds. Reading takes numbers of
    /// any width, and ignores text after the pattern's end.
    Simple,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Token {
    Literal(String),
    /// A letter, and how often it's repeated.
    Field(u8, usize),
    /// The tokens up to the next `Close` are optional.
    Open,
    Close,
}

#[derive(Debug)]
pub(super) struct Pattern {
    pub tokens: Vec<Token>,
    pub dialect: Dialect,
}

impl Pattern {
    pub fn for_writing(text: &str, dialect: Dialect) -> Result<Self, Failure> {
        Self::new(text, dialect, "GyuYQqMLwWdDEeaHkKhmsSnXxZ")
    }

    pub fn for_reading(text: &str, dialect: Dialect) -> Result<Self, Failure> {
        let pattern = Self::new(text, dialect, "yuMLdDEaHkKhmsSnXxZ")?;
        let has = |letters: &[u8]| {
            let mut tokens = pattern.tokens.iter();
            tokens.any(|token| matches!(token, Token::Field(letter, _) if letters.contains(letter)))
        };
        // `dd HH:mm` makes sense, but `mm/dd` and `yyyy-mm-dd HH:mm` don't.
        if has(b"d") && has(b"m") && !has(b"ML") && (has(b"y") || !has(b"HkKh")) {
            let hint = "`mm` is the minute; write `MM` for the month";
            return Err(Failure::new(format!("bad date pattern {}: {hint}", quoted(text))));
        }
        Ok(pattern)
    }

    fn new(text: &str, dialect: Dialect, letters: &str) -> Result<Self, Failure> {
        let tokens = tokenize(text, dialect, letters);
        let tokens = tokens
            .map_err(|why| Failure::new(format!("bad date pattern {}: {why}", quoted(text))))?;
        Ok(Self { tokens, dialect })
    }

    /// How many digits of a second the pattern has.
    pub fn fraction_digits(&self) -> usize {
        let digits = self
            .tokens
            .iter()
            .map(|token| if let Token::Field(b'S', count) = token { *count } else { 0 });
        digits.max().unwrap_or(0)
    }
}

fn tokenize(text: &str, dialect: Dialect, letters: &str) -> Result<Vec<Token>, String> {
    let (mut tokens, mut chars) = (Vec::new(), text.chars().peekable());
    let (mut in_quotes, mut open) = (false, 0);
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_none() => in_quotes = !in_quotes,
            '[' if !in_quotes && dialect == Dialect::Modern => {
                open += 1;
                tokens.push(Token::Open);
            }
            ']' if !in_quotes && open > 0 => {
                open -= 1;
                tokens.push(Token::Close);
            }
            'a'..='z' | 'A'..='Z' if !in_quotes => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                match c {
                    'Y' if !letters.contains(c) => {
                        return Err("`Y` is a week's year; write `y`".into());
                    }
                    _ if !letters.contains(c) => {
                        return Err(format!(
                            "the letter `{c}` isn't supported; plain text goes in single quotes"
                        ));
                    }
                    _ if count > 9 => return Err(format!("it has too many `{c}` in a row")),
                    _ => tokens.push(Token::Field(c as u8, count)),
                }
            }
            _ => match tokens.last_mut() {
                Some(Token::Literal(literal)) => literal.push(c),
                _ => tokens.push(Token::Literal(c.into())),
            },
        }
    }
    if in_quotes { Err("a quote isn't closed".into()) } else { Ok(tokens) }
}
