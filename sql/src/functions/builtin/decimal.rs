//! Exact arithmetic, with Flink's result types.

use std::cmp::Ordering;
use std::sync::LazyLock;

use connector_core::arrow::buffer::i256;

use super::arithmetic::Operator;
use super::prelude::*;

/// The precision and scale of `a operator b`.
pub(super) fn result_type(operator: Operator, (p, s): (u8, u8), (q, t): (u8, u8)) -> (u8, u8) {
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => ((p - s).max(q - t) + 1, s.max(t)),
        Operator::Multiply => (p - s + q - t + 1, s + t),
        Operator::Divide => (p - s + t, (s + q + 1).max(6)),
        Operator::Remainder => ((p - s).min(q - t), s.max(t)),
    };
    match whole + scale {
        precision @ ..=38 => (precision, scale),
        // The fraction gives way to the whole part, but keeps six digits.
        _ => (38, 38u8.saturating_sub(whole).max(scale.min(6))),
    }
}

/// The digits and scale of an integer or a decimal.
pub(super) fn parts(value: Value<'_>) -> (i128, u8) {
    match value {
        Value::Decimal(digits, scale) => (digits, scale),
        Value::Int(number) => (number.into(), 0),
        _ => (0, 0),
    }
}

/// `digits` times ten to the `exponent`.
fn shifted(digits: i128, exponent: u8) -> Option<i256> {
    static POWERS: LazyLock<Vec<i256>> = LazyLock::new(|| {
        std::iter::successors(Some(i256::ONE), |power| power.checked_mul(10.into())).collect()
    });
    match exponent {
        0 => Some(i256::from_i128(digits)),
        _ => i256::from_i128(digits).checked_mul(*POWERS.get(usize::from(exponent))?),
    }
}

pub(super) fn compare(a: Value<'_>, b: Value<'_>) -> Ordering {
    let ((a, s), (b, t)) = (parts(a), parts(b));
    shifted(a, t.saturating_sub(s)).cmp(&shifted(b, s.saturating_sub(t)))
}

/// The digits of `a operator b` at `scale`, or `None` if it overflows or divides by zero.
pub(super) fn apply(operator: Operator, a: Value<'_>, b: Value<'_>, scale: u8) -> Option<i128> {
    let ((a, s), (b, t)) = (parts(a), parts(b));
    let common = s.max(t);
    let aligned = || shifted(a, common - s).zip(shifted(b, common - t));
    let (exact, exact_scale) = match operator {
        Operator::Add => (aligned().and_then(|(a, b)| a.checked_add(b))?, common),
        Operator::Subtract => (aligned().and_then(|(a, b)| a.checked_sub(b))?, common),
        Operator::Remainder => (aligned().and_then(|(a, b)| a.checked_rem(b))?, common),
        Operator::Multiply => (i256::from_i128(a).checked_mul(i256::from_i128(b))?, s + t),
        Operator::Divide => {
            let dividend = shifted(a, (scale + t).saturating_sub(s))?;
            return divide_rounded(dividend, shifted(b, s.saturating_sub(scale + t))?);
        }
    };
    match exact_scale - scale {
        0 => exact.to_i128(),
        excess => divide_rounded(exact, shifted(1, excess)?),
    }
}

/// Rounds half away from zero.
fn divide_rounded(dividend: i256, divisor: i256) -> Option<i128> {
    let quotient = dividend.checked_div(divisor)?;
    let remainder = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).wrapping_abs();
    let rounds_away = remainder >= divisor.wrapping_abs().wrapping_sub(remainder);
    let away = if dividend.is_negative() == divisor.is_negative() { 1 } else { -1 };
    quotient.to_i128()?.checked_add(if rounds_away { away } else { 0 })
}
