//! The tables and views that a script has created so far.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use connector_core::options::suggestion;
use connector_core::{Field, Schema};

use crate::script::{Checked, Mistake};
use crate::syntax::ast::{
    Column, ColumnKind, Create, Like, Merge, Name, OptionMap, Part, TableDefinition, View,
};

/// A table whose names have been checked.
pub(crate) struct Table {
    pub name: Name,
    pub definition: TableDefinition,
    /// What its source gives: the physical and metadata columns.
    pub read: Schema,
    /// What its sink takes: the same, without the virtual ones.
    pub written: Schema,
}

/// A table as one statement uses it.
#[derive(Clone)]
pub(crate) struct Hinted {
    pub table: Rc<Table>,
    /// The table's options, and those of the hint over them.
    pub options: OptionMap,
}

impl Hinted {
    pub fn new(table: &Rc<Table>, hints: &OptionMap) -> Self {
        let mut options = table.definition.options.clone();
        options.extend(hints.clone());
        Self { table: table.clone(), options }
    }

    pub fn is_same_table(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.table, &other.table)
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().map(|(key, value)| (key.as_str(), value.text.as_str()))
    }
}

impl PartialEq for Hinted {
    fn eq(&self, other: &Self) -> bool {
        self.is_same_table(other) && self.texts().eq(other.texts())
    }
}

impl Table {
    pub fn new(name: Name, definition: TableDefinition) -> Checked<Self> {
        let TableDefinition { columns, primary_key, partition_keys, .. } = &definition;
        unique(columns.iter().map(|column| &column.name))?;
        let keys: HashSet<_> = primary_key.iter().map(|key| &key.text).collect();
        let schema = |with_virtual: bool| -> Schema {
            let stored = columns.iter().filter_map(|column| {
                let ColumnKind::Stored { data_type, nullable, metadata } = &column.kind else {
                    return None;
                };
                let mut field = Field::new(&column.name.text, data_type.clone());
                field.nullable = *nullable && !keys.contains(&field.name);
                field.metadata = metadata.as_ref().map(|metadata| metadata.key.clone());
                let is_virtual = metadata.as_ref().is_some_and(|metadata| metadata.is_virtual);
                (with_virtual || !is_virtual).then_some(field)
            });
            stored.collect()
        };
        let (read, written) = (schema(true), schema(false));
        let physical = read.physical();
        for (clause, keys) in [("PRIMARY KEY", primary_key), ("PARTITIONED BY", partition_keys)] {
            unique(keys)?;
            if let Some(key) = keys.iter().find(|key| physical.index_of(&key.text).is_none()) {
                let hint = suggestion(&key.text, physical.iter().map(|field| &field.name));
                let unknown = format!("`{}` in {clause} isn't a physical column{hint}", key.text);
                return Err(Mistake::new(key.at, unknown));
            }
        }
        Ok(Self { name, definition, read, written })
    }
}

/// Refuses a column that is named twice.
pub(crate) fn unique<'a>(names: impl IntoIterator<Item = &'a Name>) -> Checked<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => {
            Err(Mistake::new(name.at, format!("the column `{}` is named twice", name.text)))
        }
        None => Ok(()),
    }
}

pub(crate) enum Object<'a> {
    Table(Rc<Table>),
    View(&'a View),
}

/// Keyed by name and by whether the object is temporary, in which case it hides a permanent one.
#[derive(Default)]
pub(crate) struct Catalog<'a>(HashMap<(String, bool), Object<'a>>);

