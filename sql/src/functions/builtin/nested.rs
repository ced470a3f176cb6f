//! Making arrays, maps and rows, and reading their parts.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_arith::boolean;
use connector_core::Field;
use connector_core::arrow::array::cast::AsArray;
use connector_core::arrow::array::{Array, StructArray, new_null_array};
use connector_core::arrow::schema::Fields;
use connector_core::arrow::select::nullif::nullif;
use connector_core::options::suggestion;

use super::broadcast;
use super::comparison::all_alike;
use super::order::{distinct_by, same};
use super::prelude::*;
use crate::functions::{Outcome, Signature};

builtins! {
    "ARRAY", "ARRAY[a, ...]", "An array.", |call| {
        let (signature, item) = all_alike(call.takes_many(&[P::Any], P::Any)?)?;
        Ok(signature.sees_nulls().rows(T::Array(item.into()), |row, out| out.nested(row.values().iter().copied())))
    };
    "MAP", "MAP[key, value, ...]", "A map. Of two equal keys, the later one's value counts.", map;
    "ROW", "ROW(a, ...)", "A row, whose fields are called `EXPR$0` and so on.", row;
    "FIELD", "row.name", "A row's field.", field;
    "ITEM", "array[n], map[key]", "An array's item, counting from 1, or a map's value. NULL if there is none.", item;
    "CARDINALITY", "CARDINALITY(array), CARDINALITY(map)", "The number of items.", |call| {
        let is_map = call.types().any(|it| matches!(it, T::Map(..)));
        let signature = call.takes(&[if is_map { P::Map } else { P::Array }])?;
        Ok(signature.rows(T::Int, |row, out| out.int(row.list(0).map_or(0, |items| items.range().len()))))
    };
    "MAP_KEYS", "MAP_KEYS(map)", "The keys, as an array.", |call| {
        let (signature, key, _) = one_map(call)?;
        Ok(signature.rows(T::Array(key.into()), |row, out| out.nested(row.entries(0).map(|entry| entry.0))))
    };
    "MAP_VALUES", "MAP_VALUES(map)", "The values, as an array.", |call| {
        let (signature, _, value) = one_map(call)?;
        Ok(signature.rows(T::Array(value.into()), |row, out| out.nested(row.entries(0).map(|entry| entry.1))))
    };
    "MAP_ENTRIES", "MAP_ENTRIES(map)", "An array of rows with the fields `key` and `value`.", |call| {
        let signature = call.takes(&[P::Map])?;
        let entries = T::Array(item_type(&signature.wants[0]).into());
        Ok(signature.columns(entries, |operands, rows| Ok(operands[0].to_column(rows)?.into())))
    };
    "MAP_FROM_ARRAYS", "MAP_FROM_ARRAYS(keys, values)", "A map from two arrays of one length.", map_from_arrays;
    "MAP_UNION", "MAP_UNION(map, ...)", "All the entries. Of two equal keys, the later one's value counts.", |call| {
        let (signature, common) = all_alike(call.takes_many(&[P::Map], P::Map)?)?;
        Ok(signature.rows(common, |row, out| {
            push_map((0..row.values().len()).flat_map(|index| row.entries(index)), out)
        }))
    };
}

pub(super) fn item_type(list: &T) -> T {
    list.item().unwrap_or(T::Null)
}

/// Adds a map of `entries`, with one value for each key.
pub(super) fn push_map<'a>(
    entries: impl Iterator<Item = (Value<'a>, Value<'a>)>,
    out: &mut Output,
) -> Pushed {
    out.pairs(distinct_by(entries, |(key, _)| key))
}

fn one_map(call: &Call<'_>) -> Result<(Signature, T, T), Failure> {
    let signature = call.takes(&[P::Map])?;
    match signature.wants[0].clone() {
        T::Map(key, value) => Ok((signature, *key, *value)),
        _ => Err(ValueError::WrongKind.into()),
    }
}

