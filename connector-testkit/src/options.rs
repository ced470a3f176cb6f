use std::collections::HashSet;

use connector_core::{Options, Result, Table};

use crate::{Fixture, ensure};

/// `create` builds the source or the sink.
pub(crate) fn check(fixture: &dyn Fixture, create: impl Fn(&Table) -> Result<()>) -> Result<()> {
    let (factory, table) = (fixture.factory(), fixture.table());
    create(&table)?;
    ensure(!factory.description().is_empty(), || "the connector has no description".into())?;

    let is_refused = |key: &str, change: &dyn Fn(&mut Options)| {
        let mut changed = table.clone();
        change(&mut changed.options);
        let is_named = create(&changed).is_err_and(|error| error.to_string().contains(key));
        ensure(is_named, || format!("a mistake in `{key}` isn't refused by name"))
    };
    is_refused("no-such-option", &|options| options.set("no-such-option", "1"))?;

    let mut keys = HashSet::new();
    for spec in factory.options() {
        let key = spec.key();
        ensure(keys.insert(key), || format!("`{key}` is declared twice"))?;
        ensure(!spec.description().is_empty(), || format!("`{key}` has no description"))?;
        if let Some(default) = spec.default() {
            Options::from([(key, default)])
                .validate(std::slice::from_ref(&spec), factory.identifier())?;
        }
        if spec.is_required() && table.options.text(key).is_some() {
            is_refused(key, &|options| drop(options.remove(key)))?;
        }
    }
    Ok(())
}
