use connector_core::format::{Framing, Input};
use connector_core::source::Span;

use crate::{Read, SOCKET, assert_has, table};

const TEXTS: &str = "a STRING, b STRING";

#[test]
fn a_quote_opens_a_field_only_at_its_start() {
    let input = "5\" disk,x\n\"a,\"\"b\"\"\",\"two\r\nlines\"\n\"c\" ,d\"\n";
    assert_eq!(table(TEXTS, &[]).rows(input), ["5\" disk|x", "a,\"b\"|two\r\nlines", "c|d\""]);
}

#[test]
fn broken_quoting_is_a_bad_record() {
    let texts = table(TEXTS, &[]);
    assert_has(&texts.complaint("a,b\nc,\"open\n"), "a quote is never closed");
    assert_has(&texts.complaint("a,b\nc,\"5\" disk\n"), "text follows a closing quote");
    assert_has(&texts.complaint("1,\"stray\n2,\"quoted\"\n"), "text follows a closing quote");
}

#[test]
fn escapes_work_inside_and_outside_quotes() {
    let escaped = table(TEXTS, &[("escape-character", "\\")]);
    let input = "a\\,b,c\\\\d\n\"e\\\"f\",g\\nh\\é\n\\\"x,y\\\nz\n";
    assert_eq!(escaped.rows(input), ["a,b|c\\d", "e\"f|g\nhé", "\"x|y\nz"]);
    assert_has(&escaped.complaint("x,y\\"), "escape character");
}

#[test]
fn trimming_stops_at_quotes() {
    let trimmed = table(TEXTS, &[("trim-spaces", "true")]);
    assert_eq!(trimmed.rows("  x  , \" y,\n\" \n\tz\t, \n"), ["x| y,\n", "z|"]);
}

#[test]
fn a_quote_in_a_comment_opens_nothing() {
    let commented = table(TEXTS, &[("allow-comments", "true")]);
    assert_eq!(commented.rows("#x,\"\n1,#2\n#,\"\n3,4"), ["1|#2", "3|4"]);
}

#[test]
fn a_long_decimal_keeps_every_digit() {
    let digits = "12345678901234567890.123456789012345678";
    assert_eq!(table("d DECIMAL(38, 18)", &[]).rows(digits), [digits]);
}

#[test]
fn a_bad_nested_value_leaves_nothing_behind() {
    let read =
        table("l ARRAY<INT>, r ROW<a INT, b STRING>", &[]).file("1;x,1;a\n2;3,4\n5,6;b\n,\n");
    assert_eq!(read.rows, ["[5]|(6, b)", "[]|NULL"]);
    assert_has(&read.bad[0], "column `l`");
    assert_has(&read.bad[1], "column `r`");
}

#[test]
fn ignored_errors_are_counted() {
    let input = "1,2\nx,3\n4\n5,6,7\n";
    let read = table("a INT, b INT", &[("ignore-parse-errors", "true")]).file(input);
    assert_eq!(read.rows, ["1|2", "NULL|3", "4|NULL"]);
    assert_eq!((read.nulled, read.dropped), (2, 1));
    let strict = [("ignore-parse-errors", "true"), ("fail-on-missing-columns", "true")];
    assert_eq!(table("a INT, b INT", &strict).file(input).dropped, 2);
}

#[test]
fn an_unused_column_is_not_parsed() {
    let mut pruned = table("a INT, b INT", &[]);
    pruned.schema = pruned.schema.map(|index, field| field.unused = index == 0);
    assert_eq!(pruned.rows("B,A\n1,x\n"), ["NULL|1"]);
}

#[test]
fn a_stray_quote_on_a_socket_costs_one_record() {
    let read = table(TEXTS, &[]).read(SOCKET, [&b"1,\"x\n2,y\r\n3,z"[..]]).unwrap();
    assert_eq!((read.rows, read.bad.len()), (vec!["2|y".to_owned(), "3|z".to_owned()], 1));
    let read = table(TEXTS, &[]).read(Framing::Delimited(0), [&b"1,\"x\ny\"\n\x002,z\0"[..]]);
    assert_eq!(read.unwrap().rows, ["1|x\ny", "2|z"]);
}

