//! Hashes, and bytes as text.

use std::io::Write;

use connector_core::text::{parse_base64, write_base64};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::prelude::*;

builtins! {
    "MD5", "MD5(text)", "The MD5 hash, in hexadecimal.", hash::<Md5>;
    "SHA1", "SHA1(text)", "The SHA-1 hash.", hash::<Sha1>;
    "SHA224", "SHA224(text)", "The SHA-224 hash.", hash::<Sha224>;
    "SHA256", "SHA256(text)", "The SHA-256 hash.", hash::<Sha256>;
    "SHA384", "SHA384(text)", "The SHA-384 hash.", hash::<Sha384>;
    "SHA512", "SHA512(text)", "The SHA-512 hash.", hash::<Sha512>;
    "SHA2", "SHA2(text, bits)", "The SHA-2 hash of 224, 256, 384 or 512 bits.", |call| {
        call.constant_int(1).map(sha2).transpose()?;
        Ok(call.takes(&[P::Bytes, P::Integer])?.rows(T::Varchar(128), |row, out| sha2(row.int(1))?(row, out)))
    };
    "HASH_CODE", "HASH_CODE(x)", "Java's hash code of an integer, or the absolute value of that of a string.", hash_code;
    "TO_BASE64", "TO_BASE64(text)", "The bytes in base64.", |call| {
        Ok(call.takes(&[P::Bytes])?.rows(T::STRING, |row, out| out.append(|out| write_base64(row.bytes(0), out))))
    };
    "FROM_BASE64", "FROM_BASE64(text)", "The UTF-8 text that base64 spells. Bad base64 fails the row.", from_base64;
    "HEX", "HEX(x)", "An integer, or the bytes of a string, in hexadecimal.", |call| {
        let signature = call.takes(&[if call.types().any(T::is_integer) { P::Integer } else { P::Bytes }])?;
        Ok(signature.rows(T::STRING, |row, out| out.append(|out| match row.get(0) {
            Value::Int(number) => _ = write!(out, "{number:X}"),
            _ => write_hex(row.bytes(0), UPPER_DIGITS, out),
        })))
    };
    "UNHEX", "UNHEX(text)", "The bytes that hexadecimal spells, or NULL.",
        |call| Ok(call.takes(&[P::Text])?.rows(T::BYTES, unhex));
    "BIN", "BIN(n)", "An integer in binary.", |call| {
        Ok(call.takes(&[P::Integer])?.rows(T::STRING, |row, out| out.append(|out| _ = write!(out, "{:b}", row.int(0)))))
    };
    "ENCODE", "ENCODE(text, charset)", "The bytes in UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE or UTF-16LE.",
        |call| with_charset(call, P::Text, T::BYTES, |charset, row, out| charset.encode(row.text(0), out));
    "DECODE", "DECODE(bytes, charset)", "The reverse of `ENCODE`.",
        |call| with_charset(call, P::Bytes, T::STRING, |charset, row, out| charset.decode(row.bytes(0), out));
}

pub(super) const UPPER_DIGITS: &[u8; 16] = b"0123456789ABCDEF";

pub(super) fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut Vec<u8>) {
    out.extend(
        bytes.iter().flat_map(|&byte| [byte >> 4, byte & 15].map(|half| digits[usize::from(half)])),
    );
}

fn push_hash<D: Digest>(row: Row<'_>, out: &mut Output) -> Pushed {
    out.append(|out| write_hex(&D::digest(row.bytes(0)), b"0123456789abcdef", out))
}

fn hash<D: Digest + 'static>(call: &Call<'_>) -> Binding {
    let returns = T::Char(2 * <D as Digest>::output_size() as u32);
    Ok(call.takes(&[P::Bytes])?.rows(returns, push_hash::<D>))
}

fn sha2(bits: i64) -> Result<fn(Row<'_>, &mut Output) -> Pushed, Failure> {
    match bits {
        224 => Ok(push_hash::<Sha224>),
        256 => Ok(push_hash::<Sha256>),
        384 => Ok(push_hash::<Sha384>),
        512 => Ok(push_hash::<Sha512>),
        _ => Err(Failure::new(format!("the bits must be 224, 256, 384 or 512, not {bits}"))),
    }
}

