//! Typed operations: calls, casts and the lazy forms, folded where their operands are constant.

use connector_core::cast::{Cast, Flavor};
use connector_core::{DataType, column::Value};

use super::{Binder, literal};
use crate::eval::{Expr, Node, evaluate_constant};
use crate::functions::{Argument, Call, common_type};
use crate::script::{Checked, Mistake};
use crate::syntax::ast::Name;

/// A taller expression goes into a slot, so that evaluation never recurses deeper.
const MAX_HEIGHT: usize = 24;
/// A larger constant isn't folded further, or views could double it again and again at `check`.
const MAX_FOLDED_BYTES: usize = 1 << 20;
const MAX_TYPE_DEPTH: usize = 40;

impl Binder<'_> {
    /// Finishes an operation. One that fails on constants stays, as no row may ever reach it.
    fn operation(&mut self, node: Node, data_type: DataType) -> Expr {
        let is_volatile = matches!(&node, Node::Call { function, .. } if !function.deterministic);
        let is_constant = node.children().iter().all(|child| {
            child.constant().is_some_and(|value| value.get_buffer_memory_size() <= MAX_FOLDED_BYTES)
        });
        let expr = Expr::new(node, data_type);
        match (is_constant && !is_volatile).then(|| evaluate_constant(&expr)).flatten() {
            Some(value) => Expr::new(Node::Constant(value), expr.data_type),
            None if expr.height >= MAX_HEIGHT => self.share(expr),
            None => expr,
        }
    }

    /// Calls a function or an operator of the registry.
    pub(super) fn call(&mut self, name: &str, operands: Vec<Expr>, at: usize) -> Checked<Expr> {
        self.call_with_json(name, operands, &[], at)
    }

    /// The same, where `is_json` tells for each operand whether a JSON function made it.
    pub(super) fn call_with_json(
        &mut self,
        name: &str,
        operands: Vec<Expr>,
        is_json: &[bool],
        at: usize,
    ) -> Checked<Expr> {
        let describe = |(place, operand): (usize, &Expr)| {
            let mut argument =
                Argument::new(operand.data_type.clone(), operand.constant().cloned());
            argument.is_json = is_json.get(place) == Some(&true);
            argument
        };
        let known: Vec<_> = operands.iter().enumerate().map(describe).collect();
        let function = self.functions.bind(name, &Call::new(&known, self.zone));
        let function = function.map_err(|failure| Mistake::new(at, failure))?;
        let returns = function.returns.clone();
        self.measure(&returns, 0, at)?;
        let arguments = operands.into_iter().zip(&function.wants);
        let arguments = arguments.map(|(operand, wanted)| self.cast(operand, wanted, at));
        let arguments = arguments.collect::<Checked<_>>()?;
        Ok(self.operation(Node::Call { name: name.into(), function, arguments }, returns))
    }

    /// Counts a type's parts as work, since views can wrap and double it again and again.
    pub(super) fn measure(&mut self, data_type: &DataType, depth: usize, at: usize) -> Checked<()> {
        if depth > MAX_TYPE_DEPTH {
            return Err(Mistake::new(at, format!("values may nest at most {MAX_TYPE_DEPTH} deep")));
        }
        let parts: Vec<&DataType> = match data_type {
            DataType::Array(item) => vec![item],
            DataType::Map(key, value) => vec![key, value],
            DataType::Row(fields) => fields.iter().map(|field| &field.data_type).collect(),
            _ => Vec::new(),
        };
        self.spend(parts.len(), at)?;
        parts.into_iter().try_for_each(|part| self.measure(part, depth + 1, at))
    }

    pub(super) fn field(&mut self, row: Expr, field: &Name) -> Checked<Expr> {
        let name = literal::constant(DataType::STRING, Value::Text(&field.text));
        let name = name.map_err(|why| Mistake::new(field.at, why))?;
        self.call("FIELD", vec![row, name], field.at)
    }

    pub(super) fn cast(&mut self, operand: Expr, to: &DataType, at: usize) -> Checked<Expr> {
        self.convert(operand, to, Flavor::Explicit, false, at)
    }

    pub(super) fn convert(
        &mut self,
        operand: Expr,
        to: &DataType,
        flavor: Flavor,
        or_null: bool,
        at: usize,
    ) -> Checked<Expr> {
        let cast = Cast::new(&operand.data_type, to, self.zone, flavor);
        let cast = cast.map_err(|error| Mistake::new(at, error))?;
        Ok(match cast.is_noop() {
            true => Expr { data_type: to.clone(), ..operand },
            false => self.operation(Node::Cast { cast, or_null, operand }, to.clone()),
        })
    }

    /// `value`, which `clause` needs to be a BOOLEAN.
    pub(super) fn boolean(&mut self, value: Expr, clause: &str, at: usize) -> Checked<Expr> {
        match &value.data_type {
            DataType::Boolean | DataType::Null => self.cast(value, &DataType::Boolean, at),
            other => Err(Mistake::new(at, format!("{clause} needs a BOOLEAN, not {other}"))),
        }
    }

    /// Casts `values` to the type that they share.
    pub(super) fn unify(&mut self, values: Vec<Expr>, at: usize) -> Checked<(Vec<Expr>, DataType)> {
        let common = common_type(values.iter().map(|value| &value.data_type));
        let common = common.map_err(|failure| Mistake::new(at, failure))?;
        let values = values.into_iter().map(|value| self.cast(value, &common, at));
        Ok((values.collect::<Checked<_>>()?, common))
    }

    /// `name` is `AND` or `OR`.
    pub(super) fn logic(&mut self, name: &str, operands: Vec<Expr>, at: usize) -> Checked<Expr> {
        let operands = operands.into_iter().map(|operand| self.boolean(operand, name, at));
        let operands = operands.collect::<Checked<_>>()?;
        Ok(self.operation(Node::Logic { decisive: name == "OR", operands }, DataType::Boolean))
    }

    /// `results` has one for each condition, and one more for the other rows.
    pub(super) fn case(
        &mut self,
        conditions: Vec<Expr>,
        results: Vec<Expr>,
        at: usize,
    ) -> Checked<Expr> {
        let (results, data_type) = self.unify(results, at)?;
        let mut conditions = conditions.into_iter();
        let parts =
            results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result]));
        Ok(self.operation(Node::Case(parts.collect()), data_type))
    }

    pub(super) fn coalesce(&mut self, choices: Vec<Expr>, at: usize) -> Checked<Expr> {
        let (choices, data_type) = self.unify(choices, at)?;
        Ok(self.operation(Node::Coalesce(choices), data_type))
    }
}
