use percent_encoding::percent_decode;

use super::encoding::{UPPER_DIGITS, write_hex};
use super::prelude::*;

builtins! {
    "PARSE_URL", "PARSE_URL(url, part[, key])",
        "The `'PROTOCOL'`, `'AUTHORITY'`, `'USERINFO'`, `'HOST'`, `'FILE'`, `'PATH'`, `'QUERY'` or `'REF'`, or one key's value in the query, not decoded. NULL if it's no URL.",
        parse_url;
    "URL_ENCODE", "URL_ENCODE(text)", "The text as a web form encodes it.",
        |call| Ok(call.takes(&[P::Text])?.rows(T::STRING, |row, out| out.append(|out| encode(row.bytes(0), out))));
    "URL_DECODE", "URL_DECODE(text)", "The reverse, or NULL if a `%` lacks its two digits.",
        |call| Ok(call.takes(&[P::Text])?.rows_with(T::STRING, decode));
}

fn encode(text: &[u8], out: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b' ' => out.push(b'+'),
            _ if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) => out.push(byte),
            _ => {
                out.push(b'%');
                write_hex(&[byte], UPPER_DIGITS, out);
            }
        }
    }
}

fn decode(bytes: &mut Vec<u8>, row: Row<'_>, out: &mut Output) -> Pushed {
    let text = row.bytes(0);
    let has_digits =
        |at: usize| text.get(at + 1..at + 3).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    if !memchr::memchr_iter(b'%', text).all(has_digits) {
        return out.null();
    }
    bytes.clear();
    for word in text.split(|&byte| byte == b'+') {
        bytes.extend(percent_decode(word).chain(*b" "));
    }
    bytes.pop();
    out.text(&*String::from_utf8_lossy(bytes))
}

/// The parts of a URL, as they are written in it.
struct Url<'a> {
    protocol: &'static str,
    authority: Option<&'a str>,
    user_info: Option<&'a str>,
    host: &'a str,
    file: &'a str,
    path: &'a str,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

impl<'a> Url<'a> {
    /// The schemes that Java knows. To Flink, text with another is no URL.
    const PROTOCOLS: [&'static str; 6] = ["https", "http", "ftp", "file", "jar", "mailto"];

    fn parse(text: &'a str) -> Option<Self> {
        let cut =
            |text: &'a str, at| text.split_once(at).map_or((text, None), |(a, b)| (a, Some(b)));
        let (scheme, rest) = text.trim_ascii().split_once(':')?;
        let protocol =
            Self::PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
        let (rest, fragment) = cut(rest, '#');
        let (authority, file) = match rest.strip_prefix("//") {
            Some(rest) => {
                let (authority, file) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
                (Some(authority), file)
            }
            None => (None, rest),
        };
        let server = authority.unwrap_or("");
        let (user_info, server) =
            server.rsplit_once('@').map_or((None, server), |(a, b)| (Some(a), b));
        let host_end =
            server.find(']').map(|at| at + 1).or(server.find(':')).unwrap_or(server.len());
        let (host, port) = server.split_at(host_end);
        let (path, query) = cut(file, '?');
        let is_port =
            port.strip_prefix(':').unwrap_or(port).bytes().all(|byte| byte.is_ascii_digit());
        is_port.then_some(Self {
            protocol,
            authority,
            user_info,
            host,
            file,
            path,
            query,
            fragment,
        })
    }
}

type Part = for<'a> fn(&Url<'a>) -> Option<&'a str>;

fn part_named(name: &str) -> Result<Part, Failure> {
    Ok(match name {
        "PROTOCOL" => |url| Some(url.protocol),
        "AUTHORITY" => |url| url.authority,
        "USERINFO" => |url| url.user_info,
        "HOST" => |url| Some(url.host),
        "FILE" => |url| Some(url.file),
        "PATH" => |url| Some(url.path),
        "QUERY" => |url| url.query,
        "REF" => |url| url.fragment,
        _ => {
            let known = "PROTOCOL, AUTHORITY, USERINFO, HOST, FILE, PATH, QUERY or REF";
            return Err(Failure::new(format!("the part {} isn't {known}", quoted(name))));
        }
    })
}

fn parse_url(call: &Call<'_>) -> Binding {
    let signature = call.takes_optional(&[P::Text, P::Text], &[P::Text])?;
    let part = Prepared::new(call, 1, "", part_named)?;
    Ok(signature.rows_with(T::STRING, move |recent, row, out| {
        let found = Url::parse(row.text(0)).as_ref().and_then(part.get(row, recent)?);
        if !row.has(2) {
            return out.text(found);
        }
        let mut pairs = found.filter(|_| row.text(1) == "QUERY").unwrap_or("").split('&');
        out.text(pairs.find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('=')))
    }))
}