impl<'a> Catalog<'a> {
    pub fn find(&self, name: &Name) -> Checked<&Object<'a>> {
        let get = |temporary| self.0.get(&(name.text.clone(), temporary));
        get(true).or_else(|| get(false)).ok_or_else(|| {
            let mut known: Vec<_> = self.0.keys().map(|(name, _)| name).collect();
            known.sort();
            let hint = suggestion(&name.text, known);
            Mistake::new(name.at, format!("there is no table or view `{}`{hint}", name.text))
        })
    }

    pub fn table(&self, name: &Name) -> Checked<&Rc<Table>> {
        match self.find(name)? {
            Object::Table(table) => Ok(table),
            Object::View(_) => {
                Err(Mistake::new(name.at, format!("`{}` is a view, not a table", name.text)))
            }
        }
    }

    /// Whether `create` has anything to do.
    pub fn is_free(&self, create: &Create) -> Checked<bool> {
        let Name { text, at } = &create.name;
        match self.0.contains_key(&(text.clone(), create.temporary)) {
            true if !create.if_not_exists => {
                Err(Mistake::new(*at, format!("a table or view `{text}` already exists")))
            }
            taken => Ok(!taken),
        }
    }

    pub fn add(&mut self, create: &Create, object: Object<'a>) {
        self.0.insert((create.name.text.clone(), create.temporary), object);
    }

    pub fn remove(
        &mut self,
        name: &Name,
        view: bool,
        temporary: bool,
        if_exists: bool,
    ) -> Checked<()> {
        let (text, key) = (&name.text, (name.text.clone(), temporary));
        let kind = if view { "view" } else { "table" };
        if !temporary && self.0.contains_key(&(text.clone(), true)) {
            return Err(Mistake::new(
                name.at,
                format!("`{text}` is temporary: use DROP TEMPORARY"),
            ));
        }
        if self.0.get(&key).is_some_and(|object| matches!(object, Object::View(_)) == view) {
            self.0.remove(&key);
        } else if !if_exists {
            let temporary = if temporary { "temporary " } else { "" };
            return Err(Mistake::new(
                name.at,
                format!("there is no {temporary}{kind} `{text}` to drop"),
            ));
        }
        Ok(())
    }

    /// `own`, with what it takes from the table that it's `LIKE`.
    pub fn inherit(&self, own: &TableDefinition, like: &Like) -> Checked<TableDefinition> {
        let mut merged = self.table(&like.base)?.definition.clone();
        let rule = |part: Part| {
            let given = |part| like.rules.iter().rev().find(|(_, given)| *given == part);
            match (given(part).or_else(|| given(Part::All)), part) {
                (Some((merge, _)), _) => *merge,
                (None, Part::Constraints | Part::Partitions) => Merge::Including,
                (None, _) => Merge::Overwriting,
            }
        };
        let may_replace = |part: Part, at: usize, what: &str| match rule(part) {
            Merge::Including => {
                let (base, advice) = (&like.base.text, "exclude or overwrite it after LIKE");
                Err(Mistake::new(at, format!("`{base}` already has {what}; {advice}")))
            }
            _ => Ok(()),
        };

        merged
            .columns
            .retain(|column| part_of(column).is_none_or(|it| rule(it) != Merge::Excluding));
        let inherited = merged.columns.len();
        unique(own.columns.iter().map(|column| &column.name))?;
        for column in &own.columns {
            let mut same = merged.columns[..inherited].iter_mut();
            match (same.find(|base| base.name.text == column.name.text), part_of(column)) {
                (Some(base), Some(part)) if part_of(base) == Some(part) => {
                    may_replace(part, column.name.at, &format!("a column `{}`", column.name.text))?;
                    *base = column.clone();
                }
                _ => merged.columns.push(column.clone()),
            }
        }

        if rule(Part::Options) == Merge::Excluding {
            merged.options.clear();
        }
        for (key, value) in &own.options {
            if merged.options.insert(key.clone(), value.clone()).is_some() {
                may_replace(Part::Options, value.at, &format!("the option `{key}`"))?;
            }
        }

        merged.watermark.take_if(|_| rule(Part::Watermarks) == Merge::Excluding);
        if let Some(own) = &own.watermark
            && merged.watermark.replace(own.clone()).is_some()
        {
            may_replace(Part::Watermarks, own.0.at, "a WATERMARK")?;
        }

        for (part, what, own, keys) in [
            (Part::Constraints, "a PRIMARY KEY", &own.primary_key, &mut merged.primary_key),
            (Part::Partitions, "partitions", &own.partition_keys, &mut merged.partition_keys),
        ] {
            if let (Some(first), false) = (own.first(), keys.is_empty()) {
                may_replace(part, first.at, what)?;
            }
            if !own.is_empty() || rule(part) == Merge::Excluding {
                keys.clone_from(own);
            }
        }
        Ok(merged)
    }
}

/// The part of `LIKE` that rules a column. Physical columns are always inherited.
fn part_of(column: &Column) -> Option<Part> {
    match &column.kind {
        ColumnKind::Computed(_) => Some(Part::Generated),
        ColumnKind::Stored { metadata, .. } => metadata.as_ref().map(|_| Part::Metadata),
    }
}
