//! The cursor that the grammar's rules move.

use std::ops::Range;

use connector_core::DataType;

use super::MAX_DEPTH;
use super::ast::Name;
use super::lexer::{Kind, Token, tokenize};
use crate::script::{Checked, Mistake, Script};

/// Words that end or join expressions, so that they're names only in backticks.
const RESERVED: &str = "AND AS BETWEEN CASE CREATE CROSS DISTINCT DROP ELSE END EXCEPT FETCH FOR \
    FROM FULL GROUP HAVING IN INNER INSERT INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT \
    MATCH_RECOGNIZE MINUS NATURAL NOT ON OR ORDER QUALIFY RIGHT SELECT SET TABLE TABLESAMPLE THEN \
    UNION USING VALUES WHEN WHERE WINDOW WITH";

pub(super) struct Parser<'a> {
    pub text: &'a str,
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
    pub hidden: Vec<Range<usize>>,
    /// Set while an option is half read: from this byte on, anything may be a piece of a secret.
    pub secret_from: Option<usize>,
}

impl<'a> Parser<'a> {
    /// Applies `rule`, which must take the whole script.
    pub fn run<T>(
        script: &mut Script<'a>,
        rule: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let (text, mut hidden) = (script.text, Vec::new());
        let tokens = tokenize(text, &mut hidden);
        let mut parser = Self { text, tokens, next: 0, depth: 0, hidden, secret_from: None };
        let parsed = rule(&mut parser).and_then(|parsed| match parser.kind() {
            Kind::End => Ok(parsed),
            _ => Err(parser.expected("`,` or the end")),
        });
        if parsed.is_err() {
            parser.hide_the_unread();
        }
        script.hidden = parser.hidden;
        parsed
    }

    /// After a syntax error nobody knows which of the later strings are options, nor even which
    /// parts are strings.
    fn hide_the_unread(&mut self) {
        let is_text = |ahead| matches!(self.kind_ahead(ahead), Kind::Text(_));
        let may_lead_to_secret = |token: &Token| {
            !matches!(token.kind, Kind::Word | Kind::Quoted(_) | Kind::Number | Kind::Symbol)
                || &self.text[token.bytes.clone()] == "="
        };
        let harmless = match self.secret_from {
            None => self.tokens[self.next..].iter().position(may_lead_to_secret).unwrap_or(0),
            // The next key, when only a comma is missing.
            Some(_) if is_text(0) && self.sees_ahead(1, "=") && is_text(2) => 2,
            Some(_) => usize::from(self.sees_any(&[",", ")", ";"]).is_some()),
        };
        self.hidden.push(self.token(harmless).bytes.start..self.text.len());
        if let Some(from) = self.secret_from.filter(|from| *from < self.at()) {
            self.hidden.push(from..self.tokens[self.next - 1].bytes.end);
        }
    }

    fn token(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn kind(&self) -> &Kind {
        self.kind_ahead(0)
    }

    pub fn kind_ahead(&self, ahead: usize) -> &Kind {
        &self.token(ahead).kind
    }

    /// The first byte of the next token.
    pub fn at(&self) -> usize {
        self.token(0).bytes.start
    }

    /// The next token, as it was written.
    pub fn peek(&self) -> &'a str {
        &self.text[self.token(0).bytes.clone()]
    }

