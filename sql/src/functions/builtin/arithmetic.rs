use arrow_arith::numeric;

use super::prelude::*;
use super::{broadcast, decimal, time};
use crate::functions::Signature;
use crate::functions::typing::as_decimal;

builtins! {
    "+", "a + b", "The sum of numbers or intervals, or a date or time moved by an interval.",
        |call| match call.arguments.len() {
            1 => signed(call, |_| 1),
            _ => bind(call, Operator::Add),
        };
    "-", "a - b, -a", "The difference, or the negation.",
        |call| match call.arguments.len() {
            1 => signed(call, |_| -1),
            _ => bind(call, Operator::Subtract),
        };
    "*", "a * b", "The product of numbers, or of an interval and an integer.",
        |call| bind(call, Operator::Multiply);
    "/", "a / b", "The quotient. That of two integers drops its fraction.",
        |call| bind(call, Operator::Divide);
    "%", "a % b", "The remainder, with the sign of `a`.", |call| bind(call, Operator::Remainder);
    "MOD", "MOD(a, b)", "The same as `a % b`.", |call| bind(call, Operator::Remainder);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    fn on_integers(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        }
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }

    /// Adds `result`, or says why the operands in `row` have none.
    fn push(self, result: Option<Value<'_>>, row: Row<'_>, out: &mut Output) -> Pushed {
        if result.is_some_and(|result| out.value(result).is_ok()) {
            return Ok(());
        }
        let (a, b, returns) = (row.get(0), row.get(1), out.builder().data_type());
        let divides = matches!(self, Self::Divide | Self::Remainder);
        Err(Failure::new(match divides && decimal::parts(b).0 == 0 {
            true => format!("division of {a} by zero"),
            false => format!("overflow: the result for {a} and {b} doesn't fit {returns}"),
        }))
    }
}

fn is_interval(data_type: &T) -> bool {
    matches!(data_type, T::IntervalYearMonth | T::IntervalDayTime)
}

fn bind(call: &Call<'_>, operator: Operator) -> Binding {
    use Operator::{Add, Divide, Multiply, Subtract};
    let mut signature = call.takes(&[P::Any, P::Any])?;
    let (a, b) = match (signature.wants[0].clone(), signature.wants[1].clone()) {
        (T::Null, T::Null) => (T::Int, T::Int),
        (T::Null, other) | (other, T::Null) => (other.clone(), other),
        pair => pair,
    };
    signature.wants = vec![a.clone(), b.clone()];
    match operator {
        _ if a.is_numeric() && b.is_numeric() => numbers(signature, operator, &a, &b),
        Add | Subtract if is_interval(&a) && a == b => Ok(integers(signature, operator, a)),
        Multiply | Divide if is_interval(&a) && b.is_integer() => {
            Ok(integers(signature, operator, a))
        }
        Multiply if a.is_integer() && is_interval(&b) => Ok(integers(signature, operator, b)),
        Add | Subtract if time::can_shift(&a, &b) => {
            let sign = if operator == Add { 1 } else { -1 };
            Ok(signature
                .rows(a, move |row, out| out.value(time::shift(row.get(0), row.get(1), sign)?)))
        }
        Add if time::can_shift(&b, &a) => {
            Ok(signature.rows(b, |row, out| out.value(time::shift(row.get(1), row.get(0), 1)?)))
        }
        _ if a.is_timestamp() && b.is_timestamp() || a == T::Date && b == T::Date => {
            Err(Failure::new(format!(
                "can't take {a} and {b}; for the time between them, use TIMESTAMPDIFF(unit, from, to)"
            )))
        }
        _ => Err(Failure::new(format!("can't take {a} and {b}"))),
    }
}

fn numbers(mut signature: Signature, operator: Operator, a: &T, b: &T) -> Binding {
    let common = common_type([a, b])?;
    if let (T::Decimal(..), Some(a), Some(b)) = (&common, as_decimal(a), as_decimal(b)) {
        let (precision, scale) = decimal::result_type(operator, a, b);
        return Ok(signature.rows(T::Decimal(precision, scale), move |row, out| {
            let digits = decimal::apply(operator, row.get(0), row.get(1), scale);
            operator.push(digits.map(|digits| Value::Decimal(digits, scale)), row, out)
        }));
    }
    if operator == Operator::Remainder && common.is_integer() {
        return Ok(integers(signature, operator, b.clone()));
    }
    signature.wants = vec![common.clone(); 2];
    if (a, b) == (&T::Float, &T::Double) {
        // Flink ranks the two types alike, and takes the left one.
        return Ok(signature.rows(T::Float, move |row, out| {
            let exact = operator.on_floats(row.double(0), row.double(1));
            let fits = (exact as f32).is_finite() == exact.is_finite();
            out.value(fits.then_some(Value::Float(exact as f32)).ok_or(ValueError::OutOfRange)?)
        }));
    }
    let kernel = match operator {
        Operator::Add => numeric::add,
        Operator::Subtract => numeric::sub,
        Operator::Multiply => numeric::mul,
        Operator::Divide => numeric::div,
        Operator::Remainder => numeric::rem,
    };
    // Arrow fails a whole column of integers for one row; going row by row finds which.
    let by_row = integers(signature.clone(), operator, common.clone());
    Ok(signature.columns(common, move |operands, rows| match kernel(&operands[0], &operands[1]) {
        Ok(values) => broadcast(values, rows),
        Err(_) => by_row.kernel().evaluate(operands, rows),
    }))
}

/// Integers, and intervals as counts of their unit.
fn integers(signature: Signature, operator: Operator, returns: T) -> Bound {
    let count = |value: Value<'_>| match value {
        Value::Int(count) | Value::Millis(count) => count,
        Value::Months(count) => count.into(),
        _ => 0,
    };
    signature.rows(returns.clone(), move |row, out| {
        let result = operator.on_integers(count(row.get(0)), count(row.get(1)));
        let result = result.and_then(|count| match returns {
            T::IntervalDayTime => Some(Value::Millis(count)),
            T::IntervalYearMonth => count.try_into().ok().map(Value::Months),
            _ => Some(Value::Int(count)),
        });
        operator.push(result, row, out)
    })
}

/// Multiplies a number or an interval by 1 or -1, which `factor` picks from the value's own sign.
pub(super) fn signed(call: &Call<'_>, factor: fn(i8) -> i8) -> Binding {
    let takes_interval = call.types().any(is_interval);
    let signature = call.takes(&[if takes_interval { P::Any } else { P::Number }])?;
    let returns = signature.wants[0].clone();
    let by = move |is_negative: bool| factor(if is_negative { -1 } else { 1 });
    Ok(signature.rows(returns, move |row, out| {
        let result = match row.get(0) {
            Value::Int(n) => n.checked_mul(by(n < 0).into()).map(Value::Int),
            Value::Millis(n) => n.checked_mul(by(n < 0).into()).map(Value::Millis),
            Value::Months(n) => n.checked_mul(by(n < 0).into()).map(Value::Months),
            Value::Decimal(n, scale) => Some(Value::Decimal(n * i128::from(by(n < 0)), scale)),
            Value::Float(x) => Some(Value::Float(x * f32::from(by(x.is_sign_negative())))),
            Value::Double(x) => Some(Value::Double(x * f64::from(by(x.is_sign_negative())))),
            other => Some(other),
        };
        out.value(result.ok_or(ValueError::OutOfRange)?)
    }))
}
