use std::fmt::LowerExp;
use std::str::FromStr;

use super::digits::{self, Digits, write_int};
use super::scan::put;
use super::{Out, ValueError};

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut index = 1;
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// Reads an integer. `3.0` and `1e3` are whole numbers too, and `1.5` is an error.
#[inline]
pub fn parse_int(text: &str) -> Result<i64, ValueError> {
    text.parse().or_else(|_| match scan_decimal(text, 0)? {
        (digits, true) => digits.try_into().map_err(|_| ValueError::OutOfRange),
        (_, false) => Err(ValueError::Fraction),
    })
}

/// Reads a float. A finite number that would become infinite is an error.
#[inline]
pub fn parse_float<F: FromStr + Into<f64> + Copy>(text: &str) -> Result<F, ValueError> {
    let value: F = text.trim_ascii().parse().map_err(|_| ValueError::Malformed)?;
    match value.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
        true => Err(ValueError::OutOfRange),
        false => Ok(value),
    }
}

/// Reads a decimal's digits at `scale`, rounding half away from zero. No float is involved.
#[inline]
pub fn parse_decimal(text: &str, scale: u8) -> Result<i128, ValueError> {
    scan_decimal(text, scale).map(|(digits, _)| digits)
}

/// The digits at `scale`, and whether they are exact.
fn scan_decimal(text: &str, scale: u8) -> Result<(i128, bool), ValueError> {
    let text = text.trim_ascii();
    let negative = text.starts_with('-');
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let exponent = match rest.strip_prefix(['e', 'E']) {
        _ if whole.is_empty() && fraction.is_empty() => None,
        Some(exponent) => exponent.parse::<i32>().ok(),
        None => rest.is_empty().then_some(0),
    };
    let exponent = exponent.ok_or(ValueError::Malformed)?;

    let mut wanted = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut digits, mut round_up, mut exact) = (0u128, false, true);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0') {
        if wanted <= 0 {
            round_up |= wanted == 0 && digit >= 5;
            exact &= digit == 0;
        } else if digits < POWERS_OF_TEN[37] as u128 {
            digits = digits * 10 + u128::from(digit);
        } else {
            return Err(ValueError::OutOfRange);
        }
        wanted -= 1;
    }
    let mut digits = digits as i128 + i128::from(round_up);
    if wanted > 0 && digits != 0 {
        let padded = POWERS_OF_TEN.get(wanted as usize).and_then(|&p| digits.checked_mul(p));
        digits = padded.ok_or(ValueError::OutOfRange)?;
    }
    Ok((if negative { -digits } else { digits }, exact))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

/// Moves `digits` from the scale `from` to `DECIMAL(precision, scale)`, rounding half away from zero.
#[inline]
pub fn rescale(digits: i128, from: u8, precision: u8, scale: u8) -> Result<i128, ValueError> {
    let power = |exponent: u8| POWERS_OF_TEN.get(usize::from(exponent)).copied();
    let scaled = match (scale.checked_sub(from), i64::try_from(digits)) {
        // Two 64-bit factors take one instruction, and can't overflow.
        (Some(more @ ..=18), Ok(small)) => {
            power(more).map(|p| i128::from(p as i64) * i128::from(small))
        }
        (Some(more), _) => power(more).and_then(|p| digits.checked_mul(p)),
        (None, _) => Some(power(from - scale).map_or(0, |p| {
            digits / p + if (digits % p).abs() >= p / 2 { digits.signum() } else { 0 }
        })),
    };
    let limit = power(precision).unwrap_or(i128::MAX).unsigned_abs();
    scaled.filter(|digits| digits.unsigned_abs() < limit).ok_or(ValueError::OutOfRange)
}

