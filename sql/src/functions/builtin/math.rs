use std::f64::consts;

use super::arithmetic::signed;
use super::prelude::*;

builtins! {
    "ABS", "ABS(x)", "The absolute value.", |call| signed(call, |sign| sign);
    "SIGN", "SIGN(x)", "-1, 0 or 1, in the type of `x`.", sign;
    "POWER", "POWER(x, y)", "`x` to the power `y`.", |call| binary(call, f64::powf);
    "SQRT", "SQRT(x)", "The square root.", |call| unary(call, f64::sqrt);
    "EXP", "EXP(x)", "e to the power `x`.", |call| unary(call, f64::exp);
    "LN", "LN(x)", "The natural logarithm.", |call| unary(call, f64::ln);
    "LOG", "LOG([base, ]x)", "The logarithm; natural if there is no base.", |call| match call.arguments.len() {
        1 => unary(call, f64::ln),
        _ => binary(call, |base, x| x.ln() / base.ln()),
    };
    "LOG2", "LOG2(x)", "The logarithm to base 2.", |call| unary(call, |x| x.ln() / consts::LN_2);
    "LOG10", "LOG10(x)", "The logarithm to base 10.", |call| unary(call, f64::log10);
    "SIN", "SIN(x)", "The sine.", |call| unary(call, f64::sin);
    "COS", "COS(x)", "The cosine.", |call| unary(call, f64::cos);
    "TAN", "TAN(x)", "The tangent.", |call| unary(call, f64::tan);
    "COT", "COT(x)", "The cotangent.", |call| unary(call, |x| x.tan().recip());
    "ASIN", "ASIN(x)", "The arc sine.", |call| unary(call, f64::asin);
    "ACOS", "ACOS(x)", "The arc cosine.", |call| unary(call, f64::acos);
    "ATAN", "ATAN(x)", "The arc tangent.", |call| unary(call, f64::atan);
    "ATAN2", "ATAN2(y, x)", "The angle of the point (`x`, `y`).", |call| binary(call, f64::atan2);
    "SINH", "SINH(x)", "The hyperbolic sine.", |call| unary(call, f64::sinh);
    "COSH", "COSH(x)", "The hyperbolic cosine.", |call| unary(call, f64::cosh);
    "TANH", "TANH(x)", "The hyperbolic tangent.", |call| unary(call, f64::tanh);
    "DEGREES", "DEGREES(x)", "Radians as degrees.", |call| unary(call, f64::to_degrees);
    "RADIANS", "RADIANS(x)", "Degrees as radians.", |call| unary(call, f64::to_radians);
    "PI", "PI()", "3.14159...", |call| Ok(call.takes(&[])?.rows(T::Double, |_, out| out.double(consts::PI)));
    "E", "E()", "2.71828...", |call| Ok(call.takes(&[])?.rows(T::Double, |_, out| out.double(consts::E)));
}

fn unary(call: &Call<'_>, function: fn(f64) -> f64) -> Binding {
    let signature = call.takes(&[P::Double])?;
    Ok(signature.rows(T::Double, move |row, out| out.double(function(row.double(0)))))
}

fn binary(call: &Call<'_>, function: fn(f64, f64) -> f64) -> Binding {
    let signature = call.takes(&[P::Double, P::Double])?;
    Ok(signature
        .rows(T::Double, move |row, out| out.double(function(row.double(0), row.double(1)))))
}

fn sign(call: &Call<'_>) -> Binding {
    let signature = call.takes(&[P::Number])?;
    let returns = match signature.wants[0].clone() {
        T::Decimal(precision, scale) => T::Decimal(precision.max(scale + 1).min(38), scale),
        other => other,
    };
    Ok(signature.rows(returns, |row, out| {
        out.value(match row.get(0) {
            Value::Int(number) => Value::Int(number.signum()),
            Value::Decimal(digits, _) => Value::Decimal(digits.signum(), 0),
            Value::Float(x) if x != 0.0 => Value::Float(x.signum()),
            Value::Double(x) if x != 0.0 => Value::Double(x.signum()),
            zero => zero,
        })
    }))
}
