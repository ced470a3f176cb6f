use super::super::prelude::*;
use super::calendar::{DAY, UNITS, Unit};
use super::{like, moment};

builtins! {
    "TIMESTAMPADD", "TIMESTAMPADD(unit, n, time)", "The time `n` units later. A day that the month lacks becomes its last.", add;
    "TIMESTAMPDIFF", "TIMESTAMPDIFF(unit, from, to)", "The number of whole units between them, as an `INT`.", difference;
}

const MILLISECOND: i64 = 1_000_000;

/// Whether an `interval` can be added to a `time`.
pub(in super::super) fn can_shift(time: &T, interval: &T) -> bool {
    match interval {
        T::IntervalDayTime => time.is_timestamp() || matches!(time, T::Date | T::Time(_)),
        T::IntervalYearMonth => time.is_timestamp() || *time == T::Date,
        _ => false,
    }
}

/// `time + sign * interval`. A `DATE` moves by whole days only.
pub(in super::super) fn shift(
    time: Value<'_>,
    interval: Value<'_>,
    sign: i128,
) -> Result<Value<'static>, ValueError> {
    let (unit, count) = match (time, interval) {
        (Value::Date(_), Value::Millis(millis)) => (Unit::Nanos(DAY), millis / (DAY / MILLISECOND)),
        (_, Value::Millis(millis)) => (Unit::Nanos(MILLISECOND), millis),
        (_, Value::Months(months)) => (Unit::Months(1), months.into()),
        _ => return Err(ValueError::WrongKind),
    };
    like(time, unit.add(moment(time), sign * i128::from(count))?)
}

fn add(call: &Call<'_>) -> Binding {
    let mut signature = call.takes(&[P::Text, P::Integer, P::Temporal])?;
    let unit = call.keyword(0, &UNITS)?;
    let returns = match (signature.wants[2].clone(), unit) {
        (T::Time(_), Unit::Months(_)) => return Err(Failure::new("a TIME has no months")),
        (T::Date, Unit::Nanos(..DAY)) => T::Timestamp(6),
        (same, _) => same,
    };
    signature.wants[2] = returns.clone();
    Ok(signature.rows(returns, move |row, out| {
        out.value(like(row.get(2), unit.add(moment(row.get(2)), row.int(1).into())?)?)
    }))
}

fn difference(call: &Call<'_>) -> Binding {
    let mut signature = call.takes(&[P::Text, P::Temporal, P::Temporal])?;
    let (unit, common) = (call.keyword(0, &UNITS)?, common_type(&signature.wants[1..])?);
    signature.wants[1..].fill(common);
    Ok(signature.rows(T::Int, move |row, out| {
        out.int(unit.between(moment(row.get(1)), moment(row.get(2)))?)
    }))
}
