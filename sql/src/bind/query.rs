//! Queries.

use std::mem;

use connector_core::arrow::array::Array;
use connector_core::arrow::select::concat::concat;
use connector_core::{Batch, DataType, Field, Schema};
use runtime::Transform;

use super::scope::{Column, Scope};
use super::{Binder, MAX_ROUTES, Origin, Relation};
use crate::catalog::{Hinted, Object, unique};
use crate::eval::{Expr, Program, Slot, Step, Unnest};
use crate::script::{Checked, Mistake};
use crate::syntax::ast::{self, ExprKind, Name, Query, Select, SelectItem, TableUse, Term, View};

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Checked<Relation> {
        self.nested(query.at, |binder| {
            let outer = binder.named.len();
            for (name, view) in &query.with {
                let relation = binder.view(view)?;
                binder.named.push((name.text.clone(), relation));
            }
            let (mut terms, mut branches) = (Vec::new(), 0);
            for (at, term) in &query.terms {
                let relation = binder.term(term, *at)?;
                branches += relation.branches.len();
                if branches > MAX_ROUTES {
                    let most =
                        format!("a query may unite at most {MAX_ROUTES} others, counting views");
                    return Err(Mistake::new(*at, most));
                }
                terms.push((*at, relation));
            }
            binder.named.truncate(outer);
            limited(binder.union(terms)?, query.limit)
        })
    }

    pub fn view(&mut self, view: &View) -> Checked<Relation> {
        let mut relation = self.query(&view.query)?;
        rename(&mut relation.columns, &view.columns)?;
        Ok(relation)
    }

    fn term(&mut self, term: &Term, at: usize) -> Checked<Relation> {
        match term {
            Term::Select(select) => self.select(select, at),
            Term::Values(rows) => self.values(rows, at),
            Term::Nested(query) => self.query(query),
            Term::Table(table) => {
                let mut relation = self.named_relation(table)?;
                relation.columns.iter_mut().for_each(|it| it.table = Some(table.name.text.clone()));
                Ok(relation)
            }
        }
    }

    fn named_relation(&mut self, TableUse { name, hints }: &TableUse) -> Checked<Relation> {
        let named = self.named.iter().rev().find(|(known, _)| *known == name.text);
        let relation = match named.map(|(_, relation)| relation.clone()) {
            Some(relation) => relation,
            None => match self.catalog.find(name)? {
                Object::Table(table) => return self.scan(Hinted::new(table, hints), name.at),
                Object::View(view) => {
                    let outer = mem::take(&mut self.named);
                    let relation = self.view(view)?;
                    self.named = outer;
                    relation
                }
            },
        };
        if !hints.is_empty() {
            let view = format!("`{}` isn't a table, so it can't take an OPTIONS hint", name.text);
            return Err(Mistake::new(name.at, view));
        }
        let steps: usize = relation.branches.iter().map(|branch| branch.steps.len() + 1).sum();
        self.spend(steps + relation.columns.len(), name.at)?;
        Ok(relation)
    }

    fn union(&mut self, mut terms: Vec<(usize, Relation)>) -> Checked<Relation> {
        if terms.len() == 1 {
            return Ok(terms.remove(0).1);
        }
        let mut columns = terms[0].1.columns.clone();
        for (at, term) in &terms {
            same_width(columns.len(), term.columns.len(), "the first query of UNION ALL", *at)?;
            for (united, column) in columns.iter_mut().zip(&term.columns) {
                let types = [&united.value.data_type, &column.value.data_type];
                let common = crate::functions::common_type(types);
                united.value.data_type = common.map_err(|why| Mistake::new(column.name.at, why))?;
                united.is_event_time &= column.is_event_time;
                united.is_json = false;
            }
        }
        let slots: Vec<_> = columns.iter().map(|_| self.new_slot()).collect();
        for (column, slot) in columns.iter_mut().zip(&slots) {
            column.value = Expr::slot(*slot, column.value.data_type.clone());
        }
        let mut branches = Vec::new();
        for (at, mut term) in terms {
            for ((own, united), slot) in term.columns.iter().zip(&columns).zip(&slots) {
                let value = self.cast(own.value.clone(), &united.value.data_type, at)?;
                self.definitions.push(Step::Define(*slot, value));
            }
            self.extend(&mut term, None, at)?;
            branches.append(&mut term.branches);
        }
        Ok(Relation { columns, branches })
    }

    fn select(&mut self, select: &Select, at: usize) -> Checked<Relation> {
        let relation = match &select.from {
            None => Relation::new(Origin::Rows(one_empty_row(at)?), Vec::new()),
            Some((term, alias)) => {
                let mut relation = self.term(term, at)?;
                if alias.is_some() || !matches!(term, Term::Table(_)) {
                    apply_alias(&mut relation.columns, alias.as_ref())?;
                }
                relation
            }
        };
        self.select_from(relation, select, at)
    }

    fn select_from(
        &mut self,
        mut relation: Relation,
        select: &Select,
        at: usize,
    ) -> Checked<Relation> {
        for unnest in &select.unnests {
            self.unnest(&mut relation, unnest)?;
            self.filter(&mut relation, unnest.condition.as_ref(), "ON")?;
        }
        self.filter(&mut relation, select.filter.as_ref(), "WHERE")?;
        let input = mem::take(&mut relation.columns);
        let scope = Scope::new(&input);
        for item in &select.items {
            match item {
                SelectItem::All { at, qualifier } => {
                    relation.columns.extend(self.wildcard(qualifier, &scope, *at)?);
                }
                SelectItem::One(expr, alias) => {
                    let text = match (alias, &expr.kind) {
                        (Some(alias), _) => alias.text.clone(),
                        (None, ExprKind::Path(path)) => path[path.len() - 1].text.clone(),
                        _ => format!("EXPR${}", relation.columns.len()),
                    };
                    relation.columns.push(self.column(Name { text, at: expr.at }, expr, &scope)?);
                }
            }
        }
        self.extend(&mut relation, None, at)?;
        Ok(relation)
    }

    fn filter(
        &mut self,
        relation: &mut Relation,
        condition: Option<&ast::Expr>,
        clause: &str,
    ) -> Checked<()> {
        let Some(condition) = condition else { return Ok(()) };
        let holds = self.expr(condition, &Scope::new(&relation.columns))?;
        let holds = self.boolean(holds, clause, condition.at)?;
        self.extend(relation, Some(Step::Filter(holds)), condition.at)
    }

    /// The columns of `*`, `table.*` or `row.*`.
    fn wildcard(&mut self, qualifier: &[Name], scope: &Scope, at: usize) -> Checked<Vec<Column>> {
        let mut columns = scope.columns_of(qualifier);
        if columns.is_empty() {
            if qualifier.is_empty() {
                return Err(Mistake::new(at, "`*` needs a FROM"));
            }
            let row = self.path(qualifier, scope)?;
            let not_row =
                Mistake::new(at, format!("`.*` needs a table or a ROW, not {}", row.data_type));
            columns = self.fields(row, at)?.ok_or(not_row)?;
        }
        self.spend(columns.len(), at)?;
        for column in &mut columns {
            column.name.at = at;
            self.measure(&column.value.data_type, 0, at)?;
        }
        Ok(columns)
    }

    /// A column for each field, if `row` is a ROW.
    fn fields(&mut self, row: Expr, at: usize) -> Checked<Option<Vec<Column>>> {
        let row = self.share(row);
        let DataType::Row(fields) = &row.data_type else { return Ok(None) };
        let column = |field: &Field| {
            let value = self.field(row.clone(), &Name { text: field.name.clone(), at })?;
            Ok(Column::new(&field.name, at, self.share(value)))
        };
        fields.iter().map(column).collect::<Checked<_>>().map(Some)
    }

    fn unnest(&mut self, relation: &mut Relation, unnest: &ast::Unnest) -> Checked<()> {
        let (at, alias) = (unnest.collection.at, unnest.alias.as_ref());
        self.spend(relation.columns.len(), at)?;
        let collection = self.expr(&unnest.collection, &Scope::new(&relation.columns))?;
        let item_type = collection.data_type.item().ok_or_else(|| {
            Mistake::new(
                at,
                format!("UNNEST needs an ARRAY or a MAP, not {}", collection.data_type),
            )
        })?;
        let is_map = matches!(collection.data_type, DataType::Map(..));
        let step = Unnest { item: self.new_slot(), ordinal: self.new_slot(), outer: unnest.outer };
        self.extend(relation, Some(Step::Unnest(collection, step)), at)?;

        let item = Expr::slot(step.item, item_type);
        let name = alias.map_or("EXPR$0", |alias| &alias.name.text);
        let fields = self.fields(item.clone(), at)?;
        let mut columns = fields.unwrap_or_else(|| vec![Column::new(name, at, item)]);
        if is_map {
            columns.iter_mut().for_each(|column| column.name.text.make_ascii_uppercase());
        }
        if unnest.ordinality {
            columns.push(Column::new("ORDINALITY", at, Expr::slot(step.ordinal, DataType::Int)));
        }
        apply_alias(&mut columns, alias)?;
        relation.columns.append(&mut columns);
        Ok(())
    }

    /// Computes the rows now, so that a mistake in one is found by `check`.
    fn values(&mut self, rows: &[Vec<ast::Expr>], at: usize) -> Checked<Relation> {
        let (scope, mut cells) = (Scope::new(&[]), vec![Vec::new(); rows[0].len()]);
        for row in rows {
            same_width(cells.len(), row.len(), "the first row of VALUES", row[0].at)?;
            for (column, cell) in cells.iter_mut().zip(row) {
                let value = self.expr(cell, &scope)?;
                column.push(self.compute_now(value, cell.at)?);
            }
        }
        let (mut fields, mut arrays, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (values, first)) in cells.into_iter().zip(&rows[0]).enumerate() {
            let (values, data_type) = self.unify(values, first.at)?;
            let values = values.into_iter().map(|value| self.compute_now(value, first.at));
            let values = values.collect::<Checked<Vec<_>>>()?;
            let values: Vec<&dyn Array> =
                values.iter().filter_map(Expr::constant).map(|it| &**it).collect();
            arrays.push(concat(&values).map_err(|error| Mistake::new(at, error))?);
            let name = format!("EXPR${place}");
            fields.push(Field::new(&name, data_type.clone()));
            columns.push(Column::new(name, first.at, Expr::slot(Slot::Input(place), data_type)));
        }
        let batch = Batch::new(&fields.into_iter().collect(), arrays, rows.len());
        Ok(Relation::new(Origin::Rows(batch.map_err(|error| Mistake::new(at, error))?), columns))
    }

    /// The constant that an expression over no columns gives.
    fn compute_now(&mut self, value: Expr, at: usize) -> Checked<Expr> {
        let steps = mem::take(&mut self.definitions);
        if value.constant().is_some() {
            return Ok(value);
        }
        let (input, data_type) = (one_empty_row(at)?, value.data_type.clone());
        let schema = [Field::new("VALUES", data_type.clone())].into_iter().collect();
        let computed =
            Program::new(input.schema(), &steps, vec![value], schema).apply(&input, None);
        let computed = computed.map_err(|error| Mistake::new(at, error))?;
        match computed.bad.first() {
            Some(bad) => Err(Mistake::new(at, bad.reason.trim_start_matches("column `VALUES`: "))),
            None => Ok(Expr::new(
                crate::eval::Node::Constant(computed.batch.columns()[0].clone()),
                data_type,
            )),
        }
    }
}

