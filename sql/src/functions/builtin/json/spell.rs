//! Writes JSON as Flink's functions do: no spaces, sorted keys, and Java's `BigDecimal` numbers.

use std::io::Write;

use connector_core::text::json::{self, Astral, Scanned};

use super::cursor;

/// Appends `text` in quotes, with only the escapes that JSON needs.
pub(super) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    json::write_string(text.into(), Astral::Plain, out);
}

/// Appends a JSON number as `BigDecimal.toString` spells it: `1e3` is `1E+3`.
pub(super) fn write_number(number: &[u8], out: &mut Vec<u8>) {
    let unsigned = number.strip_prefix(b"-").unwrap_or(number);
    let end =
        unsigned.iter().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(unsigned.len());
    let (mantissa, exponent) = unsigned.split_at(end);
    let exponent = match exponent {
        [] if !number.starts_with(b"-0") && !number.starts_with(b"0.000000") => None,
        [] => Some(0),
        [_, digits @ ..] => {
            str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok())
        }
    };
    let Some(exponent) = exponent else { return out.extend_from_slice(number) };

    let point = mantissa.iter().position(|&byte| byte == b'.');
    let scale = point.map_or(0, |at| mantissa.len() - at - 1) as i64 - i64::from(exponent);
    let mut digits =
        mantissa.iter().filter(|&&byte| byte != b'.').skip_while(|&&byte| byte == b'0').peekable();
    let is_zero = digits.peek().is_none();
    out.extend((!is_zero && unsigned.len() < number.len()).then_some(b'-'));
    let start = out.len();
    out.extend(digits.chain(is_zero.then_some(&b'0')));
    let count = (out.len() - start) as i64;
    let whole = count - scale;
    if scale < 0 || whole < -5 {
        if count > 1 {
            out.insert(start + 1, b'.');
        }
        _ = write!(out, "E{:+}", whole - 1);
    } else if whole <= 0 {
        out.splice(start..start, b"0.00000"[..(2 - whole) as usize].iter().copied());
    } else if scale > 0 {
        out.insert(start + whole as usize, b'.');
    }
}

/// Appends a checked scalar as SQL text: a string loses its quotes and escapes.
pub(super) fn write_scalar(raw: &str, out: &mut Vec<u8>) {
    match raw.as_bytes() {
        [b'"', ..] => _ = cursor(raw).string_into(out),
        number @ [b'-' | b'0'..=b'9', ..] => write_number(number, out),
        word => out.extend_from_slice(word),
    }
}

/// Appends what `write` makes of each item, with commas between them and brackets around them.
pub(super) fn write_list<I, E>(
    [open, close]: &[u8; 2],
    items: impl IntoIterator<Item = I>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(I, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out)?;
    }
    out.push(*close);
    Ok(())
}

/// Appends an object of `members`, which [`sort_members`] has put in order.
pub(super) fn write_object<K: AsRef<[u8]>, V, E>(
    members: impl IntoIterator<Item = (K, V)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(V, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    write_list(b"{}", members, out, |(key, value), out| {
        write_string(key.as_ref(), out);
        out.push(b':');
        write(value, out)
    })
}

/// Sorts by key, and keeps the last member of each.
pub(super) fn sort_members<K: Ord, V>(mut members: Vec<(K, V)>) -> Vec<(K, V)> {
    members.reverse();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members.dedup_by(|a, b| a.0 == b.0);
    members
}

/// Appends a checked value again, in Flink's spelling.
pub(super) fn rewrite(raw: &str, out: &mut Vec<u8>) -> Scanned {
    let mut cursor = cursor(raw);
    match cursor.peek() {
        Some(open @ (b'{' | b'[')) => {
            let mut children = Vec::new();
            cursor.children(|key, child| {
                child.raw().map(|raw| children.push((key.unescaped(), raw)))
            })?;
            return match open {
                b'{' => write_object(sort_members(children), out, rewrite),
                _ => write_list(b"[]", children, out, |(_, raw), out| rewrite(raw, out)),
            };
        }
        Some(b'"') => write_string(&cursor.string()?.unescaped(), out),
        _ => write_scalar(raw, out),
    }
    Ok(())
}
