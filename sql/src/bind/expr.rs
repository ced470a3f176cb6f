//! Expressions.

use connector_core::DataType;
use connector_core::cast::Flavor;

use super::scope::{Column, Scope};
use super::{Binder, literal};
use crate::eval::{Expr, Node};
use crate::script::{Checked, Mistake};
use crate::syntax::ast::{self, ExprKind, Link, Name};

/// The functions that need no parentheses.
const BARE_FUNCTIONS: [&str; 6] =
    ["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "PI"];

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr, scope: &Scope) -> Checked<Expr> {
        let at = expr.at;
        self.nested(at, |binder| match &expr.kind {
            ExprKind::Literal(literal) => {
                literal::bind(literal, binder.zone).map_err(|why| Mistake::new(at, why))
            }
            ExprKind::Path(path) => binder.path(path, scope),
            ExprKind::Call(name, arguments) => binder.function(name, arguments, scope, at),
            ExprKind::Cast { operand, to, or_null } => {
                let operand = binder.expr(operand, scope)?;
                binder.convert(operand, to, Flavor::Explicit, *or_null, at)
            }
            ExprKind::Case { operand, branches, otherwise } => {
                binder.case_of(operand.as_deref(), branches, otherwise.as_deref(), scope, at)
            }
            ExprKind::Chain(first, links) => binder.chain(first, links, scope),
        })
    }

    fn exprs(&mut self, exprs: &[ast::Expr], scope: &Scope) -> Checked<Vec<Expr>> {
        let mut bound = Vec::with_capacity(exprs.len());
        for expr in exprs {
            bound.push(self.expr(expr, scope)?);
        }
        Ok(bound)
    }

    /// An expression as a column of a query's or a table's own.
    pub(super) fn column(
        &mut self,
        name: Name,
        expr: &ast::Expr,
        scope: &Scope,
    ) -> Checked<Column> {
        let value = self.expr(expr, scope)?;
        let mut column = Column::new(name.text, name.at, self.share(value));
        column.is_event_time = whole_column(expr, scope).is_some_and(|it| it.is_event_time);
        column.is_json = is_json(expr, scope);
        Ok(column)
    }

    pub(super) fn path(&mut self, path: &[Name], scope: &Scope) -> Checked<Expr> {
        let (at, upper) = (path[0].at, path[0].text.to_uppercase());
        let (column, fields) = match scope.resolve(path) {
            Err(_) if path.len() == 1 && BARE_FUNCTIONS.contains(&&*upper) => {
                return self.call(&upper, Vec::new(), at);
            }
            Err(unknown) => return self.path(&scope.through_row(path).ok_or(unknown)?, scope),
            Ok(resolved) => resolved,
        };
        self.measure(&column.value.data_type, 0, at)?;
        fields.iter().try_fold(column.value.clone(), |row, field| self.field(row, field))
    }

    fn function(
        &mut self,
        name: &str,
        arguments: &[ast::Expr],
        scope: &Scope,
        at: usize,
    ) -> Checked<Expr> {
        let mut operands = self.exprs(arguments, scope)?;
        let takes = |what: &str| Err(Mistake::new(at, format!("{name} takes {what}")));
        match (name, arguments) {
            ("IF", [condition, _, _]) => {
                let condition = self.boolean(operands.remove(0), name, condition.at)?;
                self.case(vec![condition], operands, at)
            }
            ("IF", _) => takes("a condition and two values"),
            ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => self.coalesce(operands, at),
            ("COALESCE", _) => takes("at least one value"),
            ("IFNULL", _) => takes("two values"),
            ("CURRENT_WATERMARK", [time])
                if whole_column(time, scope).is_some_and(|it| it.is_event_time) =>
            {
                Ok(Expr::new(Node::Watermark, operands.remove(0).data_type))
            }
            ("CURRENT_WATERMARK", _) => takes("the column that a WATERMARK is declared for"),
            _ => {
                let is_json: Vec<_> = arguments.iter().map(|it| is_json(it, scope)).collect();
                self.call_with_json(name, operands, &is_json, at)
            }
        }
    }

    fn case_of(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::Branch],
        otherwise: Option<&ast::Expr>,
        scope: &Scope,
        at: usize,
    ) -> Checked<Expr> {
        let operand = operand.map(|operand| self.expr(operand, scope)).transpose()?;
        let operand = operand.map(|operand| self.share(operand));
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (tests, result) in branches {
            let (at, mut tests) = (tests[0].at, self.exprs(tests, scope)?);
            conditions.push(match &operand {
                None => self.boolean(tests.remove(0), "WHEN", at)?,
                Some(operand) => {
                    let operator = if tests.len() == 1 { "=" } else { "IN" };
                    tests.insert(0, operand.clone());
                    self.call(operator, tests, at)?
                }
            });
            results.push(self.expr(result, scope)?);
        }
        results.push(match otherwise {
            Some(otherwise) => self.expr(otherwise, scope)?,
            None => Expr::null(DataType::Null),
        });
        self.case(conditions, results, at)
    }

    fn chain(&mut self, first: &ast::Expr, links: &[Link], scope: &Scope) -> Checked<Expr> {
        let mut value = self.expr(first, scope)?;
        let is_one_operation =
            |a: &Link, b: &Link| a.operator == b.operator && matches!(a.operator, "AND" | "OR");
        for run in links.chunk_by(is_one_operation) {
            let mut operands = vec![value];
            for link in run {
                operands.extend(self.exprs(&link.operands, scope)?);
            }
            value = self.operator(&run[0], operands)?;
        }
        Ok(value)
    }

    fn operator(&mut self, link: &Link, operands: Vec<Expr>) -> Checked<Expr> {
        let Link { at, operator, negated, .. } = *link;
        let value = match operator {
            "AND" | "OR" => self.logic(operator, operands, at)?,
            "BETWEEN" | "BETWEEN SYMMETRIC" => {
                let shared: Vec<_> = operands.into_iter().map(|it| self.share(it)).collect();
                let mut ranges = vec![self.between(&shared[0], &shared[1], &shared[2], at)?];
                if operator == "BETWEEN" {
                    ranges.remove(0)
                } else {
                    ranges.push(self.between(&shared[0], &shared[2], &shared[1], at)?);
                    self.logic("OR", ranges, at)?
                }
            }
            _ => self.call(operator, operands, at)?,
        };
        if negated { self.call("NOT", vec![value], at) } else { Ok(value) }
    }

    fn between(&mut self, value: &Expr, low: &Expr, high: &Expr, at: usize) -> Checked<Expr> {
        let above = self.call(">=", vec![value.clone(), low.clone()], at)?;
        let below = self.call("<=", vec![value.clone(), high.clone()], at)?;
        self.logic("AND", vec![above, below], at)
    }
}

/// The column that `expr` names, if that is all it does.
fn whole_column<'a>(expr: &ast::Expr, scope: &Scope<'a>) -> Option<&'a Column> {
    let ExprKind::Path(path) = &expr.kind else { return None };
    scope.resolve(path).ok().filter(|(_, fields)| fields.is_empty()).map(|(column, _)| column)
}

/// As in Flink, which spells views out first, a view's column counts as the call behind it.
fn is_json(expr: &ast::Expr, scope: &Scope) -> bool {
    match &expr.kind {
        ExprKind::Call(name, _) => matches!(name.as_str(), "JSON" | "JSON_ARRAY" | "JSON_OBJECT"),
        _ => whole_column(expr, scope).is_some_and(|column| column.is_json),
    }
}