fn one_empty_row(at: usize) -> Checked<Batch> {
    Batch::new(&Schema::from_iter([]), Vec::new(), 1).map_err(|error| Mistake::new(at, error))
}

fn limited(mut relation: Relation, limit: Option<ast::Limit>) -> Checked<Relation> {
    match (limit, &mut relation.branches[..]) {
        (None, _) => {}
        (Some(limit), [only]) => {
            only.limit = only.limit.filter(|inner| inner.rows < limit.rows).or(Some(limit));
        }
        (Some(limit), _) => {
            let advice = "limit each of its queries, in parentheses";
            return Err(Mistake::new(
                limit.at,
                format!("LIMIT over UNION ALL isn't supported; {advice}"),
            ));
        }
    }
    Ok(relation)
}

fn same_width(expected: usize, found: usize, model: &str, at: usize) -> Checked<()> {
    match expected == found {
        true => Ok(()),
        false => {
            Err(Mistake::new(at, format!("this has {found} columns, but {model} has {expected}")))
        }
    }
}

/// Gives `columns` these names, if there are any.
fn rename(columns: &mut [Column], names: &[Name]) -> Checked<()> {
    if let Some(first) = names.first() {
        same_width(columns.len(), names.len(), "what it names", first.at)?;
        unique(names)?;
        columns.iter_mut().zip(names).for_each(|(column, name)| column.name = name.clone());
    }
    Ok(())
}

fn apply_alias(columns: &mut [Column], alias: Option<&ast::Alias>) -> Checked<()> {
    columns.iter_mut().for_each(|column| column.table = alias.map(|alias| alias.name.text.clone()));
    rename(columns, alias.map_or(&[], |alias| &alias.columns))
}
