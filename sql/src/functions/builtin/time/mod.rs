//! Functions of dates and times.

mod calendar;
mod clock;
mod convert;
mod format;
mod parse;
mod parts;
mod pattern;
mod shift;

use connector_core::Zone;
use connector_core::text::Moment;

pub(super) use self::parts::round_to_unit;
pub(super) use self::shift::{can_shift, shift};
use super::prelude::*;

/// A date, a time or a timestamp as a count from 1970, with no zone applied.
fn moment(value: Value<'_>) -> Moment {
    match value {
        Value::Timestamp(moment) | Value::Instant(moment) => moment,
        Value::Date(days) => Moment::from_date_and_time(days, 0),
        Value::Time(nanos) => Moment::from_nanos(nanos),
        _ => Moment::from_nanos(0),
    }
}

/// What the clocks of `zone` show for a value.
fn wall_clock(value: Value<'_>, zone: &Zone) -> Moment {
    if let Value::Instant(instant) = value { zone.to_wall_clock(instant) } else { moment(value) }
}

/// The reverse of [`moment`]: a value of the same kind as `kind`.
fn like(kind: Value<'_>, moment: Moment) -> Result<Value<'static>, ValueError> {
    Ok(match kind {
        Value::Time(_) => Value::Time(moment.time()),
        // This refuses years outside 1 to 9999.
        Value::Date(_) => moment.to_ticks(0).map(|_| Value::Date(moment.date()))?,
        Value::Instant(_) => Value::Instant(moment),
        _ => Value::Timestamp(moment),
    })
}

/// `moment` with only `digits` digits after its seconds.
fn cut(moment: Moment, digits: u8) -> Moment {
    Moment { nanos: moment.nanos - moment.nanos % 10u32.pow((9 - digits).into()), ..moment }
}
