//! Which pairs of scalar types convert unasked, and which need no work.

use crate::DataType as T;

/// Whether `from` goes into a sink's column of type `to` without a `CAST`.
pub(super) fn is_assignable(from: &T, to: &T) -> bool {
    match to {
        T::Char(_) | T::Varchar(_) => from.is_text(),
        T::Binary(_) | T::Varbinary(_) => from.is_binary(),
        T::SmallInt => matches!(from, T::TinyInt),
        T::Int => matches!(from, T::TinyInt | T::SmallInt),
        T::BigInt => from.is_integer(),
        T::Float => from.is_numeric() && *from != T::Double,
        T::Double | T::Decimal(..) => from.is_numeric(),
        T::Date => matches!(from, T::Timestamp(_)),
        T::Time(_) => matches!(from, T::Time(_) | T::Timestamp(_)),
        T::Timestamp(_) | T::TimestampLtz(_) => from.is_timestamp(),
        _ => false,
    }
}

/// Whether every value of `from` is the same value in `to`.
pub(super) fn keeps_values(from: &T, to: &T) -> bool {
    match (from, to) {
        (T::Char(from) | T::Varchar(from), T::Varchar(to))
        | (T::Binary(from) | T::Varbinary(from), T::Varbinary(to)) => from <= to,
        (T::Time(from), T::Time(to))
        | (T::Timestamp(from), T::Timestamp(to))
        | (T::TimestampLtz(from), T::TimestampLtz(to)) => from <= to,
        _ => false,
    }
}

/// Why there is no such cast, and what to write instead.
pub(super) fn refusal(from: &T, to: &T, is_explicit: bool) -> String {
    if is_explicit {
        return format!("{from} doesn't become {to} without CAST(... AS {to})");
    }
    let advice = if from.is_numeric() && to.is_timestamp() {
        "; use TO_TIMESTAMP_LTZ(n, 0) for seconds, or TO_TIMESTAMP_LTZ(n, 3) for milliseconds"
    } else if from.is_timestamp() && to.is_numeric() {
        "; use UNIX_TIMESTAMP(CAST(... AS STRING)) for seconds"
    } else {
        ""
    };
    format!("can't cast {from} to {to}{advice}")
}
