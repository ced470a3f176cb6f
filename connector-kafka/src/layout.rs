//! Which columns lie in a message's key, and which in its value.

use connector_core::format::Format;
use connector_core::{Environment, Error, Result, Schema, Table};

use crate::options::{Include, KEY_FIELDS, KEY_FORMAT, KEY_PREFIX, VALUE_FORMAT, VALUE_INCLUDE};

/// A message's key or its value.
pub struct Part {
    pub format: Format,
    /// The fields, as the format sees them.
    pub schema: Schema,
    /// The place of each in the table.
    pub columns: Vec<usize>,
}

pub struct Layout {
    pub key: Option<Part>,
    pub value: Part,
}

impl Layout {
    pub fn new(table: &Table, env: &Environment) -> Result<Self> {
        // A child shares its parent's key, which a sibling may need.
        let is_child = !table.options.full_key("").is_empty();
        if !table.primary_key.is_empty() && !is_child {
            return Err(Error::invalid(
                "a `kafka` table has no PRIMARY KEY, as it only appends; `key.fields` sets a message's key",
            ));
        }
        let key = key(table, env)?;
        let left_out = match (&key, table.options.get(&VALUE_INCLUDE)?) {
            (Some(key), Include::ExceptKey) => &key.columns[..],
            _ => &[],
        };
        let columns: Vec<_> = (0..table.schema.len())
            .filter(|column| table.schema[*column].metadata.is_none() && !left_out.contains(column))
            .collect();
        let schema = columns.iter().map(|column| table.schema[*column].clone()).collect();
        Ok(Self { key, value: Part { format: env.format(table, &VALUE_FORMAT)?, schema, columns } })
    }
}

fn key(table: &Table, env: &Environment) -> Result<Option<Part>> {
    let options = &table.options;
    let needs =
        |key, other| Err(options.error(key, format!("needs `{}`", options.full_key(other))));
    let names = options.get_optional(&KEY_FIELDS)?.unwrap_or_default();
    match (options.is_set(&KEY_FORMAT), names.is_empty()) {
        (false, true) => return Ok(None),
        (false, false) => return needs(KEY_FIELDS.key(), KEY_FORMAT.key()),
        (true, true) => return needs(KEY_FORMAT.key(), KEY_FIELDS.key()),
        (true, false) => {}
    }
    let prefix = options.get_optional(&KEY_PREFIX)?.unwrap_or_default();
    if !prefix.is_empty() && options.get(&VALUE_INCLUDE)? == Include::All {
        let include = options.full_key(VALUE_INCLUDE.key());
        return Err(options.error(KEY_PREFIX.key(), format!("needs `{include}` = 'EXCEPT_KEY'")));
    }
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for name in &names {
        let wrong = |why| options.error(KEY_FIELDS.key(), format!("names `{name}`, which {why}"));
        let column = table.schema.index_of(name).filter(|at| table.schema[*at].metadata.is_none());
        let column = column.ok_or_else(|| wrong("isn't a physical column"))?;
        if columns.contains(&column) {
            return Err(wrong("it has named already"));
        }
        let mut field = table.schema[column].clone();
        field.name = name.strip_prefix(&prefix).ok_or_else(|| wrong("lacks the prefix"))?.into();
        fields.push(field);
        columns.push(column);
    }
    Ok(Some(Part {
        format: env.format(table, &KEY_FORMAT)?,
        schema: fields.into_iter().collect(),
        columns,
    }))
}