    pub fn take(&mut self) -> &'a str {
        let taken = self.peek();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        taken
    }

    /// Whether the token this far ahead is the keyword or symbol `word`.
    pub fn sees_ahead(&self, ahead: usize, word: &str) -> bool {
        self.text[self.token(ahead).bytes.clone()].eq_ignore_ascii_case(word)
    }

    /// Whether the next tokens are the space-separated `words`.
    pub fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| self.sees_ahead(ahead, word))
    }

    pub fn sees_any(&self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.sees(words))
    }

    /// Takes all of the space-separated `words`, or none.
    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.sees(words);
        if found {
            self.next += words.split(' ').count();
        }
        found
    }

    pub fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    pub fn expect(&mut self, words: &str) -> Checked<()> {
        if self.eat(words) { Ok(()) } else { Err(self.expected(&format!("`{words}`"))) }
    }

    pub fn expect_any(&mut self, choices: &[&'static str]) -> Checked<&'static str> {
        self.eat_any(choices)
            .ok_or_else(|| self.expected(&format!("one of {}", choices.join(", "))))
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let message = match self.kind() {
            Kind::Broken(why) => format!("expected {what}; {why}"),
            Kind::End => format!("expected {what}, but the text ends"),
            _ if self.secret_from.is_some() => format!("expected {what}"),
            Kind::Text(_) | Kind::Hex(_) => format!("expected {what}, found a string"),
            _ => {
                let found: String = self.peek().trim_matches('`').chars().take(60).collect();
                format!("expected {what}, found `{found}`")
            }
        };
        Mistake::new(self.at(), message)
    }

    /// Applies a rule that may come back to itself.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::new(self.at(), format!("SQL may nest at most {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A [`Self::list`] in parentheses.
    pub fn enclosed<T>(&mut self, item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        if self.eat(")") { Ok(items) } else { Err(self.expected("`,` or `)`")) }
    }

    /// Whether a name comes next that can't be taken for a keyword.
    pub fn sees_plain_name(&self) -> bool {
        match self.kind() {
            Kind::Word => !RESERVED.split_whitespace().any(|word| self.sees_ahead(0, word)),
            kind => matches!(kind, Kind::Quoted(_)),
        }
    }

    pub fn name(&mut self) -> Checked<Name> {
        let text = match self.kind() {
            Kind::Word => self.peek().to_owned(),
            Kind::Quoted(text) if !text.is_empty() => text.clone(),
            _ => return Err(self.expected("a name")),
        };
        let at = self.at();
        self.take();
        Ok(Name { text, at })
    }

    /// Names in parentheses, or none if no parenthesis comes next.
    pub fn optional_names(&mut self) -> Checked<Vec<Name>> {
        if self.sees("(") { self.enclosed(Self::name) } else { Ok(Vec::new()) }
    }

    /// The name of a table or view, without the default catalog and database before it.
    pub fn object_name(&mut self) -> Checked<Name> {
        if !self.sees_plain_name() {
            return Err(self.expected("the name of a table"));
        }
        let mut name = self.name()?;
        let mut defaults = ["default_catalog", "default_database"].into_iter();
        while self.eat(".") {
            if !defaults.any(|default| default == name.text) {
                let only = "there is only default_catalog.default_database";
                return Err(Mistake::new(name.at, format!("`{}` is unknown: {only}", name.text)));
            }
            name = self.name()?;
        }
        Ok(name)
    }

    pub fn string(&mut self, what: &str) -> Checked<String> {
        let Kind::Text(text) = self.kind().clone() else { return Err(self.expected(what)) };
        self.take();
        Ok(text)
    }

    pub fn whole_number(&mut self) -> Checked<u64> {
        let number = self.peek().parse().map_err(|_| self.expected("a whole number"))?;
        self.take();
        Ok(number)
    }

    pub fn data_type(&mut self) -> Checked<DataType> {
        if *self.kind() != Kind::Word {
            return Err(self.expected("a type"));
        }
        let start = self.at();
        let parsed = DataType::parse_prefix(&self.text[start..]);
        let length = parsed.as_ref().map_or_else(|error| error.offset, |(_, length)| *length);
        while self.at() < start + length && *self.kind() != Kind::End {
            self.take();
        }
        parsed.map(|(data_type, _)| data_type).map_err(|error| match self.kind() {
            // That parser's message would quote the string.
            Kind::Text(_) | Kind::Broken(_) => self.expected("the rest of the type"),
            _ => Mistake::new(self.at(), error.message),
        })
    }
}
