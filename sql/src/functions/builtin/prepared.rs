use std::collections::HashMap;

use super::prelude::*;

type Compile<C> = Box<dyn Fn(&str) -> Result<C, Failure> + Send + Sync>;

/// An argument that is compiled before use, such as a pattern. A constant is compiled once, when
/// the call is bound, so a bad one makes the job invalid.
pub(super) enum Prepared<C> {
    Constant(C),
    Varying(usize, Compile<C>),
}

/// What a batch's rows have compiled so far.
pub(super) struct Recent<C> {
    varying: HashMap<String, C>,
    constant: Option<C>,
}

impl<C> Default for Recent<C> {
    fn default() -> Self {
        Self { varying: HashMap::new(), constant: None }
    }
}

impl<C> Prepared<C> {
    /// The argument at `index`, or `default` if the call has none there.
    pub fn new(
        call: &Call<'_>,
        index: usize,
        default: &str,
        compile: impl Fn(&str) -> Result<C, Failure> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let is_missing = index >= call.arguments.len();
        Ok(match call.constant_text(index).or(is_missing.then_some(default)) {
            Some(text) => Self::Constant(compile(text)?),
            None => Self::Varying(index, Box::new(compile)),
        })
    }

    pub fn constant(&self) -> Option<&C> {
        if let Self::Constant(compiled) = self { Some(compiled) } else { None }
    }

    #[inline]
    pub fn get<'a>(&'a self, row: Row<'_>, recent: &'a mut Recent<C>) -> Result<&'a C, Failure> {
        const MAX_RECENT: usize = 32;
        let (text, compile) = match self {
            Self::Constant(compiled) => return Ok(compiled),
            Self::Varying(index, compile) => (row.text(*index), compile),
        };
        if !recent.varying.contains_key(text) {
            if recent.varying.len() == MAX_RECENT {
                recent.varying.clear();
            }
            recent.varying.insert(text.to_owned(), compile(text)?);
        }
        Ok(&recent.varying[text])
    }

    /// Like [`Self::get`], but each batch has its own copy of a constant. Workers that share one
    /// regular expression take a lock for each search.
    #[inline]
    pub fn unshared<'a>(&'a self, row: Row<'_>, recent: &'a mut Recent<C>) -> Result<&'a C, Failure>
    where
        C: Clone,
    {
        match self {
            Self::Constant(compiled) => Ok(recent.constant.get_or_insert_with(|| compiled.clone())),
            Self::Varying(..) => self.get(row, recent),
        }
    }
}
