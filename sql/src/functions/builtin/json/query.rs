//! The functions that read JSON.

use connector_core::cast::{Cast, Flavor};
use connector_core::text::json::{Scanned, Stop};
use connector_core::text::{Locale, write_int};

use super::super::prelude::*;
use super::super::prepared::Recent;
use super::path::{Found, Path, count_children};
use super::spell::{rewrite, write_list, write_scalar};
use super::{MAX_DEPTH, cursor};

builtins! {
    "JSON_VALUE", "JSON_VALUE(json, path [RETURNING type] [{NULL | ERROR | DEFAULT x} ON {EMPTY | ERROR}])",
        "The string, number or boolean at the path, by default as a string.", json_value;
    "JSON_QUERY",
        "JSON_QUERY(json, path [RETURNING ARRAY<STRING>] [WITH [[UN]CONDITIONAL] ARRAY WRAPPER] [{NULL | ERROR | EMPTY ARRAY | EMPTY OBJECT} ON {EMPTY | ERROR}])",
        "The object or array at the path, as JSON.", json_query;
    "JSON_EXISTS", "JSON_EXISTS(json, path [{TRUE | FALSE | UNKNOWN | ERROR} ON ERROR])",
        "Whether there is a value other than `null` at the path.", json_exists;
    "IS JSON", "text IS [NOT] JSON [VALUE | SCALAR | ARRAY | OBJECT]", "Whether it's JSON of that kind; never NULL.", is_json;
    "JSON_UNQUOTE", "JSON_UNQUOTE(text)", "What a JSON string stands for. Other text stays as it is.", |call| {
        Ok(call.takes(&[P::Text])?.rows(T::STRING, |row, out| match cursor(row.text(0)).only() {
            Ok(raw) if raw == row.text(0) && raw.starts_with('"') => out.append(|out| write_scalar(raw, out)),
            _ => out.text(row.text(0)),
        }))
    };
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::TooDeep => Self::new(format!("the JSON nests more than {MAX_DEPTH} deep")),
            _ => Self::new("the text isn't JSON"),
        }
    }
}

/// The result, or `None` for malformed JSON. JSON that is too deep may be valid, so it fails the row.
fn if_valid<V>(scanned: Scanned<V>) -> Result<Option<V>, Failure> {
    match scanned {
        Err(Stop::TooDeep) => Err(Stop::TooDeep.into()),
        other => Ok(other.ok()),
    }
}

/// Why a path has no answer: which of `ON EMPTY` and `ON ERROR` applies, and the reason.
#[derive(Clone, Copy)]
struct Miss {
    is_error: bool,
    reason: &'static str,
}

impl Miss {
    fn failure(self, row: Row<'_>) -> Failure {
        Failure::new(format!(
            "{}: path {} of {}",
            self.reason,
            quoted(row.text(1)),
            quoted(row.text(0))
        ))
    }
}

#[derive(Default)]
struct Scratch {
    recent: Recent<Path>,
    found: Found,
    made: Vec<u8>,
    scalar: Vec<u8>,
}

/// What the path led to, as JSON text, and the miss to report if the caller can't use that.
type Answer<'a> = Result<(&'a str, Miss), Miss>;

fn look_up<'a>(
    path: &Path,
    text: &'a str,
    found: &mut Found,
    made: &'a mut Vec<u8>,
) -> Result<Answer<'a>, Failure> {
    let miss = |reason| Miss { is_error: !path.is_lax, reason };
    if if_valid(path.find(text, found))?.is_none() {
        return Ok(Err(miss("the text isn't JSON")));
    }
    let first = found.values.first().map(|range| &text[range.clone()]);
    made.clear();
    let raw = match first {
        _ if text.trim_ascii() == "null" => {
            return Ok(Err(Miss { is_error: true, reason: "the document is null" }));
        }
        _ if path.is_list() && (found.is_reached || path.is_lax) => {
            write_list(b"[]", &found.values, made, |range, made| {
                made.extend_from_slice(text[range.clone()].as_bytes());
                check_size(made.len())
            })?;
            str::from_utf8(made).ok()
        }
        Some(raw) if path.counts => count_children(cursor(raw)).ok().and_then(|count| {
            write_int(count, made);
            str::from_utf8(made).ok()
        }),
        first => first.filter(|raw| *raw != "null"),
    };
    Ok(raw
        .map(|raw| (raw, miss("the value is of another kind")))
        .ok_or(miss("there is no such value")))
}

/// Binds a function whose first arguments are a document and a path, followed by `clauses`.
fn bind(
    call: &Call<'_>,
    clauses: usize,
    returns: T,
    body: impl Fn(Answer<'_>, &mut Vec<u8>, Row<'_>, &mut Output) -> Pushed + Send + Sync + 'static,
) -> Binding {
    let signature = call.takes_optional(&[P::Text, P::Text], &vec![P::Any; clauses])?.sees_nulls();
    let path = Prepared::new(call, 1, "", Path::parse)?;
    Ok(signature.rows_with(returns, move |scratch: &mut Scratch, row, out| {
        if !row.has(0) || !row.has(1) {
            return out.null();
        }
        let Scratch { recent, found, made, scalar } = scratch;
        scalar.clear();
        body(look_up(path.get(row, recent)?, row.text(0), found, made)?, scalar, row, out)
    }))
}

