//! The type that several values share.

use connector_core::{DataType as T, Field};

use super::Failure;

/// The type that holds the values of all of `types`, as for the branches of a `CASE`, the items of
/// an array or the sides of a `UNION ALL`. It's `NULL` if they all are.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a T>) -> Result<T, Failure> {
    types.into_iter().try_fold(T::Null, |common, next| {
        common_of_two(&common, next).ok_or_else(|| {
            Failure::new(format!("{common} and {next} have no common type; CAST one of them"))
        })
    })
}

fn common_of_two(a: &T, b: &T) -> Option<T> {
    let boxed = |a: &T, b: &T| common_of_two(a, b).map(Box::new);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (T::Null, other) | (other, T::Null) => other.clone(),
        (T::Char(a) | T::Varchar(a), T::Char(b) | T::Varchar(b)) => T::Varchar(*a.max(b)),
        (T::Binary(a) | T::Varbinary(a), T::Binary(b) | T::Varbinary(b)) => T::Varbinary(*a.max(b)),
        _ if a.is_numeric() && b.is_numeric() => common_number(a, b),
        (T::Time(a), T::Time(b)) => T::Time(*a.max(b)),
        (T::Timestamp(a), T::Timestamp(b)) => T::Timestamp(*a.max(b)),
        (T::Timestamp(a) | T::TimestampLtz(a), T::Timestamp(b) | T::TimestampLtz(b)) => {
            T::TimestampLtz(*a.max(b))
        }
        (T::Date, other) | (other, T::Date) if other.is_timestamp() => other.clone(),
        (T::Array(a), T::Array(b)) => T::Array(boxed(a, b)?),
        (T::Map(a, x), T::Map(b, y)) => T::Map(boxed(a, b)?, boxed(x, y)?),
        (T::Row(a), T::Row(b)) if a.len() == b.len() => {
            let field = |(a, b): (&Field, &Field)| {
                Some(Field::new(&a.name, common_of_two(&a.data_type, &b.data_type)?))
            };
            T::Row(a.iter().zip(b).map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

fn common_number(a: &T, b: &T) -> T {
    match (as_decimal(a), as_decimal(b)) {
        (Some((p, _)), Some((q, _))) if a.is_integer() && b.is_integer() => {
            if p > q { a } else { b }.clone()
        }
        (Some((p, s)), Some((q, t))) => {
            let whole = (p - s).max(q - t);
            let scale = s.max(t).min(38 - whole);
            T::Decimal(whole + scale, scale)
        }
        _ if [a, b].iter().all(|it| it.is_integer() || **it == T::Float) => T::Float,
        _ => T::Double,
    }
}

/// The precision and scale of an integer or a decimal.
pub(super) fn as_decimal(data_type: &T) -> Option<(u8, u8)> {
    match data_type {
        T::TinyInt => Some((3, 0)),
        T::SmallInt => Some((5, 0)),
        T::Int => Some((10, 0)),
        T::BigInt => Some((19, 0)),
        T::Decimal(precision, scale) => Some((*precision, *scale)),
        _ => None,
    }
}
