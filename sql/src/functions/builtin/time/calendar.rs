//! Units of time, and sums in them.

use connector_core::text::{Moment, civil_from_days, days_from_civil};

use super::super::prelude::*;

pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Nanos(i64),
    Months(i64),
}

pub(super) const WEEK: Unit = Unit::Nanos(7 * DAY);

pub(super) const UNITS: [(&str, Unit); 14] = [
    ("MILLENNIUM", Unit::Months(12_000)),
    ("CENTURY", Unit::Months(1200)),
    ("DECADE", Unit::Months(120)),
    ("YEAR", Unit::Months(12)),
    ("QUARTER", Unit::Months(3)),
    ("MONTH", Unit::Months(1)),
    ("WEEK", WEEK),
    ("DAY", Unit::Nanos(DAY)),
    ("HOUR", Unit::Nanos(3600 * SECOND)),
    ("MINUTE", Unit::Nanos(60 * SECOND)),
    ("SECOND", Unit::Nanos(SECOND)),
    ("MILLISECOND", Unit::Nanos(1_000_000)),
    ("MICROSECOND", Unit::Nanos(1000)),
    ("NANOSECOND", Unit::Nanos(1)),
];

impl Unit {
    /// `moment`, `count` of this unit later. A day that the month lacks becomes its last.
    pub fn add(self, moment: Moment, count: i128) -> Result<Moment, ValueError> {
        match self {
            Self::Nanos(size) => from_nanos(to_nanos(moment) + count * i128::from(size)),
            Self::Months(size) => {
                let (months, day) = months_and_day(moment);
                let date = date_in_month(i128::from(months) + count * i128::from(size), day)?;
                Ok(Moment::from_date_and_time(date, moment.time()))
            }
        }
    }

    /// How many whole units lie between the two.
    pub fn between(self, from: Moment, to: Moment) -> Result<i128, ValueError> {
        match self {
            _ if to < from => self.between(to, from).map(|count| -count),
            Self::Nanos(size) => Ok((to_nanos(to) - to_nanos(from)) / i128::from(size)),
            Self::Months(size) => {
                let months = i128::from(months_and_day(to).0 - months_and_day(from).0);
                let overshoots = Self::Months(1).add(from, months)? > to;
                Ok((months - i128::from(overshoots)) / i128::from(size))
            }
        }
    }

    /// The start of the unit that `moment` lies in.
    pub fn floor(self, moment: Moment) -> Result<Moment, ValueError> {
        let (date, time) = match self {
            WEEK => (moment.date() - days_since_sunday(moment.date()) as i32, 0),
            Self::Nanos(size) => (moment.date(), moment.time() - moment.time() % size),
            Self::Months(size) => {
                // Centuries and millennia start in a year that ends in 1.
                let (months, origin) = (months_and_day(moment).0, if size > 120 { 12 } else { 0 });
                (date_in_month((months - (months - origin).rem_euclid(size)).into(), 1)?, 0)
            }
        };
        Ok(Moment::from_date_and_time(date, time))
    }
}

fn to_nanos(moment: Moment) -> i128 {
    i128::from(moment.seconds) * i128::from(SECOND) + i128::from(moment.nanos)
}

pub(super) fn from_nanos(nanos: i128) -> Result<Moment, ValueError> {
    if let Ok(nanos) = i64::try_from(nanos) {
        return Ok(Moment::from_nanos(nanos));
    }
    let seconds = nanos.div_euclid(SECOND.into()).try_into().map_err(|_| ValueError::OutOfRange)?;
    Ok(Moment { seconds, nanos: nanos.rem_euclid(SECOND.into()) as u32 })
}

/// The months since the start of the year 0, and the day of the month.
fn months_and_day(moment: Moment) -> (i64, u32) {
    let (year, month, day) = civil_from_days(moment.date());
    (i64::from(year) * 12 + i64::from(month) - 1, day)
}

fn date_in_month(months: i128, day: u32) -> Result<i32, ValueError> {
    let months = i32::try_from(months).map_err(|_| ValueError::OutOfRange)?;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u32 + 1);
    let mut days = (day.min(28)..=day).rev();
    days.find_map(|day| days_from_civil(year, month, day).ok()).ok_or(ValueError::OutOfRange)
}

pub(super) fn days_since_sunday(date: i32) -> u32 {
    (i64::from(date) + 4).rem_euclid(7) as u32
}

/// From 1 for Monday to 7 for Sunday.
pub(super) fn iso_weekday(date: i32) -> u32 {
    (days_since_sunday(date) + 6) % 7 + 1
}

/// The year, and the day in it from 1.
pub(super) fn year_and_day(date: i32) -> (i32, u32) {
    let (year, ..) = civil_from_days(date);
    let earlier = i64::from(year) - 1;
    let first = earlier * 365 + earlier.div_euclid(4) - earlier.div_euclid(100)
        + earlier.div_euclid(400)
        - 719_162;
    (year, (i64::from(date) - first + 1) as u32)
}

/// The year and number of a week that belongs to the year of its day `deciding`.
fn week_of(deciding: i32) -> (i32, u32) {
    let (year, day) = year_and_day(deciding);
    (year, day.div_ceil(7))
}

/// An ISO week starts on Monday, and belongs to the year of its Thursday.
pub(super) fn iso_week(date: i32) -> (i32, u32) {
    week_of(date.saturating_add(4 - iso_weekday(date) as i32))
}

/// An American week starts on Sunday, and belongs to the year of its Saturday.
pub(super) fn american_week(date: i32) -> (i32, u32) {
    week_of(date.saturating_add(6 - days_since_sunday(date) as i32))
}
