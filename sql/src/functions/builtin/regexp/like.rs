//! SQL's own two kinds of pattern.

use std::fmt::Write;

use memchr::memmem::Finder;

use super::super::prelude::*;
use super::pattern::Pattern;

builtins! {
    "LIKE", "text [NOT] LIKE pattern [ESCAPE c]", "Whether the whole text fits: `%` is any text, and `_` any character but a line break.",
        |call| bind(call, like);
    "SIMILAR TO", "text [NOT] SIMILAR TO pattern [ESCAPE c]", "Like `LIKE`, with a regular expression's groups, classes and repeats.",
        |call| bind(call, similar);
}

/// One character of a pattern, and whether it was escaped.
type Symbol = (char, bool);

enum Matcher {
    Equals(String),
    Starts(String),
    Ends(String),
    Contains(Box<Finder<'static>>),
    Regex(Pattern),
}

impl Matcher {
    fn is_match(&self, text: &str) -> bool {
        match self {
            Self::Equals(whole) => text == whole,
            Self::Starts(prefix) => text.starts_with(prefix),
            Self::Ends(suffix) => text.ends_with(suffix),
            Self::Contains(part) => part.find(text.as_bytes()).is_some(),
            Self::Regex(pattern) => pattern.is_match(text),
        }
    }
}

fn bind(call: &Call<'_>, compile: fn(&[Symbol]) -> Result<Matcher, Failure>) -> Binding {
    let signature = call.takes_optional(&[P::Text, P::Text], &[P::Text])?;
    let escape = match call.constant_text(2).map(str::parse::<char>) {
        Some(Ok(escape)) => Some(escape),
        _ if call.arguments.len() == 2 => None,
        _ => return Err(Failure::new("the escape must be one constant character")),
    };
    let matcher = Prepared::new(call, 1, "", move |pattern| compile(&symbols(pattern, escape)?))?;
    Ok(signature.rows_with(T::Boolean, move |recent, row, out| {
        out.boolean(matcher.get(row, recent)?.is_match(row.text(0)))
    }))
}

fn symbols(pattern: &str, escape: Option<char>) -> Result<Vec<Symbol>, Failure> {
    let (mut chars, mut symbols) = (pattern.chars(), Vec::new());
    while let Some(c) = chars.next() {
        let unfinished =
            || Failure::new(format!("the pattern {} ends in its escape", quoted(pattern)));
        symbols.push(if Some(c) == escape {
            (chars.next().ok_or_else(unfinished)?, true)
        } else {
            (c, false)
        });
    }
    Ok(symbols)
}

fn like(symbols: &[Symbol]) -> Result<Matcher, Failure> {
    const ANY: Symbol = ('%', false);
    let rest = symbols.strip_prefix(&[ANY]).unwrap_or(symbols);
    let middle = rest.strip_suffix(&[ANY]).unwrap_or(rest);
    if middle.iter().any(|symbol| matches!(symbol, ('%' | '_', false))) {
        return whole_text(&to_regex(symbols, |_| false));
    }
    let text: String = middle.iter().map(|(c, _)| c).collect();
    Ok(match (rest.len() < symbols.len(), middle.len() < rest.len()) {
        (false, false) => Matcher::Equals(text),
        (false, true) => Matcher::Starts(text),
        (true, false) => Matcher::Ends(text),
        (true, true) => Matcher::Contains(Finder::new(&text).into_owned().into()),
    })
}

fn similar(symbols: &[Symbol]) -> Result<Matcher, Failure> {
    let mut regex = to_regex(symbols, |c| c != '\\' && c != '$');
    let classes = [
        ("ALPHA", "Alpha"),
        ("UPPER", "Upper"),
        ("LOWER", "Lower"),
        ("DIGIT", "Digit"),
        ("ALNUM", "Alnum"),
        ("WHITESPACE", "Space"),
    ];
    for (sql, java) in classes {
        for name in [sql, &sql.to_lowercase()] {
            regex = regex.replace(&format!("[:{name}:]"), &format!(r"\p{{{java}}}"));
        }
    }
    whole_text(&regex.replace("[:SPACE:]", " ").replace("[:space:]", " "))
}

/// A Java regular expression in which the characters that `is_operator` picks keep their meaning.
fn to_regex(symbols: &[Symbol], is_operator: fn(char) -> bool) -> String {
    let (mut regex, mut classes) = (String::new(), 0);
    for &(c, escaped) in symbols {
        match c {
            '%' if !escaped && classes == 0 => regex.push_str("(?s:.*)"),
            '_' if !escaped && classes == 0 => regex.push('.'),
            _ if !escaped && is_operator(c) => {
                classes += i32::from(c == '[') - i32::from(c == ']');
                regex.push(c);
            }
            _ if c.is_ascii_punctuation() => _ = write!(regex, "\\{c}"),
            _ => regex.push(c),
        }
    }
    regex
}

fn whole_text(regex: &str) -> Result<Matcher, Failure> {
    Pattern::java(&format!(r"\A(?:{regex})\z")).map(Matcher::Regex)
}
