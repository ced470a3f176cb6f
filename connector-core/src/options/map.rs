use std::collections::BTreeMap;
use std::fmt::{self, Debug};

use super::spec::{looks_secret, mask_url, wildcard};
use super::{Opt, OptionSpec, OptionValue};
use crate::{Error, Problem, Result};

/// Keys and values as a user wrote them: a table's `WITH (...)`, or a job's settings.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options {
    values: BTreeMap<String, String>,
    /// What stands before these keys in the user's own map, for messages.
    prefix: String,
}

impl Options {
    /// Sets `key`, replacing any value that it had.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.values.insert(key.into(), value.into());
    }

    /// Takes `key` out.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.values.remove(key)
    }

    /// The keys and their unparsed values, in the keys' order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The unparsed value of `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// Whether the user gave this option, as opposed to leaving it at its default.
    pub fn is_set<T: OptionValue>(&self, option: &Opt<T>) -> bool {
        self.given_key(option).is_some()
    }

    /// The value of an option that is required or has a default.
    pub fn get<T: OptionValue>(&self, option: &Opt<T>) -> Result<T> {
        let missing = || Error::Invalid(vec![self.missing(option.key())]);
        self.get_optional(option)?.ok_or_else(missing)
    }

    /// The value of an option, its default, or `None`.
    pub fn get_optional<T: OptionValue>(&self, option: &Opt<T>) -> Result<Option<T>> {
        self.parse(option, self.given_key(option).unwrap_or(option.key()))
    }

    /// The value of an option whose key has a `*`, with `name` in its place.
    pub fn get_named<T: OptionValue>(&self, option: &Opt<T>, name: &str) -> Result<Option<T>> {
        self.parse(option, &option.key().replace('*', name))
    }

    /// For an option whose key has a `*`: what each given key has in its place, and the value.
    pub fn matching<T: OptionValue>(&self, option: &Opt<T>) -> impl Iterator<Item = (&str, &str)> {
        let pattern = option.key();
        self.iter().filter_map(move |(key, value)| Some((wildcard(pattern, key)?, value)))
    }

    /// The options whose keys start with `prefix`, without it.
    pub fn under(&self, prefix: &str) -> Self {
        let inner = self.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value)));
        Self { prefix: self.full_key(prefix), ..inner.collect() }
    }

    /// `key` as the user spells it, with the prefix of its format or child. Use it in messages.
    pub fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// An error that blames `key`: "`key` complaint".
    pub fn error(&self, key: &str, complaint: impl fmt::Display) -> Error {
        let key = self.full_key(key);
        Error::option(&key, format!("`{key}` {complaint}"))
    }

    /// The keys and values with every secret hidden: those that `specs` mark, those that look like
    /// one, and those under an unknown key, which may be a misspelt secret.
    pub fn masked(&self, specs: &[OptionSpec]) -> Vec<(String, String)> {
        let is_marked = |key| {
            let mut own = specs.iter().filter(|spec| spec.matches(key)).peekable();
            own.peek().is_none() || own.any(|spec| spec.facts.secret)
        };
        let shown = |key, value| match looks_secret(key) || is_marked(key) {
            true => "******".to_owned(),
            false => mask_url(value),
        };
        self.iter().map(|(key, value)| (self.full_key(key), shown(key, value))).collect()
    }

    pub(crate) fn given_key<T: OptionValue>(&self, option: &Opt<T>) -> Option<&'static str> {
        self.given_key_of(&option.facts)
    }

    pub(crate) fn given_key_of(&self, facts: &super::spec::Facts) -> Option<&'static str> {
        [Some(facts.key), facts.alias].into_iter().flatten().find(|key| self.text(key).is_some())
    }

    pub(crate) fn missing(&self, key: &str) -> Problem {
        let key = self.full_key(key);
        Problem::at(&key, format!("the option `{key}` is required"))
    }

    fn parse<T: OptionValue>(&self, option: &Opt<T>, key: &str) -> Result<Option<T>> {
        let text = self.text(key).or(option.facts.default);
        let value = text.map(|text| option.parse(&self.full_key(key), text)).transpose();
        value.map_err(|problem| Error::Invalid(vec![problem]))
    }
}

/// Only the keys, since a value may be a secret.
impl Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let values = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { values, prefix: String::new() }
    }
}

impl<K: Into<String>, V: Into<String>, const N: usize> From<[(K, V); N]> for Options {
    fn from(pairs: [(K, V); N]) -> Self {
        pairs.into_iter().collect()
    }
}
