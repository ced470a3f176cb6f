//! The conversion of one value to each scalar type.

use super::{Cast, Flavor, write_text};
use crate::DataType as T;
use crate::column::{ColumnBuilder, Value};
use crate::text::{self, Moment, ValueError};

type Pushed = Result<(), ValueError>;
pub(super) type Convert = fn(&Cast, Value<'_>, &mut ColumnBuilder) -> Pushed;

/// The longest `CHAR` or `BINARY` that a value is padded to.
const MAX_PADDED: usize = 16 << 20;

/// How to convert, if `CAST` can.
pub(super) fn converter(from: &T, to: &T) -> Option<Convert> {
    let is_interval = |it: &T| matches!(it, T::IntervalYearMonth | T::IntervalDayTime);
    let is_number = from.is_numeric() || *from == T::Boolean;
    let (convert, allowed): (Convert, bool) = match to {
        T::Char(_) | T::Varchar(_) => (to_text, true),
        T::Binary(_) | T::Varbinary(_) => (to_bytes, from.is_binary()),
        T::Boolean => (to_boolean, from.is_integer()),
        T::TinyInt | T::SmallInt | T::Int | T::BigInt => {
            (to_integer, is_number || is_interval(from))
        }
        T::Float | T::Double => (to_float, is_number),
        T::Decimal(..) => (to_decimal, is_number),
        T::Date => (to_temporal, from.is_timestamp()),
        T::Time(_) => (to_temporal, from.is_timestamp() || matches!(from, T::Time(_))),
        T::Timestamp(_) | T::TimestampLtz(_) => {
            (to_temporal, from.is_timestamp() || matches!(from, T::Date | T::Time(_)))
        }
        T::IntervalYearMonth | T::IntervalDayTime if from.is_integer() => (to_interval, true),
        _ => return None,
    };
    (allowed || from.is_text()).then_some(convert)
}

fn to_text(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    out.push_with(|out| {
        let start = out.len();
        write_text(value, &cast.from, &cast.locale.zone, out);
        let (T::Char(length) | T::Varchar(length @ ..T::UNLIMITED)) = cast.to else {
            return Ok(());
        };
        let mut starts = (start..out.len()).filter(|&at| out[at] & 0xC0 != 0x80);
        let characters = starts.by_ref().take(length as usize).count();
        let end = starts.next().unwrap_or(out.len());
        check_cut(cast, end < out.len())?;
        out.truncate(end);
        pad(cast, out, length as usize - characters, b' ')
    })
}

fn to_bytes(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    let (bytes, length) = match (value, &cast.to) {
        (Value::Text(text), T::Binary(length) | T::Varbinary(length)) => (text.as_bytes(), *length),
        (Value::Bytes(bytes), T::Binary(length) | T::Varbinary(length)) => (bytes, *length),
        _ => return Err(ValueError::WrongKind),
    };
    let kept = bytes.len().min(length as usize);
    check_cut(cast, kept < bytes.len())?;
    out.push_with(|out| {
        out.extend_from_slice(&bytes[..kept]);
        pad(cast, out, length as usize - kept, 0)
    })
}

fn check_cut(cast: &Cast, is_cut: bool) -> Pushed {
    if is_cut && cast.flavor == Flavor::Assignment { Err(ValueError::TooLarge) } else { Ok(()) }
}

/// Fills up a value of a type whose length is fixed.
fn pad(cast: &Cast, out: &mut Vec<u8>, missing: usize, filler: u8) -> Pushed {
    if matches!(cast.to, T::Char(_) | T::Binary(_)) {
        if missing > MAX_PADDED || out.len() + missing > i32::MAX as usize {
            return Err(ValueError::TooLarge);
        }
        out.resize(out.len() + missing, filler);
    }
    Ok(())
}

fn to_boolean(_: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    out.push(Value::Boolean(match value {
        Value::Int(number) => number != 0,
        Value::Text(text) => text::parse_boolean(text)?,
        _ => return Err(ValueError::WrongKind),
    }))
}

fn to_integer(_: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    let narrow = |wide: i128| i64::try_from(wide).map_err(|_| ValueError::OutOfRange);
    let truncate = |x: f64| if x.is_nan() { Err(ValueError::Malformed) } else { narrow(x as i128) };
    out.push(Value::Int(match value {
        Value::Int(number) | Value::Millis(number) => number,
        Value::Months(months) => months.into(),
        Value::Boolean(value) => value.into(),
        Value::Float(number) => truncate(number.into())?,
        Value::Double(number) => truncate(number)?,
        Value::Decimal(digits, scale) => narrow(digits / 10i128.pow(scale.into()))?,
        Value::Text(text) => text.parse().or_else(|_| whole_part(text))?,
        _ => return Err(ValueError::WrongKind),
    }))
}

/// Unlike a format, `CAST` drops a fraction and takes no exponent.
fn whole_part(text: &str) -> Result<i64, ValueError> {
    let text = text.trim_ascii();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let unsigned = whole.strip_prefix(['-', '+']).unwrap_or(whole);
    let is_digits = unsigned.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    match (unsigned, fraction) {
        _ if !is_digits => Err(ValueError::Malformed),
        ("", "") => Err(ValueError::Malformed),
        ("", _) => Ok(0),
        _ => whole.parse().map_err(|_| ValueError::OutOfRange),
    }
}

fn to_float(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    let wide = match value {
        Value::Text(text) => return out.push_text(text, &cast.locale),
        Value::Int(number) if cast.to == T::Float => return out.push(Value::Float(number as f32)),
        Value::Int(number) => number as f64,
        Value::Boolean(value) => value.into(),
        Value::Float(number) => number.into(),
        Value::Double(number) => number,
        Value::Decimal(digits, scale) => decimal_to_double(digits, scale),
        _ => return Err(ValueError::WrongKind),
    };
    match cast.to {
        T::Double => out.push(Value::Double(wide)),
        _ if wide.is_finite() && (wide as f32).is_infinite() => Err(ValueError::OutOfRange),
        _ => out.push(Value::Float(wide as f32)),
    }
}

fn decimal_to_double(digits: i128, scale: u8) -> f64 {
    // One division rounds correctly only while both of its operands are exact.
    if digits.unsigned_abs() < 1 << 53 && scale <= 18 {
        return digits as i64 as f64 / 10i64.pow(scale.into()) as f64;
    }
    let mut buffer = [0; 48];
    let mut cursor = std::io::Cursor::new(&mut buffer[..]);
    let written = std::io::Write::write_fmt(&mut cursor, format_args!("{digits}e-{scale}"));
    let length = written.map_or(0, |()| cursor.position() as usize);
    str::from_utf8(&buffer[..length]).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

fn to_decimal(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    let mut buffer = zmij::Buffer::new();
    let text = match value {
        Value::Int(number) => return out.push(Value::Decimal(number.into(), 0)),
        Value::Boolean(value) => return out.push(Value::Decimal(value.into(), 0)),
        Value::Float(number) => buffer.format(f64::from(number)),
        Value::Double(number) => buffer.format(number),
        Value::Text(text) => text,
        _ => return out.push(value),
    };
    out.push_text(text, &cast.locale)
}

fn to_interval(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    out.push(match (value, &cast.to) {
        (Value::Int(millis), T::IntervalDayTime) => Value::Millis(millis),
        (Value::Int(months), _) => {
            Value::Months(months.try_into().map_err(|_| ValueError::OutOfRange)?)
        }
        _ => return Err(ValueError::WrongKind),
    })
}

fn to_temporal(cast: &Cast, value: Value<'_>, out: &mut ColumnBuilder) -> Pushed {
    let (locale, zone) = (&cast.locale, &cast.locale.zone);
    let wants_instant = matches!(cast.to, T::TimestampLtz(_));
    let wall_clock = |moment| if wants_instant { zone.to_instant(moment) } else { moment };
    let moment = match value {
        Value::Text(text) if wants_instant => text::parse_instant(text, locale)?,
        Value::Text(text) if matches!(cast.to, T::Time(_)) => {
            Moment::from_nanos(text::parse_time(text, 9)?)
        }
        Value::Text(text) => text::parse_timestamp(text, locale)?,
        Value::Instant(moment) if wants_instant => moment,
        Value::Instant(moment) => zone.to_wall_clock(moment),
        Value::Timestamp(moment) => wall_clock(moment),
        Value::Date(days) => wall_clock(Moment::from_date_and_time(days, 0)),
        Value::Time(nanos) => wall_clock(Moment::from_nanos(nanos)),
        _ => return Err(ValueError::WrongKind),
    };
    let cut = |digits: u8| {
        let unit = 10u32.pow(9u32.saturating_sub(digits.into()));
        Moment { nanos: moment.nanos - moment.nanos % unit, ..moment }
    };
    out.push(match cast.to {
        T::Time(digits) => Value::Time(cut(digits).time()),
        T::Timestamp(digits) => Value::Timestamp(cut(digits)),
        T::TimestampLtz(digits) => Value::Instant(cut(digits)),
        // A zone can move the first or the last day out of the years that a DATE has.
        _ => moment.to_ticks(0).map(|_| Value::Date(moment.date()))?,
    })
}
