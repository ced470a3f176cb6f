//! `${NAME}` in the values of options.

use connector_core::{Error, Options, Problem, Result};

pub(crate) type Lookup = dyn Fn(&str) -> Option<String> + Send + Sync;

/// The value of the option `key` with its variables filled in. `$${NAME}` stands for `${NAME}` itself.
pub(crate) fn fill(key: &str, value: &str, lookup: &Lookup) -> Result<String, Problem> {
    let mut pieces = value.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    let mut is_escaped = filled.ends_with('$');
    for piece in pieces {
        match piece.split_once('}').filter(|(name, _)| is_name(name)) {
            Some(_) if is_escaped => filled.extend(["{", piece]),
            Some((name, rest)) => {
                let unset =
                    || Problem::at(key, format!("`{key}` uses `${{{name}}}`, which isn't set"));
                filled.extend([&lookup(name).ok_or_else(unset)?, rest]);
            }
            None => filled.extend(["${", piece]),
        }
        is_escaped = piece.ends_with('$');
    }
    Ok(filled)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// `options` with each `${NAME}` in their values filled in, for those that come from outside a script.
pub fn fill_variables(options: &Options, lookup: &Lookup) -> Result<Options> {
    let filled = options.iter().map(|(key, value)| Ok((key, fill(key, value, lookup)?)));
    filled.collect::<Result<_, _>>().map_err(|problem| Error::Invalid(vec![problem]))
}
