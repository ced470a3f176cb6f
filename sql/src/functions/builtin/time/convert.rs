//! Between times, text and counts from 1970.

use connector_core::Zone;
use connector_core::options::OptionValue;
use connector_core::text::{
    Fraction, Locale, Moment, parse_instant, parse_timestamp, rescale, write_timestamp,
};

use super::super::decimal;
use super::super::prelude::*;
use super::calendar::from_nanos;
use super::pattern::{Dialect, Pattern};
use super::{clock, cut, moment, wall_clock};

builtins! {
    "DATE_FORMAT", "DATE_FORMAT(time, pattern)", "A timestamp, a date or a string that spells one, written by a pattern. NULL for bad text.", date_format;
    "FROM_UNIXTIME", "FROM_UNIXTIME(seconds[, pattern])", "The local time that many seconds after 1970, as text.", from_unixtime;
    "UNIX_TIMESTAMP", "UNIX_TIMESTAMP([text[, pattern]])", "The seconds from 1970 to now, or to a local time. Bad text fails the row.",
        unix_timestamp;
    "TO_DATE", "TO_DATE(text[, pattern])", "A `DATE`, or NULL for bad text.",
        |call| from_text(call, Dialect::Simple, T::Date, |wall_clock| Value::Date(wall_clock.date()));
    "TO_TIMESTAMP", "TO_TIMESTAMP(text[, pattern])", "A `TIMESTAMP(3)`, or NULL for bad text.",
        |call| from_text(call, Dialect::Modern, T::Timestamp(3), Value::Timestamp);
    "TO_TIMESTAMP_LTZ", "TO_TIMESTAMP_LTZ(n[, precision]), TO_TIMESTAMP_LTZ(text[, pattern[, zone]])",
        "The instant `n` seconds (precision 0) or milliseconds (3, the default) after 1970, or that which text spells, by default in UTC. NULL if there is none.",
        |call| if call.types().next().is_some_and(T::is_text) { instant_of_text(call) } else { instant_of_count(call) };
    "CONVERT_TZ", "CONVERT_TZ(text, from_zone, to_zone)", "What one zone's clocks show when the other's show `text`. NULL for bad text.",
        convert_tz;
}

fn zone_named(name: &str) -> Result<Zone, Failure> {
    // The short names that Java maps to a region.
    let name = match name {
        "PST" => "America/Los_Angeles",
        "CST" => "America/Chicago",
        "IST" => "Asia/Kolkata",
        "JST" => "Asia/Tokyo",
        "CTT" => "Asia/Shanghai",
        other => other,
    };
    Zone::parse(name).map_err(|expected| Failure::new(format!("{} isn't {expected}", quoted(name))))
}

fn date_format(call: &Call<'_>) -> Binding {
    let is_text = call.types().next().is_some_and(T::is_text);
    let signature = call.takes(&[if is_text { P::Text } else { P::Temporal }, P::Text])?;
    let dialect = if is_text { Dialect::Simple } else { Dialect::Modern };
    let pattern = Prepared::new(call, 1, "", move |text| Pattern::for_writing(text, dialect))?;
    let locale = Locale::new(call.zone);
    Ok(signature.rows_with(T::STRING, move |recent, row, out| {
        let value = match row.get(0) {
            Value::Text(text) => parse_timestamp(text, &locale).map(Value::Timestamp).ok(),
            value => Some(value),
        };
        let Some(value) = value else { return out.null() };
        write(pattern.get(row, recent)?, value, &locale.zone, out)
    }))
}

fn write(pattern: &Pattern, value: Value<'_>, zone: &Zone, out: &mut Output) -> Pushed {
    let wall = wall_clock(value, zone);
    let instant =
        || if let Value::Instant(_) = value { moment(value) } else { zone.to_instant(wall) };
    out.append(|out| pattern.write(wall, || wall.seconds - instant().seconds, out))
}

fn from_unixtime(call: &Call<'_>) -> Binding {
    let signature = call.takes_optional(&[P::Integer], &[P::Text])?;
    let pattern = Prepared::new(call, 1, "yyyy-MM-dd HH:mm:ss", |text| {
        Pattern::for_writing(text, Dialect::Simple)
    })?;
    let zone = call.zone.clone();
    Ok(signature.rows_with(T::STRING, move |recent, row, out| {
        let instant = Moment { seconds: row.int(0), nanos: 0 };
        if instant.to_ticks(0).is_err() {
            let seconds = instant.seconds;
            return Err(Failure::new(format!(
                "{seconds} seconds is outside the years 1 to 9999; is it milliseconds?"
            )));
        }
        write(pattern.get(row, recent)?, Value::Instant(instant), &zone, out)
    }))
}

/// The optional pattern that is a call's second argument.
fn reader(call: &Call<'_>, dialect: Dialect) -> Result<Prepared<Pattern>, Failure> {
    Prepared::new(call, 1, "", move |text| Pattern::for_reading(text, dialect))
}

