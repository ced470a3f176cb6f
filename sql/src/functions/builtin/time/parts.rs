use connector_core::text::{Moment, civil_from_days};

use super::super::prelude::*;
use super::calendar::{UNITS, Unit, days_since_sunday, iso_week, iso_weekday, year_and_day};
use super::{like, moment, wall_clock};
use crate::functions::Signature;

builtins! {
    "EXTRACT", "EXTRACT(part FROM time)",
        "A unit from `MILLENNIUM` to `NANOSECOND`, or `DOW`, `ISODOW`, `DOY`, `ISOYEAR` or `EPOCH`, of a time or an interval.",
        extract;
    "YEAR", "YEAR(time)", "The year.", |call| named(call, year);
    "QUARTER", "QUARTER(time)", "From 1 to 4.", |call| named(call, quarter);
    "MONTH", "MONTH(time)", "From 1 to 12.", |call| named(call, month);
    "WEEK", "WEEK(time)", "The ISO week, from 1 to 53.", |call| named(call, week);
    "DAYOFYEAR", "DAYOFYEAR(time)", "From 1 to 366.", |call| named(call, day_of_year);
    "DAYOFMONTH", "DAYOFMONTH(time)", "From 1 to 31.", |call| named(call, day);
    "DAYOFWEEK", "DAYOFWEEK(time)", "From 1 for Sunday to 7.", |call| named(call, day_of_week);
    "HOUR", "HOUR(time)", "From 0 to 23.", |call| named(call, clock::<3600, 24>);
    "MINUTE", "MINUTE(time)", "From 0 to 59.", |call| named(call, clock::<60, 60>);
    "SECOND", "SECOND(time)", "From 0 to 59.", |call| named(call, clock::<1, 60>);
}

type Part = fn(Moment) -> i64;

/// The parts that a `TIME` has too.
const CLOCK_PARTS: [(&str, Part); 6] = [
    ("HOUR", clock::<3600, 24>),
    ("MINUTE", clock::<60, 60>),
    ("SECOND", clock::<1, 60>),
    ("MILLISECOND", |it| (it.nanos / 1_000_000).into()),
    ("MICROSECOND", |it| (it.nanos / 1000).into()),
    ("NANOSECOND", |it| it.nanos.into()),
];

const DATE_PARTS: [(&str, Part); 13] = [
    ("MILLENNIUM", |it| (year(it) + 999) / 1000),
    ("CENTURY", |it| (year(it) + 99) / 100),
    ("DECADE", |it| year(it) / 10),
    ("YEAR", year),
    ("ISOYEAR", |it| iso_week(it.date()).0.into()),
    ("QUARTER", quarter),
    ("MONTH", month),
    ("WEEK", week),
    ("DAY", day),
    ("DOY", day_of_year),
    ("DOW", day_of_week),
    ("ISODOW", |it| iso_weekday(it.date()).into()),
    ("EPOCH", |it| it.seconds),
];

fn year(moment: Moment) -> i64 {
    civil_from_days(moment.date()).0.into()
}

fn quarter(moment: Moment) -> i64 {
    (month(moment) + 2) / 3
}

fn month(moment: Moment) -> i64 {
    civil_from_days(moment.date()).1.into()
}

fn week(moment: Moment) -> i64 {
    iso_week(moment.date()).1.into()
}

fn day(moment: Moment) -> i64 {
    civil_from_days(moment.date()).2.into()
}

fn day_of_year(moment: Moment) -> i64 {
    year_and_day(moment.date()).1.into()
}

fn day_of_week(moment: Moment) -> i64 {
    (days_since_sunday(moment.date()) + 1).into()
}

fn clock<const SECONDS: i64, const CYCLE: i64>(moment: Moment) -> i64 {
    moment.seconds.div_euclid(SECONDS).rem_euclid(CYCLE)
}

fn named(call: &Call<'_>, part: Part) -> Binding {
    Ok(of_wall_clock(call, call.takes(&[P::Temporal])?, part))
}

fn of_wall_clock(call: &Call<'_>, signature: Signature, part: Part) -> Bound {
    let (zone, last) = (call.zone.clone(), call.arguments.len() - 1);
    signature.rows(T::BigInt, move |row, out| out.int(part(wall_clock(row.get(last), &zone))))
}

fn extract(call: &Call<'_>) -> Binding {
    let part = match call.types().nth(1) {
        Some(T::IntervalYearMonth) => {
            return of_interval(call, &[("YEAR", (12, i64::MAX)), ("MONTH", (1, 12))]);
        }
        Some(T::IntervalDayTime) => {
            let parts = [
                ("DAY", (86_400_000, i64::MAX)),
                ("HOUR", (3_600_000, 24)),
                ("MINUTE", (60_000, 60)),
                ("SECOND", (1000, 60)),
                ("MILLISECOND", (1, 1000)),
            ];
            return of_interval(call, &parts);
        }
        Some(T::Time(_)) => call.keyword(0, &CLOCK_PARTS)?,
        _ => call.keyword(0, &[&DATE_PARTS[..], &CLOCK_PARTS].concat())?,
    };
    let signature = call.takes(&[P::Text, P::Temporal])?;
    Ok(match call.constant_text(0) {
        // An instant is as far from 1970 in every zone.
        Some("EPOCH") => {
            signature.rows(T::BigInt, move |row, out| out.int(part(moment(row.get(1)))))
        }
        _ => of_wall_clock(call, signature, part),
    })
}

/// `parts` has the size of each unit, and how many of it make the next.
fn of_interval(call: &Call<'_>, parts: &[(&str, (i64, i64))]) -> Binding {
    let (size, cycle) = call.keyword(0, parts)?;
    Ok(call.takes(&[P::Text, P::Any])?.rows(T::BigInt, move |row, out| match row.get(1) {
        Value::Months(months) => out.int(i64::from(months) / size % cycle),
        Value::Millis(millis) => out.int(millis / size % cycle),
        _ => out.null(),
    }))
}

/// `FLOOR(time TO unit)` and `CEIL(time TO unit)`.
pub(in super::super) fn round_to_unit(call: &Call<'_>, up: bool) -> Binding {
    let signature = call.takes(&[P::Temporal, P::Text])?;
    let (unit, zone, returns) =
        (call.keyword(1, &UNITS)?, call.zone.clone(), signature.wants[0].clone());
    let is_within_hour = matches!(unit, Unit::Nanos(..=3_600_000_000_000));
    Ok(signature.rows(returns, move |row, out| {
        let (value, wall) = (row.get(0), wall_clock(row.get(0), &zone));
        let floor = unit.floor(wall)?;
        let rounded = if up && floor < wall { unit.add(floor, 1)? } else { floor };
        out.value(like(
            value,
            match value {
                // Keeping the offset tells the two passes of a repeated hour apart.
                Value::Instant(instant) if is_within_hour => {
                    rounded.plus_seconds(instant.seconds - wall.seconds)
                }
                Value::Instant(_) => zone.to_instant(rounded),
                _ => rounded,
            },
        )?)
    }))
}
