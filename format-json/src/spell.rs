//! Writes strings and nested values as Flink spells them.

use connector_core::text::json::{Astral, Cursor, needs_escape, write_string};
use connector_core::text::scan::{Block, Marks, Piece, put};
use connector_core::text::{Out, ValueError};

/// How deep a value may nest when it's read into a string. Flink has the same limit.
const MAX_DEPTH: usize = 1000;

/// Flink also escapes the characters above U+FFFF.
#[inline(always)]
fn stops(block: Block) -> Marks {
    needs_escape(block) | block.between(0xF0, 0xFF)
}

/// Appends the UTF-8 `text` in quotes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn string(text: Piece<'_>, out: &mut impl Out) {
    if text.len() > (stops(text.block()).bits() | 1 << 16).trailing_zeros() as usize {
        return out.long(|out| any_string(text, out));
    }
    let head = text.head();
    out.short::<32>(
        #[inline(always)]
        |room| {
            room[0] = b'"';
            put(room, 1, head);
            room[1 + text.len()] = b'"';
            text.len() + 2
        },
    );
}

#[inline(never)]
fn any_string(text: Piece<'_>, out: &mut Vec<u8>) {
    write_string(text, Astral::Escaped, out);
}

/// Appends valid `json` with no spaces between its parts and no needless escapes.
pub fn compact(json: &str, out: &mut Vec<u8>) -> Result<(), ValueError> {
    let (bytes, mut at, mut depth) = (json.as_bytes(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => {
                at += copy_string(&json[at..], out)?;
                continue;
            }
            b'{' | b'[' if depth == MAX_DEPTH => return Err(ValueError::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            out.push(byte);
        }
        at += 1;
    }
    Ok(())
}

/// Appends the string that `json` starts with, and gives its length there.
fn copy_string(json: &str, out: &mut Vec<u8>) -> Result<usize, ValueError> {
    let mut cursor = Cursor::new(json, 0);
    let has_escapes = cursor.string().map_err(|_| ValueError::Malformed)?.has_escapes;
    let quoted = &json[..cursor.place()];
    if has_escapes && (quoted.contains("\\u") || quoted.contains("\\/")) {
        let text = serde_json::from_str::<String>(quoted);
        text.and_then(|text| serde_json::to_writer(out, &text))
            .map_err(|_| ValueError::Malformed)?;
    } else {
        out.extend_from_slice(quoted.as_bytes());
    }
    Ok(quoted.len())
}