/// Appends a float as Java does: `1.0`, `1.0E7`, `9.0E-4`, `NaN`, `-Infinity`.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write_float<F: zmij::Float + Into<f64> + LowerExp + Copy>(value: F, out: &mut impl Out) {
    let wide: f64 = value.into();
    if !(wide == 0.0 || (1e-3..1e7).contains(&wide.abs())) {
        return out.long(|out| write_far_float(value, out));
    }
    // No two decimals of fifteen digits are the same double, so one that reads back is the shortest.
    let digits = (wide.abs() * 1e8 + 0.5) as i64;
    if size_of::<F>() == size_of::<f64>() && digits as f64 / 1e8 == wide.abs() {
        let digits = Digits::of(digits as u64);
        let fraction = 8 - digits.trailing_zeros().min(7);
        return write_digits(wide.is_sign_negative(), digits, 8, fraction, out);
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value).as_bytes();
    out.short::<32>(
        #[inline(always)]
        |room| {
            room[..shortest.len()].copy_from_slice(shortest);
            shortest.len()
        },
    );
}

/// Appends a float that needs an exponent, or has a name.
#[inline(never)]
fn write_far_float<F: zmij::Float + Into<f64> + LowerExp + Copy>(value: F, out: &mut Vec<u8>) {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        let name = if wide.is_nan() { "NaN" } else { &"-Infinity"[usize::from(wide > 0.0)..] };
        return out.extend_from_slice(name.as_bytes());
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value);
    if wide.abs() < 1e-38 && !shortest.contains('.') {
        // Java prints at least two digits, and among subnormals the second isn't always 0.
        write_scientific(&format!("{value:.1e}"), out);
    } else {
        write_scientific(shortest, out);
    }
}

/// Respells a number that isn't zero as `d.dddEn`.
fn write_scientific(number: &str, out: &mut Vec<u8>) {
    let unsigned = number.trim_start_matches('-');
    out.extend_from_slice(&number.as_bytes()[..number.len() - unsigned.len()]);
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as i64;
    let digits = || mantissa.bytes().filter(|&byte| byte != b'.');
    let zeros = digits().take_while(|&byte| byte == b'0').count();
    let mut significant = digits().skip(zeros);
    out.extend(significant.next());
    out.push(b'.');
    out.extend(significant);
    while out.ends_with(b"0") {
        out.pop();
    }
    out.extend_from_slice(if out.ends_with(b".") { b"0E" } else { b"E" });
    write_int(exponent.parse().unwrap_or(0) + point - zeros as i64 - 1, out);
}

/// How to spell a decimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalStyle {
    /// Every digit of the scale: `100.00`.
    Plain,
    /// Java's `stripTrailingZeros().toString()`, which Flink's formats use: `1.5`, `1E+2`.
    Stripped,
}

/// Appends the decimal that has `scale` of its `digits` after the point.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn write_decimal(digits: i128, scale: u8, style: DecimalStyle, out: &mut impl Out) {
    if write_short_decimal(digits, scale.into(), style, out).is_none() {
        out.long(|out| write_any_decimal(digits, scale, style, out));
    }
}

/// Writes nothing of a long decimal, or one that needs an exponent.
#[inline(always)]
fn write_short_decimal(
    digits: i128,
    scale: usize,
    style: DecimalStyle,
    out: &mut impl Out,
) -> Option<()> {
    let (size, negative) = (digits.unsigned_abs(), digits < 0);
    let digits = (size < digits::LIMIT.into() && scale < 16).then(|| Digits::of(size as u64))?;
    let point = 16 - scale;
    let fraction = match style {
        DecimalStyle::Plain => scale,
        DecimalStyle::Stripped if digits.leading_zeros() > point + 5 => return None,
        DecimalStyle::Stripped => scale.checked_sub(digits.trailing_zeros())?,
    };
    write_digits(negative, digits, point, fraction, out);
    Some(())
}

/// Appends the digits before `point`, less leading zeros, and `fraction` of those after it.
#[inline(always)]
fn write_digits(negative: bool, digits: Digits, point: usize, fraction: usize, out: &mut impl Out) {
    let (sign, start) = (usize::from(negative), digits.leading_zeros().min(point - 1));
    out.short::<40>(
        #[inline(always)]
        |room| {
            let whole = sign + point - start;
            room[0] = b'-';
            put(room, sign, digits.text_from(start));
            room[whole] = b'.';
            put(room, whole + 1, digits.text_from(point % 16));
            whole + usize::from(fraction > 0) + fraction
        },
    );
}