fn map(call: &Call<'_>) -> Binding {
    let mut signature = call.takes_many(&[P::Any, P::Any], P::Any)?.sees_nulls();
    if !call.arguments.len().is_multiple_of(2) {
        return Err(Failure::new("the last key has no value"));
    }
    let key = common_type(call.types().step_by(2))?;
    let value = common_type(call.types().skip(1).step_by(2))?;
    signature.wants =
        [&key, &value].into_iter().cycle().take(call.arguments.len()).cloned().collect();
    let keys = (0..call.arguments.len()).step_by(2).filter_map(|index| call.constant_text(index));
    let known_distinct = keys.collect::<HashSet<_>>().len() * 2 == call.arguments.len();
    Ok(signature.rows(T::Map(key.into(), value.into()), move |row, out| {
        let entries = row.values().as_chunks().0.iter().map(|&[key, value]| (key, value));
        if known_distinct { out.pairs(entries) } else { push_map(entries, out) }
    }))
}

fn map_from_arrays(call: &Call<'_>) -> Binding {
    let signature = call.takes(&[P::Array, P::Array])?;
    let [key, value] = [0, 1].map(|index| Box::new(item_type(&signature.wants[index])));
    Ok(signature.rows(T::Map(key, value), |row, out| {
        match [0, 1].map(|index| row.items(index).count()) {
            [keys, values] if keys == values => push_map(row.items(0).zip(row.items(1)), out),
            [keys, values] => Err(Failure::new(format!("{keys} keys for {values} values"))),
        }
    }))
}

fn row(call: &Call<'_>) -> Binding {
    let field =
        |(index, data_type): (usize, &T)| Field::new(format!("EXPR${index}"), data_type.clone());
    let fields: Vec<_> = call.types().enumerate().map(field).collect();
    let arrow: Fields = fields.iter().map(Field::to_arrow).collect();
    Ok(call.takes_many(&[P::Any], P::Any)?.columns(T::Row(fields), move |operands, rows| {
        let columns =
            operands.iter().map(|operand| operand.to_column(rows)).collect::<Result<_, _>>()?;
        let values = StructArray::try_new(arrow.clone(), columns, None)?;
        Ok(Outcome { values: Arc::new(values), failures: Vec::new() })
    }))
}

fn field(call: &Call<'_>) -> Binding {
    let signature = call.takes(&[P::Any, P::Text])?;
    let name =
        call.constant_text(1).ok_or_else(|| Failure::new("a field's name must be constant"))?;
    let of = &signature.wants[0];
    let fields = if let T::Row(fields) = of { &fields[..] } else { &[] };
    let index = fields.iter().position(|field| field.name == name).ok_or_else(|| {
        let hint = suggestion(name, fields.iter().map(|field| &field.name));
        Failure::new(format!("{of} has no field `{name}`{hint}"))
    })?;
    let returns = fields[index].data_type.clone();
    let arrow = returns.to_arrow();
    Ok(signature.columns(returns, move |operands, rows| {
        let parent = operands[0].array();
        let child = parent.as_struct_opt().map(|parent| parent.column(index));
        match child.filter(|child| !child.data_type().is_null()) {
            None => Ok(new_null_array(&arrow, rows).into()),
            Some(child) if parent.null_count() == 0 => broadcast(child.clone(), rows),
            Some(child) => broadcast(nullif(child, &boolean::is_null(parent)?)?, rows),
        }
    }))
}

fn item(call: &Call<'_>) -> Binding {
    match call.types().next() {
        Some(T::Row(_)) => field(call),
        Some(T::Map(key, value)) => {
            let mut signature = call.takes(&[P::Map, P::Any])?;
            let key = common_type([key, &signature.wants[1]])?;
            signature.wants = vec![T::Map(key.clone().into(), value.clone()), key];
            Ok(signature.rows((**value).clone(), |row, out| {
                let found = row.entries(0).filter(|(key, _)| same(*key, row.get(1))).last();
                out.value(found.map_or(Value::Null, |(_, value)| value))
            }))
        }
        _ if call.constant_int(1).is_some_and(|place| place < 1) => {
            Err(Failure::new("an array's items are counted from 1"))
        }
        _ => {
            let signature = call.takes(&[P::Array, P::Integer])?;
            let returns = item_type(&signature.wants[0]);
            Ok(signature.rows(returns, |row, out| {
                let skipped = usize::try_from(row.int(1).saturating_sub(1)).ok();
                out.value(skipped.and_then(|count| row.items(0).nth(count)).unwrap_or(Value::Null))
            }))
        }
    }
}
