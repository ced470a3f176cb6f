//! The types and values of literals.

use connector_core::column::{ColumnBuilder, Value};
use connector_core::text::{self, Locale, ValueError, excerpt};
use connector_core::{DataType, Zone};

use crate::eval::{Expr, Node};
use crate::syntax::ast::Literal;

/// A field of an interval: its unit, its size, what stands before it, and what it stays below.
type Field = (&'static str, i64, char, i64);

const MONTHS: &[Field] = &[("YEAR", 12, ' ', 0), ("MONTH", 1, '-', 12)];
const MILLIS: &[Field] = &[
    ("DAY", 86_400_000, ' ', 0),
    ("HOUR", 3_600_000, ' ', 24),
    ("MINUTE", 60_000, ':', 60),
    ("SECOND", 1000, ':', 60),
];
const QUARTERS: &[Field] = &[("QUARTER", 3, ' ', 0)];
const WEEKS: &[Field] = &[("WEEK", 7 * 86_400_000, ' ', 0)];

pub(super) fn bind(literal: &Literal, zone: &Zone) -> Result<Expr, String> {
    match literal {
        Literal::Null => Ok(Expr::null(DataType::Null)),
        Literal::Boolean(value) => constant(DataType::Boolean, Value::Boolean(*value)),
        Literal::Text(text) => {
            constant(DataType::Char(text.chars().count() as u32), Value::Text(text))
        }
        Literal::Number(digits) => parsed(number_type(digits)?, digits, zone),
        Literal::Typed(data_type, text) => parsed(data_type.clone(), text, zone),
        Literal::Hex(digits) => {
            let pairs = digits.as_bytes().chunks(2).map(|pair| {
                let digit = |place| char::from(*pair.get(place)?).to_digit(16);
                Some((digit(0)? * 16 + digit(1)?) as u8)
            });
            let bytes: Vec<u8> =
                pairs.collect::<Option<_>>().ok_or("expected pairs of hex digits")?;
            constant(DataType::Binary(bytes.len() as u32), Value::Bytes(&bytes))
        }
        Literal::Interval { negated, text, first, last } => {
            let (data_type, value) = interval(*negated, text, first, last).ok_or_else(|| {
                let units =
                    if first == last { first.to_string() } else { format!("{first} TO {last}") };
                format!("{} isn't an INTERVAL {units}", excerpt(text.as_bytes()))
            })?;
            constant(data_type, value)
        }
    }
}

pub(super) fn constant(data_type: DataType, value: Value<'_>) -> Result<Expr, String> {
    build(data_type, |column| column.push(value))
}

fn parsed(data_type: DataType, text: &str, zone: &Zone) -> Result<Expr, String> {
    let literal = build(data_type.clone(), |column| column.push_text(text, &Locale::new(zone)));
    literal.map_err(|why| format!("{} isn't a {data_type}: {why}", excerpt(text.as_bytes())))
}

fn build(
    data_type: DataType,
    push: impl FnOnce(&mut ColumnBuilder) -> Result<(), ValueError>,
) -> Result<Expr, String> {
    let mut column = ColumnBuilder::new(&data_type, 1);
    push(&mut column).map_err(|error| error.to_string())?;
    let value = column.finish().map_err(|error| error.to_string())?;
    Ok(Expr::new(Node::Constant(value), data_type))
}

fn number_type(text: &str) -> Result<DataType, String> {
    if text.contains(['e', 'E']) {
        return Ok(DataType::Double);
    }
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(if i32::try_from(integer).is_ok() { DataType::Int } else { DataType::BigInt });
    }
    let digits = text.trim_start_matches('-');
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    match whole.trim_start_matches('0').len() + fraction.len() {
        // Flink counts the zero of `0.5`.
        needed @ ..=38 => {
            let precision = needed.max(fraction.len() + 1).min(38);
            Ok(DataType::Decimal(precision as u8, fraction.len() as u8))
        }
        _ => Err("a number may have at most 38 digits; one with an exponent is a DOUBLE".into()),
    }
}

fn interval(
    negated: bool,
    text: &str,
    first: &str,
    last: &str,
) -> Option<(DataType, Value<'static>)> {
    let fields = [MONTHS, MILLIS, QUARTERS, WEEKS].into_iter().find_map(|fields| {
        let place = |unit| fields.iter().position(|field| field.0 == unit);
        fields.get(place(first)?..=place(last)?).filter(|fields| !fields.is_empty())
    })?;
    let text = text.trim();
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let mut total = 0_i64;
    for (place, (_, size, separator, limit)) in fields.iter().enumerate() {
        if place > 0 {
            rest = rest.strip_prefix(*separator)?;
        }
        let digits;
        (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let count = digits.parse::<i64>().ok().filter(|count| place == 0 || count < limit)?;
        total = total.checked_add(count.checked_mul(*size)?)?;
    }
    if !rest.is_empty() {
        let fraction = rest.strip_prefix('.').filter(|_| last == "SECOND")?;
        let nanos = text::parse_time(&format!("00:00:00.{fraction}"), 3).ok()?;
        total = total.checked_add(nanos / 1_000_000)?;
    }
    let total = if negated == text.starts_with('-') { total } else { -total };
    Some(match first {
        "YEAR" | "QUARTER" | "MONTH" => {
            (DataType::IntervalYearMonth, Value::Months(total.try_into().ok()?))
        }
        _ => (DataType::IntervalDayTime, Value::Millis(total)),
    })
}
