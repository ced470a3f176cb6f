//! The functions that write JSON.

use std::io::Write;

use connector_core::text::json::short_escape;
use connector_core::text::{self, Fraction};

use super::super::prelude::*;
use super::cursor;
use super::spell::{rewrite, sort_members, write_list, write_number, write_object, write_string};

builtins! {
    "JSON_STRING", "JSON_STRING(x)", "Any value as JSON.", |call| {
        let (signature, shapes) = (call.takes(&[P::Any])?, Shape::of_arguments(call)?);
        Ok(signature.rows(T::STRING, move |row, out| out.write(|out| shapes[0].write(row.get(0), out))))
    };
    "JSON_OBJECT", "JSON_OBJECT([KEY] 'key' VALUE x, ... [{NULL | ABSENT} ON NULL])", "An object, with its keys sorted.", json_object;
    "JSON_ARRAY", "JSON_ARRAY(x, ... [{NULL | ABSENT} ON NULL])", "An array, by default without the NULLs.", json_array;
    "JSON", "JSON(text)", "Text that `JSON_OBJECT` and `JSON_ARRAY` take as JSON, and not as a string.", |call| {
        Ok(call.takes(&[P::Text])?.rows(T::STRING, |row, out| match row.text(0).trim_ascii() {
            "" => out.null(),
            text => {
                let bad = |stop| Failure::new(format!("{}: {}", Failure::from(stop), quoted(text)));
                out.write(|out| cursor(text).only().and_then(|raw| rewrite(raw, out)).map_err(bad))
            }
        }))
    };
    "JSON_QUOTE", "JSON_QUOTE(text)", "A JSON string in ASCII.",
        |call| Ok(call.takes(&[P::Text])?.rows(T::STRING, |row, out| out.append(|out| quote(row.text(0), out))));
}

/// How the values of one type are written.
enum Shape {
    Scalar,
    /// Text that is JSON already.
    Raw,
    Array(Box<Shape>),
    Map(Box<Shape>),
    /// Each field's name, place and shape, by name.
    Row(Vec<(String, (usize, Shape))>),
}

impl Shape {
    fn of_arguments(call: &Call<'_>) -> Result<Vec<Self>, Failure> {
        let shapes = call
            .arguments
            .iter()
            .map(|it| if it.is_json { Ok(Self::Raw) } else { Self::of(&it.data_type) });
        shapes.collect()
    }

    fn of(data_type: &T) -> Result<Self, Failure> {
        Ok(match data_type {
            T::Array(item) => Self::Array(Self::of(item)?.into()),
            T::Map(key, value) if key.is_text() => Self::Map(Self::of(value)?.into()),
            T::Map(..) => {
                return Err(Failure::new(format!("the keys of {data_type} must be strings")));
            }
            T::Row(fields) => {
                let members = fields.iter().enumerate();
                let members = members
                    .map(|(at, field)| Ok((field.name.clone(), (at, Self::of(&field.data_type)?))));
                Self::Row(sort_members(members.collect::<Result<_, Failure>>()?))
            }
            _ => Self::Scalar,
        })
    }

    fn write(&self, value: Value<'_>, out: &mut Vec<u8>) -> Pushed {
        match (self, value) {
            (Self::Raw, Value::Text(json)) => out.extend_from_slice(json.as_bytes()),
            (Self::Array(shape), Value::Array(items)) => {
                write_list(b"[]", items.iter(), out, |item, out| shape.write(item, out))?;
            }
            (Self::Map(shape), Value::Map(items)) => {
                let members = items.entries().map(|entry| match entry {
                    (Value::Text(key), value) => Ok((key, value)),
                    _ => Err(Failure::new("a map's key is NULL")),
                });
                let members = sort_members(members.collect::<Result<_, _>>()?);
                write_object(members, out, |value, out| shape.write(value, out))?;
            }
            (Self::Row(members), Value::Row(fields, row)) => {
                let members = members.iter().map(|(name, member)| (name, member));
                write_object(members, out, |(at, shape), out| {
                    shape.write(fields[*at].get(row), out)
                })?;
            }
            _ => write_scalar(value, out),
        }
        Ok(())
    }
}

fn write_scalar(value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Text(text) => write_string(text.as_bytes(), out),
        Value::Boolean(_) | Value::Int(_) | Value::Months(_) | Value::Millis(_) => {
            value.write_plain(out)
        }
        Value::Float(x) => write_scalar(Value::Double(x.into()), out),
        Value::Double(f64::MIN..=f64::MAX) | Value::Decimal(..) => {
            // The plain spelling has at most 41 bytes.
            let (start, mut plain) = (out.len(), [0; 48]);
            value.write_plain(out);
            let length = out.len() - start;
            plain[..length].copy_from_slice(&out[start..]);
            out.truncate(start);
            write_number(&plain[..length], out);
        }
        _ => {
            out.push(b'"');
            match value {
                Value::Timestamp(moment) | Value::Instant(moment) => {
                    text::write_timestamp(moment, b'T', Fraction::Trimmed, out);
                    out.extend(matches!(value, Value::Instant(_)).then_some(b'Z'));
                }
                _ => value.write_plain(out),
            }
            out.push(b'"');
        }
    }
}

fn keeps_nulls(call: &Call<'_>) -> Result<bool, Failure> {
    call.keyword(0, &[("NULL", true), ("ABSENT", false)])
}

fn json_object(call: &Call<'_>) -> Binding {
    let signature = call.takes_many(&[P::Text], P::Any)?.sees_nulls();
    let (keeps_nulls, shapes) = (keeps_nulls(call)?, Shape::of_arguments(call)?);
    let members =
        (2..shapes.len()).step_by(2).map(|at| Some((call.constant_text(at - 1)?.to_owned(), at)));
    let members = members
        .collect::<Option<_>>()
        .ok_or_else(|| Failure::new("each key must be a constant string"))?;
    let members = sort_members(members);
    Ok(signature.rows(T::STRING, move |row, out| {
        let present = members
            .iter()
            .map(|(key, at)| (key, *at))
            .filter(|(_, at)| keeps_nulls || row.has(*at));
        out.write(|out| write_object(present, out, |at, out| shapes[at].write(row.get(at), out)))
    }))
}

fn json_array(call: &Call<'_>) -> Binding {
    let signature = call.takes_many(&[P::Text], P::Any)?.sees_nulls();
    let (keeps_nulls, shapes) = (keeps_nulls(call)?, Shape::of_arguments(call)?);
    Ok(signature.rows(T::STRING, move |row, out| {
        let present = (1..shapes.len()).filter(|&at| keeps_nulls || row.has(at));
        out.write(|out| {
            write_list(b"[]", present, out, |at, out| shapes[at].write(row.get(at), out))
        })
    }))
}

fn quote(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for unit in text.encode_utf16() {
        let byte = u8::try_from(unit).unwrap_or(0);
        match (byte, short_escape(byte)) {
            (_, Some(letter)) => out.extend([b'\\', letter]),
            (b' '..=0x7F, _) => out.push(byte),
            _ => _ = write!(out, "\\u{unit:04x}"),
        }
    }
    out.push(b'"');
}