#[test]
fn a_typed_line_goes_through_at_once() {
    for framing in [SOCKET, Framing::Document] {
        for (line, row) in [("1,x\n", "1|x"), ("1,\r\n", "1|"), ("s,id\nx,1\n", "1|x")] {
            let (mut chunker, mut read) =
                (table("id INT, s STRING", &[]).chunker(framing), Read::default());
            read.feed(&mut chunker, line.as_bytes()).unwrap();
            assert_eq!(read.rows, [row]);
        }
    }
}

#[test]
fn a_reset_connection_leaves_a_bad_record() {
    let (mut chunker, mut read) = (table(TEXTS, &[]).chunker(SOCKET), Read::default());
    read.feed(&mut chunker, b"1,x\n2,cut sh").unwrap();
    chunker.break_off("the peer reset the connection");
    read.drain(&mut chunker).unwrap();
    assert_eq!(read.rows, ["1|x"]);
    assert_has(&read.bad[0], "cut sh");
}

#[test]
fn an_oversized_record_costs_only_itself() {
    let mut texts = table(TEXTS, &[]);
    texts.format.max_record_size = 100;
    let input = format!("1,x\n2,\"{}\"\n3,z\n", "line\n".repeat(200));
    let read = texts.read(Framing::Document, input.as_bytes().chunks(33)).unwrap();
    assert_eq!((read.rows.join(" "), read.bad.len()), ("1|x 3|z".into(), 1));
}

#[test]
fn a_message_gives_all_its_rows_or_none() {
    let numbers = table("a INT, b STRING", &[]);
    let messages = ["1,\"x\ny\"", "", "2,a\n3,b\n", "4,c\nbad,d", "a,b"];
    let mut end = 0;
    let spans = messages.map(|message| {
        end += message.len();
        Span::new(end - message.len()..end)
    });
    let decoder = numbers.format.decoder(&numbers.schema).unwrap();
    let decoded = decoder.decode(Input::messages(messages.concat().as_bytes(), &spans)).unwrap();
    assert_eq!(crate::show(&decoded.batch), ["1|x\ny", "2|a", "3|b"]);
    assert_eq!(decoded.spans, [spans[0], spans[2], spans[2]]);
    assert!(decoded.bad.iter().map(|bad| bad.span).eq([spans[3], spans[4]]));
}

#[test]
fn options_that_cannot_work_are_refused() {
    let refusal = |schema, options| {
        let table = table(schema, options);
        table.format.decoder(&table.schema).err().unwrap().to_string()
    };
    assert_has(&refusal(TEXTS, &[("field-delimiter", "\"")]), "field-delimiter");
    assert_has(&refusal(TEXTS, &[("ignore-first-line", "true")]), "not messages");
    assert_has(&refusal("deep ARRAY<ARRAY<INT>>", &[]), "deep");
}

#[test]
fn a_read_that_ends_inside_a_utf16_unit_joins_no_record_to_an_oversized_one() {
    let mut table = table("a STRING", &[("charset", "UTF-16BE"), ("ignore-first-line", "false")]);
    table.format.max_record_size = 9;
    let text = "one\rfar too long\rtwo\r".repeat(40);
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for size in [1, 3, 7, bytes.len()] {
        let read = table.read(Framing::Document, bytes.chunks(size)).unwrap();
        assert_eq!(read.rows, ["one", "two"].repeat(40), "in reads of {size}");
        assert_eq!(read.bad.len(), 40);
    }
}

#[test]
fn a_long_array_of_integers_keeps_its_nulls_and_its_faults() {
    let (spelt, shown) = ("-12; 345;".repeat(9), "-12, 345, ".repeat(9));
    let text = format!("1,{spelt}-1;+6;{spelt}\n2,{spelt}128000;1\n");
    let read = table("id INT, l ARRAY<SMALLINT>", &[]).file(&text);
    assert_eq!(read.rows, [format!("1|[{shown}-1, 6, {shown}NULL]")]);
    assert_has(&read.bad[0], "out of range");
    let read = table("id INT, l ARRAY<SMALLINT>", &[("null-literal", "-1")]).file(&text);
    assert_eq!(read.rows, [format!("1|[{shown}NULL, 6, {shown}NULL]")]);
}