/// Reads the row's text: `convert` gets what its pattern finds, and `usual` stands in for a pattern.
fn read(
    pattern: &Pattern,
    row: Row<'_>,
    convert: impl Fn((Moment, Option<i64>)) -> Moment,
    usual: impl Fn(&str) -> Result<Moment, ValueError>,
) -> Option<Moment> {
    let (text, has_pattern) = (row.text(0), row.has(1));
    let found = has_pattern.then(|| pattern.read(text)).flatten().map(convert);
    // Flink too tries the usual spelling when a modern pattern doesn't fit.
    found.or_else(|| {
        (!has_pattern || pattern.dialect == Dialect::Modern).then(|| usual(text).ok())?
    })
}

fn read_instant(pattern: &Pattern, row: Row<'_>, locale: &Locale) -> Option<Moment> {
    let convert = |(wall_clock, offset): (Moment, Option<i64>)| match offset {
        Some(offset) => wall_clock.plus_seconds(-offset),
        None => locale.zone.to_instant(wall_clock),
    };
    read(pattern, row, convert, |text| parse_instant(text, locale))
}

fn from_text(
    call: &Call<'_>,
    dialect: Dialect,
    returns: T,
    value: fn(Moment) -> Value<'static>,
) -> Binding {
    let signature = call.takes_optional(&[P::Text], &[P::Text])?;
    let (pattern, locale) = (reader(call, dialect)?, Locale::new(call.zone));
    Ok(signature.rows_with(returns, move |recent, row, out| {
        let usual = |text: &str| parse_timestamp(text, &locale);
        let convert = |(found, offset): (Moment, Option<i64>)| {
            let local = offset.map(|offset| locale.zone.to_wall_clock(found.plus_seconds(-offset)));
            cut(local.unwrap_or(found), 3)
        };
        let found = read(pattern.get(row, recent)?, row, convert, usual);
        // Flink keeps the digits past milliseconds only where a pattern didn't fit.
        let digits = if row.has(1) { 9 } else { 3 };
        out.value(found.map_or(Value::Null, |found| value(cut(found, digits))))
    }))
}

fn unix_timestamp(call: &Call<'_>) -> Binding {
    if call.arguments.is_empty() {
        return clock::now(call, T::BigInt, |now| Value::Int(now.seconds));
    }
    let signature = call.takes_optional(&[P::Text], &[P::Text])?;
    let (pattern, locale) = (reader(call, Dialect::Simple)?, Locale::new(call.zone));
    Ok(signature.rows_with(T::BigInt, move |recent, row, out| {
        let instant = read_instant(pattern.get(row, recent)?, row, &locale);
        out.int(
            instant
                .ok_or_else(|| {
                    Failure::new(format!("can't read {} as a time", quoted(row.text(0))))
                })?
                .seconds,
        )
    }))
}

fn push_instant(instant: Option<Moment>, digits: u8, out: &mut Output) -> Pushed {
    let instant = instant.filter(|instant| instant.to_ticks(0).is_ok());
    out.value(instant.map_or(Value::Null, |instant| Value::Instant(cut(instant, digits))))
}

fn locale_named(name: &str) -> Result<Locale, Failure> {
    Ok(Locale::new(&zone_named(name)?))
}

fn instant_of_text(call: &Call<'_>) -> Binding {
    let signature = call.takes_optional(&[P::Text], &[P::Text, P::Text])?;
    let (pattern, locale) =
        (reader(call, Dialect::Modern)?, Prepared::new(call, 2, "UTC", locale_named)?);
    let digits = pattern.constant().map_or(3, |pattern| pattern.fraction_digits().max(3) as u8);
    Ok(signature.rows_with(
        T::TimestampLtz(digits),
        move |(patterns, locales): &mut (_, _), row, out| {
            push_instant(
                read_instant(pattern.get(row, patterns)?, row, locale.get(row, locales)?),
                digits,
                out,
            )
        },
    ))
}

fn instant_of_count(call: &Call<'_>) -> Binding {
    let mut signature = call.takes_optional(&[P::Number], &[P::Integer])?;
    if matches!(signature.wants[0], T::Float | T::Double) {
        signature.wants[0] = T::Decimal(38, 9);
    }
    let check = |precision: i64| match precision {
        0..=9 => Ok(precision as u8),
        _ => Err(Failure::new(format!("the precision must be from 0 to 9, not {precision}"))),
    };
    let digits = call.constant_int(1).map_or(Ok(3), check)?.max(3);
    Ok(signature.rows(T::TimestampLtz(digits), move |row, out| {
        let (count, scale) = decimal::parts(row.get(0));
        let nanos = rescale(count, scale + check(row.int_or(1, 3))?, 38, 9);
        push_instant(nanos.and_then(from_nanos).ok(), digits, out)
    }))
}

fn convert_tz(call: &Call<'_>) -> Binding {
    let signature = call.takes(&[P::Text; 3])?;
    let (from, to) =
        (Prepared::new(call, 1, "", locale_named)?, Prepared::new(call, 2, "", zone_named)?);
    Ok(signature.rows_with(T::STRING, move |(locales, zones): &mut (_, _), row, out| {
        let Ok(instant) = parse_instant(row.text(0), from.get(row, locales)?) else {
            return out.null();
        };
        let wall_clock = to.get(row, zones)?.to_wall_clock(instant);
        out.append(|out| write_timestamp(wall_clock, b' ', Fraction::Digits(0), out))
    }))
}
