//! The columns that an expression can name.

use std::collections::HashMap;

use connector_core::DataType;
use connector_core::options::suggestion;

use crate::eval::Expr;
use crate::script::{Checked, Mistake};
use crate::syntax::ast::Name;

#[derive(Clone)]
pub(crate) struct Column {
    pub name: Name,
    /// The name or alias of its table.
    pub(super) table: Option<String>,
    /// A slot or a constant.
    pub value: Expr,
    /// Whether it's the column of a `WATERMARK`.
    pub(super) is_event_time: bool,
    /// Whether it's the text that a JSON function made.
    pub(super) is_json: bool,
}

impl Column {
    pub(super) fn new(text: impl Into<String>, at: usize, value: Expr) -> Self {
        let name = Name { text: text.into(), at };
        Self { name, table: None, value, is_event_time: false, is_json: false }
    }
}

pub(super) struct Scope<'a> {
    columns: &'a [Column],
    by_name: HashMap<&'a str, Vec<&'a Column>>,
}

impl<'a> Scope<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        columns
            .iter()
            .for_each(|column| by_name.entry(&*column.name.text).or_default().push(column));
        Self { columns, by_name }
    }

    /// The columns of the table that `qualifier` names, or all if it's empty.
    pub fn columns_of(&self, qualifier: &[Name]) -> Vec<Column> {
        let is_named = |column: &&Column| match without_database(qualifier) {
            [] => true,
            [table] => column.table.as_ref() == Some(&table.text),
            _ => false,
        };
        self.columns.iter().filter(is_named).cloned().collect()
    }

    /// The column that `path` starts with, and the fields that follow it.
    pub fn resolve<'p>(&self, path: &'p [Name]) -> Checked<(&'a Column, &'p [Name])> {
        if let [table, name, fields @ ..] = without_database(path)
            && let Some(column) = self.find(Some(table), name)?
        {
            return Ok((column, fields));
        }
        if let Some(column) = self.find(None, &path[0])? {
            return Ok((column, &path[1..]));
        }
        let (kind, name) = match without_database(path) {
            [table, name, ..] if !self.columns_of(std::slice::from_ref(table)).is_empty() => {
                ("column", name)
            }
            [_, _, ..] => ("table or column", &path[0]),
            _ => ("column", &path[0]),
        };
        let hint = suggestion(&name.text, self.columns.iter().map(|column| &column.name.text));
        Err(Mistake::new(name.at, format!("there is no {kind} `{}`{hint}", name.text)))
    }

    /// As in Flink, a field that only one ROW column has needs no column before it.
    pub fn through_row(&self, path: &[Name]) -> Option<Vec<Name>> {
        let Name { text, at } = &path[0];
        let mut rows = self.columns.iter().filter(|column| {
            matches!(&column.value.data_type, DataType::Row(fields) if fields.iter().any(|it| it.name == *text))
        });
        let row = Name { text: rows.next()?.name.text.clone(), at: *at };
        let is_clear = rows.next().is_none()
            && !self.by_name.contains_key(&**text)
            && self.by_name[&*row.text].len() == 1;
        is_clear.then(|| [&[row], path].concat())
    }

    fn find(&self, table: Option<&Name>, name: &Name) -> Checked<Option<&'a Column>> {
        let mut found =
            self.by_name.get(&*name.text).into_iter().flatten().filter(|column| {
                table.is_none_or(|table| column.table.as_ref() == Some(&table.text))
            });
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => {
                Err(Mistake::new(name.at, format!("several columns are called `{}`", name.text)))
            }
            (found, _) => Ok(found.copied()),
        }
    }
}

fn without_database(mut path: &[Name]) -> &[Name] {
    for default in ["default_catalog", "default_database"] {
        if path.len() > 1 && path[0].text == default {
            path = &path[1..];
        }
    }
    path
}
