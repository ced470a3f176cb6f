use connector_core::text::Moment;

use super::super::prelude::*;
use super::cut;

builtins! {
    "CURRENT_TIMESTAMP", "CURRENT_TIMESTAMP", "The instant at which the row's batch is handled, as a `TIMESTAMP_LTZ(3)`.", instant;
    "NOW", "NOW()", "The same as `CURRENT_TIMESTAMP`.", instant;
    "CURRENT_ROW_TIMESTAMP", "CURRENT_ROW_TIMESTAMP()", "The same as `CURRENT_TIMESTAMP`.", instant;
    "PROCTIME", "PROCTIME()", "The same as `CURRENT_TIMESTAMP`.", instant;
    "LOCALTIMESTAMP", "LOCALTIMESTAMP", "The local date and time, as a `TIMESTAMP(3)`.",
        |call| local(call, T::Timestamp(3), Value::Timestamp);
    "CURRENT_DATE", "CURRENT_DATE", "The local date.", |call| local(call, T::Date, |now| Value::Date(now.date()));
    "CURRENT_TIME", "CURRENT_TIME", "The local time of day, in whole seconds.", time;
    "LOCALTIME", "LOCALTIME", "The same as `CURRENT_TIME`.", time;
}

/// Reads the clock once for each batch.
pub(super) fn now(
    call: &Call<'_>,
    returns: T,
    value: impl Fn(Moment) -> Value<'static> + Send + Sync + 'static,
) -> Binding {
    let bound = call.takes(&[])?.rows_with(returns, move |now: &mut Option<_>, _, out| {
        out.value(*now.get_or_insert_with(|| value(cut(Moment::now(), 3))))
    });
    Ok(bound.volatile())
}

fn instant(call: &Call<'_>) -> Binding {
    now(call, T::TimestampLtz(3), Value::Instant)
}

fn local(call: &Call<'_>, returns: T, value: fn(Moment) -> Value<'static>) -> Binding {
    let zone = call.zone.clone();
    now(call, returns, move |now| value(zone.to_wall_clock(now)))
}

fn time(call: &Call<'_>) -> Binding {
    local(call, T::Time(0), |now| Value::Time(cut(now, 0).time()))
}
