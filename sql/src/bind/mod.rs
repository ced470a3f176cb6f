//! Resolves names and types, and turns queries into steps.

mod expr;
mod literal;
mod query;
mod scope;
mod table;
mod typing;

use std::rc::Rc;

use connector_core::{Batch, Schema, Zone};

pub(crate) use self::scope::Column;
use crate::catalog::{Catalog, Hinted};
use crate::eval::{Expr, Program, Slot, Step};
use crate::functions::Functions;
use crate::script::{Checked, Mistake};
use crate::syntax::MAX_DEPTH;
use crate::syntax::ast::Limit;

/// The most paths from a source to a sink that a script may have.
pub(crate) const MAX_ROUTES: usize = 1000;
/// The most operations that a script may have once its views are spelt out.
const MAX_WORK: usize = 2_000_000;

/// Where a branch's rows come from.
#[derive(PartialEq)]
pub(crate) enum Origin {
    Table(Hinted),
    /// `VALUES`, or the one empty row of a `SELECT` with no `FROM`.
    Rows(Batch),
}

impl Origin {
    pub fn schema(&self) -> &Schema {
        match self {
            Self::Table(hinted) => &hinted.table.read,
            Self::Rows(rows) => rows.schema(),
        }
    }
}

/// One operand of a `UNION ALL`.
#[derive(Clone)]
struct Branch {
    origin: Rc<Origin>,
    steps: Vec<Step>,
    limit: Option<Limit>,
}

/// What a query gives. Every branch defines the slots that the columns read.
#[derive(Clone)]
pub(crate) struct Relation {
    pub columns: Vec<Column>,
    branches: Vec<Branch>,
}

impl Relation {
    fn new(origin: Origin, columns: Vec<Column>) -> Self {
        Self {
            columns,
            branches: vec![Branch { origin: origin.into(), steps: vec![], limit: None }],
        }
    }
}

/// One way from a source to a statement's sink.
pub(crate) struct Flow {
    pub origin: Rc<Origin>,
    pub program: Program,
    pub limit: Option<u64>,
}

/// Binds one query, or one write.
pub(crate) struct Binder<'a> {
    catalog: &'a Catalog<'a>,
    functions: &'a Functions,
    zone: &'a Zone,
    /// The operations of the script so far.
    work: &'a mut usize,
    depth: usize,
    /// The queries of the enclosing `WITH`s, innermost last.
    named: Vec<(String, Relation)>,
    /// What the expressions being bound have defined, and no relation has yet.
    definitions: Vec<Step>,
}

impl<'a> Binder<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        functions: &'a Functions,
        zone: &'a Zone,
        work: &'a mut usize,
    ) -> Self {
        let (named, definitions) = (Vec::new(), Vec::new());
        Self { catalog, functions, zone, work, depth: 0, named, definitions }
    }

    pub fn is_spent(&self) -> bool {
        *self.work > MAX_WORK
    }

    fn spend(&mut self, work: usize, at: usize) -> Checked<()> {
        *self.work += work;
        match self.is_spent() {
            false => Ok(()),
            true => Err(Mistake::new(
                at,
                format!(
                    "with its views spelt out, a script may have at most {MAX_WORK} operations"
                ),
            )),
        }
    }

    fn nested<T>(&mut self, at: usize, bind: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.depth == MAX_DEPTH {
            let too_deep = format!("SQL may nest at most {MAX_DEPTH} deep, counting its views");
            return Err(Mistake::new(at, too_deep));
        }
        self.spend(1, at)?;
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    /// Making a slot is an operation, so their count numbers it apart from all of the script's others.
    fn new_slot(&mut self) -> Slot {
        *self.work += 1;
        Slot::Made(*self.work)
    }

    /// Something that gives the value of `expr` and costs nothing to repeat.
    fn share(&mut self, expr: Expr) -> Expr {
        if expr.constant().is_some() || expr.as_slot().is_some() {
            return expr;
        }
        let shared = Expr::slot(self.new_slot(), expr.data_type.clone());
        self.definitions.extend(shared.as_slot().map(|slot| Step::Define(slot, expr)));
        shared
    }

    /// Adds the waiting definitions, and then `step`, to every branch.
    fn extend(&mut self, relation: &mut Relation, step: Option<Step>, at: usize) -> Checked<()> {
        let limit = relation.branches.iter().find_map(|branch| branch.limit);
        if let (Some(limit), Some(_)) = (limit, &step) {
            return Err(Mistake::unsupported(limit.at, "a LIMIT that WHERE or UNNEST comes after"));
        }
        let steps: Vec<_> = self.definitions.drain(..).chain(step).collect();
        self.spend(steps.len() * relation.branches.len(), at)?;
        relation.branches.iter_mut().for_each(|branch| branch.steps.extend_from_slice(&steps));
        Ok(())
    }

    /// One flow for each branch, which gives `outputs` as the columns of `schema`.
    fn flows(
        &mut self,
        mut relation: Relation,
        outputs: &[Expr],
        schema: &Schema,
        at: usize,
    ) -> Checked<Vec<Flow>> {
        self.extend(&mut relation, None, at)?;
        self.spend(outputs.len() * relation.branches.len(), at)?;
        let flow = |Branch { origin, steps, limit }| Flow {
            program: Program::new(origin.schema(), &steps, outputs.to_vec(), schema.clone()),
            limit: limit.map(|limit: Limit| limit.rows),
            origin,
        };
        Ok(relation.branches.into_iter().map(flow).collect())
    }
}
