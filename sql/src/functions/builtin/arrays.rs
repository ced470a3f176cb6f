use std::cmp::Ordering;
use std::iter::once;

use super::comparison::{all_alike, best};
use super::nested::item_type;
use super::order::{compare, distinct_by, is_null, same, sorted};
use super::prelude::*;

builtins! {
    "ARRAY_CONTAINS", "ARRAY_CONTAINS(array, x)", "Whether `x` is an item; `x` may be NULL.",
        |call| with_item(call, Some(T::Boolean), |row, out| out.boolean(row.items(0).any(|item| same(item, row.get(1)))));
    "ARRAY_POSITION", "ARRAY_POSITION(array, x)", "The place of the first `x`, from 1, or 0.",
        |call| with_item(call, Some(T::Int), |row, out| match row.get(1) {
            Value::Null => out.null(),
            needle => out.int(row.items(0).position(|item| same(item, needle)).map_or(0, |at| at + 1)),
        });
    "ARRAY_APPEND", "ARRAY_APPEND(array, x)", "The array with `x` at its end.",
        |call| with_item(call, None, |row, out| out.nested(row.items(0).chain(once(row.get(1)))));
    "ARRAY_PREPEND", "ARRAY_PREPEND(array, x)", "The array with `x` at its start.",
        |call| with_item(call, None, |row, out| out.nested(once(row.get(1)).chain(row.items(0))));
    "ARRAY_REMOVE", "ARRAY_REMOVE(array, x)", "The array without any `x`.",
        |call| with_item(call, None, |row, out| out.nested(row.items(0).filter(|item| !same(*item, row.get(1)))));
    "ARRAY_DISTINCT", "ARRAY_DISTINCT(array)", "The first of each value.",
        |call| rearrange(call, &[], &[], |row, out| push_distinct(row.items(0), out));
    "ARRAY_REVERSE", "ARRAY_REVERSE(array)", "The items, last first.",
        |call| rearrange(call, &[], &[], |row, out| out.nested(row.items(0).collect::<Vec<_>>().into_iter().rev()));
    "ARRAY_SORT", "ARRAY_SORT(array[, ascending[, nulls_first]])", "The items in order. NULL is the smallest unless you say otherwise.",
        |call| rearrange(call, &[], &[P::Boolean, P::Boolean], sort);
    "ARRAY_SLICE", "ARRAY_SLICE(array, first[, last])", "The items from `first` to `last`. Negative places count from the end.",
        |call| rearrange(call, &[P::Integer], &[P::Integer], slice);
    "ARRAY_CONCAT", "ARRAY_CONCAT(array, ...)", "All the arrays' items.", |call| {
        let (signature, common) = all_alike(call.takes_many(&[P::Array], P::Array)?)?;
        Ok(signature.rows(common, |row, out| out.nested((0..row.values().len()).flat_map(|index| row.items(index)))))
    };
    "ARRAY_UNION", "ARRAY_UNION(a, b)", "The distinct items of both.",
        |call| of_two(call, |row, out| push_distinct(row.items(0).chain(row.items(1)), out));
    "ARRAY_INTERSECT", "ARRAY_INTERSECT(a, b)", "The distinct items of `a` that `b` has.",
        |call| of_two(call, |row, out| filter_by_second(row, true, out));
    "ARRAY_EXCEPT", "ARRAY_EXCEPT(a, b)", "The distinct items of `a` that `b` lacks.",
        |call| of_two(call, |row, out| filter_by_second(row, false, out));
    "ARRAY_MAX", "ARRAY_MAX(array)", "The largest item.",
        |call| pick(call, |row, out| out.value(best(row.items(0), Ordering::Greater)));
    "ARRAY_MIN", "ARRAY_MIN(array)", "The smallest item that isn't NULL.",
        |call| pick(call, |row, out| out.value(best(row.items(0), Ordering::Less)));
    "ELEMENT", "ELEMENT(array)", "The only item, or NULL if there is none. More than one fails the row.",
        |call| pick(call, |row, out| match row.items(0).count() {
            ..=1 => out.value(row.items(0).next().unwrap_or(Value::Null)),
            count => Err(Failure::new(format!("the array has {count} items"))),
        });
    "ARRAY_JOIN", "ARRAY_JOIN(strings, separator[, for_null])", "The strings joined. NULLs are left out unless `for_null` is given.",
        join;
}

type Body = fn(Row<'_>, &mut Output) -> Pushed;

/// A function of an array and a value that may be NULL. It gives an array unless `returns` is set.
fn with_item(call: &Call<'_>, returns: Option<T>, body: Body) -> Binding {
    let mut signature = call.takes(&[P::Array, P::Any])?.sees_nulls();
    let item = common_type([&item_type(&signature.wants[0]), &signature.wants[1]])?;
    let array = T::Array(item.clone().into());
    signature.wants = vec![array.clone(), item];
    let returns = returns.unwrap_or(array);
    Ok(signature
        .rows(returns, move |row, out| if row.has(0) { body(row, out) } else { out.null() }))
}

fn rearrange(call: &Call<'_>, needed: &[P], optional: &[P], body: Body) -> Binding {
    let signature = call.takes_optional(&[&[P::Array], needed].concat(), optional)?;
    let returns = signature.wants[0].clone();
    Ok(signature.rows(returns, body))
}

fn of_two(call: &Call<'_>, body: Body) -> Binding {
    let (signature, common) = all_alike(call.takes(&[P::Array, P::Array])?)?;
    Ok(signature.rows(common, body))
}

fn pick(call: &Call<'_>, body: Body) -> Binding {
    let signature = call.takes(&[P::Array])?;
    let returns = item_type(&signature.wants[0]);
    Ok(signature.rows(returns, body))
}

fn push_distinct<'a>(items: impl Iterator<Item = Value<'a>>, out: &mut Output) -> Pushed {
    out.nested(distinct_by(items, |item| item))
}

fn filter_by_second(row: Row<'_>, wanted: bool, out: &mut Output) -> Pushed {
    let second = sorted(row.items(1));
    let has = |item: Value<'_>| second.binary_search_by(|other| compare(*other, item)).is_ok();
    push_distinct(row.items(0).filter(|item| has(*item) == wanted), out)
}

fn sort(row: Row<'_>, out: &mut Output) -> Pushed {
    let flag =
        |index, default| if let Value::Boolean(flag) = row.get(index) { flag } else { default };
    let ascending = flag(1, true);
    let mut items = sorted(row.items(0));
    if !ascending {
        items.reverse();
    }
    items.sort_by_key(|item| is_null(*item) != flag(2, ascending));
    out.nested(items)
}

fn slice(row: Row<'_>, out: &mut Output) -> Pushed {
    let count = row.items(0).count() as i64;
    let place = |given: i64| if given < 0 { given + count + 1 } else { given }.max(1) as usize;
    out.nested(row.items(0).take(place(row.int_or(2, count))).skip(place(row.int(1)) - 1))
}

fn join(call: &Call<'_>) -> Binding {
    let signature = call.takes_optional(&[P::Array, P::Text], &[P::Text])?;
    if !matches!(item_type(&signature.wants[0]), T::Null | T::Char(_) | T::Varchar(_)) {
        return Err(Failure::new("the items must be strings; use CAST(... AS ARRAY<STRING>)"));
    }
    Ok(signature.rows(T::STRING, |row, out| {
        let for_null = row.has(2).then(|| row.text(2));
        let texts = row
            .items(0)
            .filter_map(|item| if let Value::Text(text) = item { Some(text) } else { for_null });
        out.concat(texts.flat_map(|text| [row.text(1), text]).skip(1))
    }))
}