fn hash_code(call: &Call<'_>) -> Binding {
    let signature =
        call.takes(&[if call.types().any(T::is_integer) { P::Integer } else { P::Text }])?;
    let is_long = signature.wants[0] == T::BigInt;
    Ok(signature.rows(T::Int, move |row, out| match row.get(0) {
        Value::Int(number) if is_long => out.int((number ^ (number >> 32)) as i32),
        Value::Int(number) => out.int(number),
        _ => {
            let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
            out.int(row.text(0).encode_utf16().fold(0, step).wrapping_abs())
        }
    }))
}

fn from_base64(call: &Call<'_>) -> Binding {
    Ok(call.takes(&[P::Text])?.rows_with(T::STRING, |bytes: &mut Vec<u8>, row, out| {
        bytes.clear();
        let text = row.text(0);
        parse_base64(text, bytes)
            .map_err(|_| Failure::new(format!("{} isn't base64", quoted(text))))?;
        out.text(&*String::from_utf8_lossy(bytes))
    }))
}

fn unhex(row: Row<'_>, out: &mut Output) -> Pushed {
    let text = row.text(0).as_bytes();
    if !text.iter().all(u8::is_ascii_hexdigit) {
        return out.null();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
    // Flink documents that an odd digit at the start becomes a zero byte.
    let (odd, pairs) = text.as_rchunks();
    let bytes = pairs.iter().map(|&[high, low]| digit(high) << 4 | digit(low));
    out.append(|out| out.extend(odd.iter().map(|_| 0).chain(bytes)))
}

#[derive(Debug, Clone, Copy)]
enum Charset {
    Utf8,
    /// One byte for each character up to this one.
    Narrow(char),
    Utf16 {
        little_endian: bool,
        marked: bool,
    },
}

impl Charset {
    fn named(name: &str) -> Result<Self, Failure> {
        Ok(match name.to_ascii_uppercase().as_str() {
            "UTF-8" | "UTF8" => Self::Utf8,
            "US-ASCII" | "ASCII" => Self::Narrow('\x7F'),
            "ISO-8859-1" | "LATIN1" => Self::Narrow('\u{FF}'),
            "UTF-16" => Self::Utf16 { little_endian: false, marked: true },
            "UTF-16BE" => Self::Utf16 { little_endian: false, marked: false },
            "UTF-16LE" => Self::Utf16 { little_endian: true, marked: false },
            _ => {
                let known = "UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE or UTF-16LE";
                return Err(Failure::new(format!("the charset {} isn't {known}", quoted(name))));
            }
        })
    }

    fn encode(self, text: &str, out: &mut Output) -> Pushed {
        out.append(|out| match self {
            Self::Utf8 => out.extend_from_slice(text.as_bytes()),
            Self::Narrow(last) => {
                out.extend(text.chars().map(|c| if c <= last { c as u8 } else { b'?' }))
            }
            Self::Utf16 { little_endian, marked } => {
                let mark = (marked && !text.is_empty()).then_some(0xFEFF);
                let bytes = if little_endian { u16::to_le_bytes } else { u16::to_be_bytes };
                out.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(bytes));
            }
        })
    }

    fn decode(self, bytes: &[u8], out: &mut Output) -> Pushed {
        const UNKNOWN: char = char::REPLACEMENT_CHARACTER;
        let (little_endian, bytes) = match (self, bytes) {
            (Self::Utf8, _) => return out.text(&*String::from_utf8_lossy(bytes)),
            (Self::Narrow(last), _) => {
                let chars = bytes.iter().map(|&byte| char::from(byte));
                return out.chars(chars.map(|c| if c <= last { c } else { UNKNOWN }));
            }
            (Self::Utf16 { marked: true, .. }, [0xFE, 0xFF, rest @ ..]) => (false, rest),
            (Self::Utf16 { marked: true, .. }, [0xFF, 0xFE, rest @ ..]) => (true, rest),
            (Self::Utf16 { little_endian, .. }, _) => (little_endian, bytes),
        };
        let unit = if little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
        let (pairs, odd) = bytes.as_chunks();
        let chars =
            char::decode_utf16(pairs.iter().copied().map(unit)).map(|c| c.unwrap_or(UNKNOWN));
        out.chars(chars.chain(odd.iter().map(|_| UNKNOWN)))
    }
}

fn with_charset(
    call: &Call<'_>,
    input: P,
    returns: T,
    body: fn(Charset, Row<'_>, &mut Output) -> Pushed,
) -> Binding {
    let signature = call.takes(&[input, P::Text])?;
    let charset = Prepared::new(call, 1, "", Charset::named)?;
    Ok(signature
        .rows_with(returns, move |recent, row, out| body(*charset.get(row, recent)?, row, out)))
}
