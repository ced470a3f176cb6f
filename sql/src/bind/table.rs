//! Reading and writing tables: computed columns, watermarks, and fitting a query to a sink.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use connector_core::cast::Flavor;
use connector_core::column::{ColumnView, Value};
use connector_core::options::suggestion;
use connector_core::{EventTime, Field, Schema};

use super::scope::{Column, Scope};
use super::{Binder, Flow, Origin, Relation};
use crate::catalog::{Hinted, Table, unique};
use crate::eval::{Expr, Program, Slot};
use crate::script::{Checked, Mistake};
use crate::syntax::ast::{self, ColumnKind, ExprKind, Name, OptionMap};

impl Binder<'_> {
    /// All of a table's columns, the computed ones too.
    pub fn scan(&mut self, hinted: Hinted, at: usize) -> Checked<Relation> {
        let table = hinted.table.clone();
        self.spend(table.read.len() + hinted.options.len(), at)?;
        let stored = table.read.iter().enumerate().map(|(place, field)| {
            Column::new(&field.name, at, Expr::slot(Slot::Input(place), field.data_type.clone()))
        });
        let stored: Vec<_> = stored.collect();
        let (scope, mut stored, mut columns) = (Scope::new(&stored), stored.iter(), Vec::new());
        for ast::Column { name, kind } in &table.definition.columns {
            match kind {
                ColumnKind::Stored { .. } => columns.extend(stored.next().cloned()),
                ColumnKind::Computed(expr) => {
                    columns.push(self.column(name.clone(), expr, &scope)?)
                }
            }
        }
        if let Some((time, _)) = &table.definition.watermark {
            columns.iter_mut().for_each(|it| it.is_event_time = it.name.text == time.text);
        }
        let mut relation = Relation::new(Origin::Table(hinted), columns);
        self.extend(&mut relation, None, at)?;
        Ok(relation)
    }

    /// Checks a table's computed columns, and gives what its `WATERMARK` says.
    pub fn event_time(&mut self, table: &Rc<Table>) -> Checked<Option<EventTime>> {
        let relation = self.scan(Hinted::new(table, &OptionMap::new()), table.name.at)?;
        let Some((name, strategy)) = &table.definition.watermark else { return Ok(None) };
        let scope = Scope::new(&relation.columns);
        let time = scope.resolve(std::slice::from_ref(name))?.0.value.clone();
        let (data_type, delay) = (time.data_type.clone(), self.delay(name, strategy, &scope)?);
        let event_time = if table.read.index_of(&name.text).is_some() {
            EventTime::column(&table.read, &name.text, delay)
        } else {
            let schema = [Field::new(&name.text, data_type.clone())].into_iter().collect();
            let program =
                Program::new(&table.read, &relation.branches[0].steps, vec![time], schema);
            let inputs = program.reads.clone();
            EventTime::computed(&name.text, data_type, delay, inputs, move |batch| {
                program.first_or_null(batch)
            })
        };
        event_time.map(Some).map_err(|error| Mistake::new(name.at, error))
    }

    /// How far a watermark of the form `time - INTERVAL ...` stays behind.
    fn delay(&mut self, time: &Name, strategy: &ast::Expr, scope: &Scope) -> Checked<Duration> {
        let refusal = || {
            let time = &time.text;
            let forms = format!("`{time}`, or `{time} - INTERVAL '...'` of days or less");
            Mistake::new(strategy.at, format!("only this WATERMARK is supported: {forms}"))
        };
        let (first, links) = match &strategy.kind {
            ExprKind::Chain(first, links) => (&**first, &links[..]),
            _ => (strategy, &[][..]),
        };
        if !matches!(&first.kind, ExprKind::Path(path) if path.len() == 1 && path[0].text == time.text)
        {
            return Err(refusal());
        }
        let mut delay = Duration::ZERO;
        for link in links {
            let ("-", [operand]) = (link.operator, &link.operands[..]) else {
                return Err(refusal());
            };
            let interval = self.expr(operand, scope)?;
            let view =
                interval.constant().and_then(|it| ColumnView::new(it, &interval.data_type).ok());
            let Some(Value::Millis(millis @ 0..)) = view.as_ref().map(|view| view.get(0)) else {
                return Err(refusal());
            };
            delay = delay.saturating_add(Duration::from_millis(millis as u64));
        }
        Ok(delay)
    }

    /// The flows that give a relation's columns as they are, and their schema.
    pub fn as_it_is(&mut self, relation: Relation, at: usize) -> Checked<(Schema, Vec<Flow>)> {
        let field = |column: &Column| Field::new(&column.name.text, column.value.data_type.clone());
        let schema = relation.columns.iter().map(field).collect();
        let outputs: Vec<_> = relation.columns.iter().map(|column| column.value.clone()).collect();
        let flows = self.flows(relation, &outputs, &schema, at)?;
        Ok((schema, flows))
    }

    /// The flows that write `relation` to `table`, into `columns` if there are any.
    pub fn write(
        &mut self,
        relation: Relation,
        table: &Table,
        partition: &[(Name, ast::Expr)],
        columns: &[Name],
        at: usize,
    ) -> Checked<Vec<Flow>> {
        let (name, schema) = (&table.name.text, &table.written);
        let names_written: HashSet<_> = schema.iter().map(|field| &field.name).collect();
        let mut given = HashMap::new();
        for (key, value) in partition {
            if !table.definition.partition_keys.iter().any(|known| known.text == key.text) {
                return Err(Mistake::new(
                    key.at,
                    format!("`{name}` isn't partitioned by `{}`", key.text),
                ));
            }
            given.insert(
                &key.text,
                (self.expr(value, &Scope::new(&[]))?, Flavor::Explicit, value.at),
            );
        }

        unique(partition.iter().map(|(key, _)| key).chain(columns))?;
        let writable = || schema.iter().map(|field| &field.name);
        if let Some(unknown) = columns.iter().find(|it| !names_written.contains(&it.text)) {
            let (column, hint) = (&unknown.text, suggestion(&unknown.text, writable()));
            return Err(Mistake::new(
                unknown.at,
                format!("`{name}` has no column `{column}` to write{hint}"),
            ));
        }
        let targets: Vec<_> = match columns.is_empty() {
            true => writable().filter(|column| !given.contains_key(column)).collect(),
            false => columns.iter().map(|column| &column.text).collect(),
        };
        if targets.len() != relation.columns.len() {
            let (found, wanted) = (relation.columns.len(), targets.len());
            let noun = if found == 1 { "column" } else { "columns" };
            let counts = format!("the query gives {found} {noun}, but `{name}` takes {wanted}");
            let names: Vec<_> = targets.iter().map(|name| name.as_str()).collect();
            return Err(Mistake::new(at, format!("{counts}: {}", names.join(", "))));
        }
        for (target, column) in targets.into_iter().zip(&relation.columns) {
            given.insert(target, (column.value.clone(), Flavor::Assignment, column.name.at));
        }

        let mut outputs = Vec::new();
        for field in schema.iter() {
            let output = match given.remove(&field.name) {
                Some((value, flavor, at)) => {
                    self.convert(value, &field.data_type, flavor, false, at)
                }
                None if field.nullable => Ok(Expr::null(field.data_type.clone())),
                None => Err(Mistake::new(at, "it's NOT NULL, so the INSERT must list it")),
            };
            outputs.push(output.map_err(|Mistake { at, message }| {
                Mistake::new(at, format!("column `{}` of `{name}`: {message}", field.name))
            })?);
        }
        self.flows(relation, &outputs, schema, at)
    }
}
