use std::collections::BTreeMap;

use connector_core::options::suggestion;
use connector_core::{Error, Problem, Result};

use super::{Bound, Call, Failure};

/// A function that gives one value for each row. [`Function`] is the short way to write one.
pub trait ScalarFunction: Sync {
    /// What SQL calls it, in any letter case.
    fn name(&self) -> &'static str;

    /// How a call is written, such as `LPAD(text, length, pad)`.
    fn usage(&self) -> &'static str;

    /// What it gives, in a sentence or two of Markdown.
    fn description(&self) -> &'static str;

    /// Checks one call, and prepares all that can be prepared before the first row.
    fn bind(&self, call: &Call<'_>) -> Result<Bound, Failure>;
}

/// A [`ScalarFunction`] made of its name, its documentation and a closure that binds it.
#[derive(Debug, Clone, Copy)]
pub struct Function {
    name: &'static str,
    usage: &'static str,
    description: &'static str,
    bind: fn(&Call<'_>) -> Result<Bound, Failure>,
}

impl Function {
    /// The arguments are those of [`ScalarFunction`]'s methods.
    pub const fn new(
        name: &'static str,
        usage: &'static str,
        description: &'static str,
        bind: fn(&Call<'_>) -> Result<Bound, Failure>,
    ) -> Self {
        Self { name, usage, description, bind }
    }
}

impl ScalarFunction for Function {
    fn name(&self) -> &'static str {
        self.name
    }

    fn usage(&self) -> &'static str {
        self.usage
    }

    fn description(&self) -> &'static str {
        self.description
    }

    fn bind(&self, call: &Call<'_>) -> Result<Bound, Failure> {
        (self.bind)(call)
    }
}

/// Makes a [`ScalarFunction`] known to every program that links this crate.
#[macro_export]
macro_rules! register_function {
    ($function:expr) => {
        $crate::functions::__private::inventory::submit!(
            $crate::functions::__private::Registration {
                function: &const { $function },
                module: module_path!(),
            }
        );
    };
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Registration {
    pub function: &'static dyn ScalarFunction,
    pub module: &'static str,
}

connector_core::__private::inventory::collect!(Registration);

/// The scalar functions that a program has, by name.
#[derive(Clone)]
pub struct Functions(BTreeMap<String, Registration>);

impl Functions {
    /// The built-in functions and those of the linked crates. Two of one name are an error.
    pub fn linked() -> Result<Self> {
        Self::of(connector_core::__private::inventory::iter::<Registration>().copied())
    }

    pub(super) fn of(entries: impl Iterator<Item = Registration>) -> Result<Self> {
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.module);
        let (mut by_name, mut clashes) = (BTreeMap::new(), Vec::new());
        for entry in entries {
            let name = entry.function.name();
            if let Some(first) = by_name.insert(name.to_uppercase(), entry) {
                let (first, second) = (first.module, entry.module);
                let clash = format!("`{first}` and `{second}` both claim the function `{name}`");
                clashes.push(Problem::new(clash));
            }
        }
        Error::if_any(clashes)?;
        Ok(Self(by_name))
    }

    /// The function called `name`, in any letter case.
    pub fn find(&self, name: &str) -> Result<&'static dyn ScalarFunction, Failure> {
        let key = name.to_uppercase();
        self.0.get(&key).map(|entry| entry.function).ok_or_else(|| {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            Failure::new(format!("unknown function `{name}`{}", suggestion(&key, &known)))
        })
    }

    /// Finds and binds the function called `name`. Every failure, now or in a row, names it.
    pub fn bind(&self, name: &str, call: &Call<'_>) -> Result<Bound, Failure> {
        let function = self.find(name)?;
        let bound = function.bind(call);
        let is_operator = !name.contains(char::is_alphabetic);
        let shown = if is_operator { function.name() } else { function.usage() };
        let bound = bound.map_err(|why| Failure::new(format!("`{shown}`: {why}")))?;
        Ok(bound.named(function.name()))
    }

    /// Every function, by name.
    pub fn iter(&self) -> impl Iterator<Item = &'static dyn ScalarFunction> {
        self.0.values().map(|entry| entry.function)
    }
}
