use connector_core::column::Value::{self, Decimal, Double, Int, Null, Text};

use crate::{assert_has, table};

/// The text that the rows give, and the reasons of those that were refused.
fn written(schema: &str, options: &[(&str, &str)], rows: &[&[Value<'_>]]) -> (String, String) {
    let table = table(schema, options);
    let out = table.write(&table.batch(rows));
    let reasons = out.bad().iter().map(|bad| format!("{}: {}\n", bad.row, bad.reason)).collect();
    (out.bytes.escape_ascii().to_string().replace("\\\"", "'").replace("\\n", "/"), reasons)
}

#[test]
fn long_text_is_quoted_even_in_a_plain_column() {
    let (short, long) = ("x".repeat(24), "x".repeat(25));
    let rows: [&[_]; 3] = [&[Text(&short)], &[Text(&long)], &[Text("y")]];
    assert_eq!(written("s STRING", &[], &rows).0, format!("{short}/'{long}'/y/"));
}

#[test]
fn no_row_is_a_blank_line() {
    assert_eq!(written("n INT", &[], &[&[Null], &[Int(1)]]).0, "''/1/");
    let (text, refused) = written("n INT", &[("disable-quote-character", "true")], &[&[Null]]);
    assert_eq!(text, "");
    assert_has(&refused, "blank line");
}

#[test]
fn without_quotes_a_delimiter_is_escaped_or_refused() {
    let rows: [&[_]; 3] = [&[Int(1), Text("a,b")], &[Int(2), Text("c")], &[Int(3), Text("d\r")]];
    let options = [("disable-quote-character", "true"), ("escape-character", "^")];
    let (text, refused) = written("n INT, s STRING", &options[..1], &rows);
    assert_eq!(text, "2,c/");
    assert_has(&refused, "0: column `s`");
    assert_has(&refused, "2: column `s`");
    assert_eq!(written("n INT, s STRING", &options, &rows).0, "1,a^,b/2,c/3,d^r/");
}

#[test]
fn numbers_and_nulls_are_quoted_if_they_hold_the_delimiter() {
    let options = [("field-delimiter", "."), ("null-literal", "n.a")];
    assert_eq!(written("a DOUBLE, b INT", &options, &[&[Double(1.5), Null]]).0, "'1.5'.'n.a'/");
}

#[test]
fn decimals_can_be_written_without_an_exponent() {
    let rows: [&[_]; 2] = [&[Decimal(10_000, 2)], &[Decimal(150, 2)]];
    assert_eq!(written("d DECIMAL(9, 2)", &[], &rows).0, "1E+2/1.5/");
    let plain = [("write-bigdecimal-in-scientific-notation", "false")];
    assert_eq!(written("d DECIMAL(9, 2)", &plain, &rows).0, "100/1.5/");
}

#[test]
fn a_character_that_the_set_lacks_is_refused() {
    let (text, refused) =
        written("s STRING", &[("charset", "ISO-8859-1")], &[&[Text("é")], &[Text("€")]]);
    assert_eq!(text, "\\xe9/");
    assert_has(&refused, "1: ISO-8859-1 can't spell '€'");
}
