use connector_core::jiff;
use serde_json::{Value as Json, json};

use super::*;

fn random_json(rng: &mut fastrand::Rng, depth: u32) -> Json {
    let word = |rng: &mut fastrand::Rng| ["a", "b", "é\"\\\n\u{1}😀", ""][rng.usize(..4)];
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => json!([Json::Null, json!(true), json!(false)][rng.usize(..3)]),
        1 => json!(rng.i32(..)),
        2 => json!(f64::from(rng.i16(..)) / 8.0),
        3 => json!(word(rng)),
        4 => (0..rng.u8(..4)).map(|_| random_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (word(rng), random_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn the_json_scanner_agrees_with_serde() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let document = random_json(&mut rng, 3);
        let mut pretty = format!("{document:#}");
        let expected = match document.pointer("/a/b") {
            Some(Json::String(text)) => text.clone(),
            Some(scalar @ (Json::Bool(_) | Json::Number(_))) => scalar.to_string(),
            _ => "NULL".into(),
        };
        assert_eq!(run("JSON_VALUE", &[text(&pretty), text("$.a.b")]), [expected], "{pretty}");
        let rewritten = run("JSON", &[text(&pretty)]).remove(0);
        assert_eq!(serde_json::from_str::<Json>(&rewritten).unwrap(), document);

        let at = pretty.floor_char_boundary(rng.usize(..pretty.len()));
        pretty.remove(at);
        pretty.extend(rng.bool().then_some(' '));
        if rng.bool() {
            pretty.insert(at, rng.choice("{}[]\",:\\0-.e\n".chars().collect::<Vec<_>>()).unwrap());
        }
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&pretty).is_ok();
        assert_eq!(run("IS JSON", &[text(&pretty)]), [is_json.to_string()], "{pretty}");
    }
}

#[test]
fn a_json_key_matches_however_it_is_escaped() {
    let documents = [r#"{"\u0061/":1}"#, r#"{"a\/":2}"#, r#"{"a/":0,"a/":3}"#, r#"{"a/b":4}"#];
    let found = run("JSON_VALUE", &[column("STRING", &documents), text("$['a/']")]);
    assert_eq!(found, ["1", "2", "3", "NULL"]);
}

#[test]
fn json_numbers_are_spelt_as_in_java() {
    let numbers = ["1e3", "-0", "0.00000010", "12.5e-1", "5e-3", "-1.50e1", "0e2", "1e-6", "10e0"];
    let spelt = ["1E+3", "0", "1.0E-7", "1.25", "0.005", "-15.0", "0E+2", "0.000001", "10"];
    assert_eq!(run("JSON_VALUE", &[column("STRING", &numbers), text("$")]), spelt);
}

#[test]
fn dates_agree_with_jiff_and_read_back() {
    const PATTERN: &str = "EEEE yyyy-MMM-dd DDD hh:mm:ss.SSS a";
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..1000 {
        let instant =
            jiff::Timestamp::from_millisecond(rng.i64(-62_000_000_000_000..253_000_000_000_000));
        let theirs = jiff::tz::Offset::UTC.to_datetime(instant.unwrap());
        let ours = constant("TIMESTAMP(3)", &theirs.to_string());
        let written = run("DATE_FORMAT", &[ours.clone(), text(PATTERN)]).remove(0);
        assert_eq!(written, theirs.strftime("%A %Y-%b-%d %j %I:%M:%S.%3f %p").to_string());
        let read = run("TO_TIMESTAMP", &[text(&written), text(PATTERN)]);
        assert_eq!(read, [theirs.to_string().replace('T', " ")]);
        assert_eq!(run("WEEK", &[ours]), [theirs.iso_week_date().week().to_string()]);
    }
}

#[test]
fn rounding_a_double_agrees_with_rounding_its_decimal_spelling() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let number = format!("{}5e-{}", rng.i32(..) >> rng.u8(..32), rng.u8(..8));
        let places = constant("INT", &rng.i8(-3..8).to_string());
        for name in ["ROUND", "TRUNCATE"] {
            let [double, exact] = ["DOUBLE", "DECIMAL(30, 10)"].map(|data_type| {
                run(name, &[constant(data_type, &number), places.clone()])[0]
                    .parse::<f64>()
                    .unwrap()
            });
            assert_eq!(double, exact, "{name} {number} {places:?}");
        }
    }
}

#[test]
fn decimals_of_far_apart_scales_compare_exactly() {
    let fine = column("DECIMAL(38, 30)", &["1.000000000000000000000000000001", "1"]);
    assert_eq!(run("=", &[fine, constant("DECIMAL(38, 0)", "1")]), ["false", "true"]);
}
