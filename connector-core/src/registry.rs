use std::collections::BTreeMap;

use crate::options::suggestion;
use crate::store::StoreFactory;
use crate::{ConnectorFactory, Error, FormatFactory, Problem, Result};

/// Makes a [`ConnectorFactory`] known to every program that links this crate.
#[macro_export]
macro_rules! register_connector {
    ($factory:expr) => {
        $crate::__register!(Connector, $factory);
    };
}

/// Makes a [`FormatFactory`] known to every program that links this crate.
#[macro_export]
macro_rules! register_format {
    ($factory:expr) => {
        $crate::__register!(Format, $factory);
    };
}

/// Makes a [`StoreFactory`] known to every program that links this crate.
#[macro_export]
macro_rules! register_store {
    ($factory:expr) => {
        $crate::__register!(Store, $factory);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    ($kind:ident, $factory:expr) => {
        $crate::__private::inventory::submit!($crate::__private::Registration {
            plugin: $crate::__private::Plugin::$kind(&$factory),
            module: module_path!(),
        });
    };
}

#[doc(hidden)]
#[derive(Clone, Copy)]
pub enum Plugin {
    Connector(&'static dyn ConnectorFactory),
    Format(&'static dyn FormatFactory),
    Store(&'static dyn StoreFactory),
}

#[doc(hidden)]
pub struct Registration {
    pub plugin: Plugin,
    pub module: &'static str,
}

inventory::collect!(Registration);

/// Stands for the crate of a factory that was added by hand.
const BY_HAND: &str = "the program itself";

/// The connectors, formats and checkpoint stores that a program has, by name.
#[derive(Clone, Default)]
pub struct Registry {
    connectors: Shelf<dyn ConnectorFactory>,
    formats: Shelf<dyn FormatFactory>,
    stores: Shelf<dyn StoreFactory>,
}

impl Registry {
    /// Everything that the linked crates registered. Two crates that claim one name are an error.
    ///
    /// A crate that no code names isn't linked: write `use its_name as _;`.
    pub fn linked() -> Result<Self> {
        let mut entries: Vec<_> = inventory::iter::<Registration>().collect();
        entries.sort_by_key(|entry| entry.module);
        let mut registry = Self::default();
        let clashes =
            entries.iter().filter_map(|entry| registry.add(entry.plugin, entry.module).err());
        Error::if_any(clashes.flat_map(Error::into_problems).collect())?;
        Ok(registry)
    }

    /// Adds a connector by hand, for platforms where registration at link time doesn't work.
    pub fn add_connector(&mut self, factory: &'static dyn ConnectorFactory) -> Result<()> {
        self.add(Plugin::Connector(factory), BY_HAND)
    }

    /// Adds a format by hand.
    pub fn add_format(&mut self, factory: &'static dyn FormatFactory) -> Result<()> {
        self.add(Plugin::Format(factory), BY_HAND)
    }

    fn add(&mut self, plugin: Plugin, path: &'static str) -> Result<()> {
        match plugin {
            Plugin::Connector(it) => self.connectors.add("connector", it.identifier(), it, path),
            Plugin::Format(it) => self.formats.add("format", it.identifier(), it, path),
            Plugin::Store(it) => self.stores.add("URL scheme", it.scheme(), it, path),
        }
    }

    /// The connector called `name`.
    pub fn connector(&self, name: &str) -> Result<&'static dyn ConnectorFactory, Problem> {
        self.connectors.find("connector", name)
    }

    /// The format called `name`.
    pub fn format(&self, name: &str) -> Result<&'static dyn FormatFactory, Problem> {
        self.formats.find("format", name)
    }

    /// The store for URLs that start with `scheme`.
    pub fn store(&self, scheme: &str) -> Result<&'static dyn StoreFactory, Problem> {
        self.stores.find("URL scheme", scheme)
    }

    /// Every connector, by name.
    pub fn connectors(&self) -> impl Iterator<Item = &'static dyn ConnectorFactory> {
        self.connectors.all()
    }

    /// Every format, by name.
    pub fn formats(&self) -> impl Iterator<Item = &'static dyn FormatFactory> {
        self.formats.all()
    }

    /// Every store, by scheme.
    pub fn stores(&self) -> impl Iterator<Item = &'static dyn StoreFactory> {
        self.stores.all()
    }
}

/// Factories of one kind, each with the crate that it came from.
struct Shelf<F: ?Sized + 'static>(BTreeMap<&'static str, (&'static F, &'static str)>);

impl<F: ?Sized> Shelf<F> {
    fn add(
        &mut self,
        kind: &str,
        name: &'static str,
        factory: &'static F,
        path: &'static str,
    ) -> Result<()> {
        let owner = path.split("::").next().unwrap_or(path);
        if let Some((_, first)) = self.0.get(name) {
            let clash = format!("`{first}` and `{owner}` both claim the {kind} `{name}`");
            return Err(Error::invalid(clash));
        }
        self.0.insert(name, (factory, owner));
        Ok(())
    }

    fn find(&self, kind: &str, name: &str) -> Result<&'static F, Problem> {
        self.0.get(name).map(|(factory, _)| *factory).ok_or_else(|| {
            let known: Vec<_> = self.0.keys().copied().collect();
            let mut hint = suggestion(name, &known);
            if hint.is_empty() {
                hint = "; if a crate provides it, turn on its cargo feature or add `use that_crate as _;`.".into();
            }
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Problem::new(format!("unknown {kind} `{name}`{hint} This program has: {known}"))
        })
    }

    fn all(&self) -> impl Iterator<Item = &'static F> {
        self.0.values().map(|(factory, _)| *factory)
    }
}

impl<F: ?Sized> Default for Shelf<F> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<F: ?Sized> Clone for Shelf<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