/// The type of the argument that stands for `RETURNING`.
fn returning(call: &Call<'_>, index: usize) -> T {
    call.types().nth(index).filter(|it| **it != T::Null).cloned().unwrap_or(T::STRING)
}

fn json_value(call: &Call<'_>) -> Binding {
    let returns = returning(call, 2);
    if returns.is_nested() || returns.is_binary() {
        return Err(Failure::new(format!("it can't return {returns}")));
    }
    // `NULL` is a default of NULL, so a clause either fails or casts the argument after it.
    let clause = |index: usize| -> Result<_, Failure> {
        let fails = call.keyword(index, &[("NULL", false), ("DEFAULT", false), ("ERROR", true)])?;
        let default = call.types().nth(index + 1).unwrap_or(&T::Null);
        Ok((fails, index + 1, Cast::new(default, &returns, call.zone, Flavor::Explicit)?))
    };
    let clauses = [clause(3)?, clause(5)?];
    let (locale, is_text) = (Locale::new(call.zone), returns.is_text());
    bind(call, 5, returns, move |answer, scalar, row, out| {
        let miss = match answer {
            Ok((raw, miss)) if raw.starts_with(['{', '[']) => miss,
            Ok((raw, _)) if is_text => return out.append(|out| write_scalar(raw, out)),
            Ok((raw, _)) => {
                write_scalar(raw, scalar);
                match out.builder().push_text(&String::from_utf8_lossy(scalar), &locale) {
                    Ok(()) => return Ok(()),
                    Err(_) => {
                        Miss { is_error: true, reason: "the value doesn't fit the RETURNING type" }
                    }
                }
            }
            Err(miss) => miss,
        };
        match &clauses[usize::from(miss.is_error)] {
            (true, ..) => Err(miss.failure(row)),
            (false, default, cast) => Ok(cast.push(row.get(*default), out.builder())?),
        }
    })
}

fn json_query(call: &Call<'_>) -> Binding {
    type Wraps = fn(&str) -> bool;
    let wrappers: [(_, Wraps); 3] = [
        ("WITHOUT", |_| false),
        ("CONDITIONAL", |raw| !raw.starts_with('[')),
        ("UNCONDITIONAL", |_| true),
    ];
    let wraps = call.keyword(2, &wrappers)?;
    let fallbacks = [
        ("NULL", Some("")),
        ("EMPTY ARRAY", Some("[]")),
        ("EMPTY OBJECT", Some("{}")),
        ("ERROR", None),
    ];
    let clauses = [call.keyword(3, &fallbacks)?, call.keyword(4, &fallbacks)?];
    let returns = returning(call, 5);
    let as_array = matches!(&returns, T::Array(item) if item.is_text());
    if !as_array && !returns.is_text() {
        return Err(Failure::new(format!("it returns STRING or ARRAY<STRING>, not {returns}")));
    }
    bind(call, 4, returns, move |answer, json, row, out| {
        let starts: &[char] = if as_array { &['['] } else { &['{', '['] };
        match answer {
            Ok((raw, _)) if wraps(raw) => write_list(b"[]", [raw], json, rewrite)?,
            Ok((raw, _)) if raw.starts_with(starts) => rewrite(raw, json)?,
            Ok((_, miss)) | Err(miss) => match clauses[usize::from(miss.is_error)] {
                None => return Err(miss.failure(row)),
                Some("") => return out.null(),
                Some(empty) => json.extend_from_slice(empty.as_bytes()),
            },
        }
        if as_array { push_items(&String::from_utf8_lossy(json), out) } else { out.concat([json]) }
    })
}

/// Adds the items of a JSON array as strings.
fn push_items(json: &str, out: &mut Output) -> Pushed {
    let mut raws = Vec::new();
    cursor(json).children(|_, item| item.raw().map(|raw| raws.push(raw)))?;
    for items in out.builder().children() {
        for raw in &raws {
            match *raw {
                "null" => items.push_null(),
                _ => items.push_with(|out| -> Pushed {
                    write_scalar(raw, out);
                    Ok(())
                })?,
            }
        }
    }
    Ok(out.builder().end_nested()?)
}

fn json_exists(call: &Call<'_>) -> Binding {
    let choices = [
        ("FALSE", Some(Some(false))),
        ("TRUE", Some(Some(true))),
        ("UNKNOWN", Some(None)),
        ("ERROR", None),
    ];
    let on_error = call.keyword(2, &choices)?;
    bind(call, 1, T::Boolean, move |answer, _, row, out| match answer {
        Err(miss) if miss.is_error => out
            .value(on_error.ok_or_else(|| miss.failure(row))?.map_or(Value::Null, Value::Boolean)),
        _ => out.boolean(answer.is_ok()),
    })
}

fn is_json(call: &Call<'_>) -> Binding {
    type IsKind = fn(&str) -> bool;
    let kinds: [(_, IsKind); 4] = [
        ("VALUE", |_| true),
        ("SCALAR", |raw| !raw.starts_with(['{', '['])),
        ("ARRAY", |raw| raw.starts_with('[')),
        ("OBJECT", |raw| raw.starts_with('{')),
    ];
    let signature = call.takes_optional(&[P::Text], &[P::Text])?.sees_nulls();
    let is_kind = call.keyword(1, &kinds)?;
    Ok(signature.rows(T::Boolean, move |row, out| {
        out.boolean(if_valid(cursor(row.text(0)).only())?.is_some_and(is_kind))
    }))
}
