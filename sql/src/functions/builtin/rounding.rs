use std::fmt::Write;

use super::prelude::*;
use super::time;

builtins! {
    "ROUND", "ROUND(x[, places])", "Rounds half away from zero. Negative places round to tens, hundreds and so on.",
        |call| to_places(call, Mode::HalfUp);
    "TRUNCATE", "TRUNCATE(x[, places])", "Like `ROUND`, but towards zero.", |call| to_places(call, Mode::Down);
    "FLOOR", "FLOOR(x), FLOOR(time TO unit)", "Rounds a number or a time down. A week starts on Sunday.",
        |call| to_whole(call, Mode::Floor);
    "CEIL", "CEIL(x), CEIL(time TO unit)", "Rounds a number or a time up.", |call| to_whole(call, Mode::Ceiling);
    "CEILING", "CEILING(x)", "The same as `CEIL`.", |call| to_whole(call, Mode::Ceiling);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    HalfUp,
    Down,
    Floor,
    Ceiling,
}

impl Mode {
    /// `digits` without its last `count` digits.
    fn drop_digits(self, digits: i128, count: u32) -> i128 {
        let Some(unit) = 10i128.checked_pow(count) else { return 0 };
        let (kept, dropped) = (digits / unit, digits % unit);
        kept + match self {
            Self::HalfUp if dropped.abs() >= unit - dropped.abs() => digits.signum(),
            Self::Floor if dropped < 0 => -1,
            Self::Ceiling if dropped > 0 => 1,
            _ => 0,
        }
    }

    /// `digits` with zeros for its last `count` digits.
    fn clear_digits(self, digits: i128, count: i64) -> Result<i128, ValueError> {
        let count = count.clamp(0, 99) as u32;
        match self.drop_digits(digits, count) {
            0 => Ok(0),
            kept => kept.checked_mul(10i128.pow(count)).ok_or(ValueError::OutOfRange),
        }
    }

    /// Rounds the number as it's printed, as Java does: 1.005 becomes 1.01.
    fn round_float(self, x: f64, places: i64, text: &mut String) -> f64 {
        if !x.is_finite() {
            return x;
        }
        if self == Self::HalfUp && (0..16).contains(&places) {
            let unit = 10i64.pow(places as u32) as f64;
            let scaled = x * unit;
            if scaled.abs() < 1e9 && (scaled.fract().abs() - 0.5).abs() > 1e-5 {
                // Adding zero turns -0.0 into 0.0.
                return scaled.round() / unit + 0.0;
            }
        }
        text.clear();
        _ = write!(text, "{:e}", x.abs());
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let digits = mantissa.bytes().filter(u8::is_ascii_digit);
        let scale = digits.clone().count() as i64 - 1 - exponent.parse().unwrap_or(0);
        if scale <= places {
            return x + 0.0;
        }
        let digits = digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let kept =
            self.drop_digits(if x < 0.0 { -digits } else { digits }, (scale - places) as u32);
        text.clear();
        _ = write!(text, "{kept}e{}", -places);
        text.parse().unwrap_or(x)
    }
}

/// Beyond this many places, no type has a digit.
const MAX_PLACES: i64 = 400;

fn to_places(call: &Call<'_>, mode: Mode) -> Binding {
    let signature = call.takes_optional(&[P::Number], &[P::Integer])?;
    let places = if call.arguments.len() == 1 { Some(0) } else { call.constant_int(1) };
    let returns = match (signature.wants[0].clone(), places) {
        (T::Decimal(precision, scale), Some(places)) if places < scale.into() => {
            let kept = places.max(0) as u8;
            T::Decimal((precision - scale + kept + 1).min(38), kept)
        }
        (same, _) => same,
    };
    Ok(signature.rows_with(returns, move |text: &mut String, row, out| {
        let places = row.int(1).clamp(-MAX_PLACES, MAX_PLACES);
        match row.get(0) {
            Value::Int(number) => out.int(mode.clear_digits(number.into(), -places)?),
            Value::Decimal(digits, scale) => out.value(Value::Decimal(
                mode.clear_digits(digits, i64::from(scale) - places)?,
                scale,
            )),
            Value::Float(x) => {
                out.value(Value::Float(mode.round_float(x.into(), places, text) as f32))
            }
            _ => out.double(mode.round_float(row.double(0), places, text)),
        }
    }))
}

fn to_whole(call: &Call<'_>, mode: Mode) -> Binding {
    let up = mode == Mode::Ceiling;
    if call.arguments.len() == 2 {
        return time::round_to_unit(call, up);
    }
    let signature = call.takes(&[P::Number])?;
    let returns = match signature.wants[0].clone() {
        T::Decimal(precision, _) => T::Decimal(precision, 0),
        same => same,
    };
    Ok(signature.rows(returns, move |row, out| {
        out.value(match row.get(0) {
            Value::Decimal(digits, scale) => {
                Value::Decimal(mode.drop_digits(digits, scale.into()), 0)
            }
            Value::Float(x) => Value::Float(if up { x.ceil() } else { x.floor() }),
            Value::Double(x) => Value::Double(if up { x.ceil() } else { x.floor() }),
            whole => whole,
        })
    }))
}
