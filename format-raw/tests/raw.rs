//! The format through its public face.

use connector_core::column::{BatchBuilder, Value};
use connector_core::format::{EncodedRows, Format, Framing, Input};
use connector_core::source::{Decoded, Span};
use connector_core::{Options, Schema};
use format_raw::RawFormat;

fn setup(data_type: &str, option: (&str, &str)) -> (Schema, Format) {
    let format = Format::standalone(&RawFormat, Options::from([option])).unwrap();
    (format!("v {data_type}").parse().unwrap(), format)
}

const UTF8: (&str, &str) = ("charset", "UTF-8");

/// Each row's value, then each bad record's reason.
fn show(decoded: Decoded) -> Vec<String> {
    let views = decoded.batch.views().unwrap();
    let rows = (0..decoded.batch.len()).map(|row| views[0].get(row).to_string());
    rows.chain(decoded.bad.iter().map(|bad| bad.reason.clone())).collect()
}

fn read(
    (schema, format): &(Schema, Format),
    framing: Framing,
    bytes: &[u8],
    size: usize,
) -> Vec<String> {
    let mut chunker = format.stream(schema, framing).unwrap().chunker("input");
    let mut read = Vec::new();
    for piece in bytes.chunks(size).map(Some).chain([None]) {
        match piece {
            Some(piece) => chunker.buffer().extend_from_slice(piece),
            None => chunker.end(),
        }
        while let Some(chunk) = chunker.next_chunk().unwrap() {
            read.extend(show(chunk.decode().unwrap()));
        }
    }
    read
}

fn write(
    (schema, format): &(Schema, Format),
    values: &[Value<'_>],
    delimiter: Option<u8>,
) -> EncodedRows {
    let mut builder = BatchBuilder::new(schema, values.len());
    values.iter().for_each(|value| builder.push_row(&[*value]).unwrap());
    EncodedRows::encode(&*format.encoder(schema).unwrap(), &builder.finish().unwrap(), delimiter)
        .unwrap()
}

#[test]
fn lines_are_the_same_for_any_cut() {
    let input = "\u{feff}é\r\n\n b\rc \nd";
    for size in 1..=input.len() {
        let lines = read(&setup("STRING", UTF8), Framing::Document, input.as_bytes(), size);
        assert_eq!(lines, ["é", "", " b\rc ", "d"]);
    }
}

#[test]
fn a_return_that_is_part_of_a_value_stays() {
    assert_eq!(
        read(&setup("SMALLINT", UTF8), Framing::Document, b"\0\r\n\0\x01\r\n", 9),
        ["13", "1"]
    );
    assert_eq!(read(&setup("BYTES", UTF8), Framing::Delimited(b'\n'), b"\r\n", 9), ["DQ=="]);
    assert_eq!(read(&setup("STRING", UTF8), Framing::Delimited(0), b"a\r\0", 9), ["a\r"]);
}

#[test]
fn a_bad_record_says_what_is_wrong() {
    let reason =
        |data_type| read(&setup(data_type, UTF8), Framing::Document, b"\xE9t\xE9", 9).remove(0);
    assert!(reason("STRING").contains("it isn't UTF-8"));
    assert!(reason("INT").contains("3 bytes, not 4"));
}

#[test]
fn messages_read_back() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let order = ("endianness", rng.choice(["big-endian", "little-endian"]).unwrap());
        let charset = ("charset", rng.choice(["UTF-8", "UTF-16", "UTF-16LE", "GB18030"]).unwrap());
        let text: String = (0..rng.usize(..5))
            .filter_map(|_| rng.choice(["a", "\n", "\r", "\0", "é日😀"]))
            .collect();
        for (table, value) in [
            (setup("STRING", charset), Value::Text(&text)),
            (setup("BYTES", charset), Value::Bytes(text.as_bytes())),
            (setup("BOOLEAN", order), Value::Boolean(rng.bool())),
            (setup("TINYINT", order), Value::Int(rng.i8(..).into())),
            (setup("INT", order), Value::Int(rng.i32(..).into())),
            (setup("BIGINT", order), Value::Int(rng.i64(..))),
            (setup("FLOAT", order), Value::Float(rng.f32() - 0.5)),
            (setup("DOUBLE", order), Value::Double(rng.f64() - 0.5)),
        ] {
            let out = write(&table, &[value], None);
            let spans: Vec<_> = out.ranges().map(Span::new).collect();
            let decoded =
                table.1.decoder(&table.0).unwrap().decode(Input::messages(&out.bytes, &spans));
            assert_eq!(show(decoded.unwrap()), [value.to_string()]);
        }
    }
}

#[test]
fn what_would_not_read_back_is_refused() {
    let values = [Value::Text("a\nb"), Value::Null, Value::Text("€"), Value::Text("é")];
    let out = write(&setup("STRING", ("charset", "ISO-8859-1")), &values, Some(b'\n'));
    assert_eq!(out.bytes, b"\xE9\n");
    assert_eq!(out.bad().len(), 3);
    for (bad, words) in out.bad().iter().zip(["delimiter", "NULL", "can't spell"]) {
        assert!(bad.reason.contains(words), "{}", bad.reason);
    }
}