fn write_any_decimal(digits: i128, scale: u8, style: DecimalStyle, out: &mut Vec<u8>) {
    if digits < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let mut text = buffer.format(digits.unsigned_abs()).as_bytes();
    let mut scale = i64::from(scale);
    if style == DecimalStyle::Stripped {
        if digits == 0 {
            return out.push(b'0');
        }
        while let [rest @ .., b'0'] = text {
            (text, scale) = (rest, scale - 1);
        }
        let exponent = text.len() as i64 - 1 - scale;
        if scale < 0 || exponent < -6 {
            out.push(text[0]);
            if text.len() > 1 {
                out.push(b'.');
                out.extend_from_slice(&text[1..]);
            }
            out.extend_from_slice(if exponent < 0 { b"E" } else { b"E+" });
            return write_int(exponent, out);
        }
    }
    let scale = scale as usize;
    let (whole, fraction) = text.split_at(text.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn integers_may_be_spelt_as_whole_floats() {
        assert_eq!(parse_int(" -2E2 "), Ok(-200));
        assert_eq!(parse_int("1.9"), Err(ValueError::Fraction));
        assert_eq!(parse_int("9223372036854775808"), Err(ValueError::OutOfRange));
        assert_eq!(parse_int("1e2000000000"), Err(ValueError::OutOfRange));
        assert_eq!(parse_int("-"), Err(ValueError::Malformed));
    }

    #[test]
    fn decimals_round_half_away_from_zero() {
        assert_eq!(parse_decimal("-1.005", 2), Ok(-101));
        assert_eq!(parse_decimal("5e-3", 2), Ok(1));
        assert_eq!(parse_decimal("5e-4", 2), Ok(0));
        assert_eq!(rescale(-2505, 3, 5, 2), Ok(-251));
        assert_eq!(rescale(99995, 3, 4, 2), Err(ValueError::OutOfRange));
    }

    #[test]
    fn every_float_and_decimal_reads_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let float = f64::from_bits(rng.u64(..));
            let text = written(|out| write_float(float, out));
            assert!(float.is_nan() || parse_float(&text) == Ok(float), "{text}");

            let (size, scale) = (POWERS_OF_TEN[rng.usize(..39)], rng.u8(..39));
            let digits = rng.i128(1 - size..size);
            for style in [DecimalStyle::Plain, DecimalStyle::Stripped] {
                let text = written(|out| write_decimal(digits, scale, style, out));
                assert_eq!(parse_decimal(&text, scale), Ok(digits), "{text}");
                let any = written(|out| write_any_decimal(digits, scale, style, out));
                assert_eq!(text, any);
            }
        }
    }

    #[test]
    fn a_double_of_few_digits_has_its_shortest_spelling() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let digits = rng.i64(..) >> rng.u32(10..64);
            let double: f64 = format!("{digits}e-{}", rng.u8(..12)).parse().unwrap();
            for double in [double, -double, double.next_up(), double.next_down()] {
                if double == 0.0 || (1e-3..1e7).contains(&double.abs()) {
                    let shortest = zmij::Buffer::new().format_finite(double).to_owned();
                    assert_eq!(written(|out| write_float(double, out)), shortest);
                }
            }
        }
    }

    #[test]
    fn floats_are_spelt_as_in_java() {
        let spelt = [1e7, 9e-4, -1.5e21, 123456789.125, 4.9e-324, f64::INFINITY]
            .map(|value| written(|out| write_float(value, out)));
        assert_eq!(
            spelt,
            ["1.0E7", "9.0E-4", "-1.5E21", "1.23456789125E8", "4.9E-324", "Infinity"]
        );
    }
}
