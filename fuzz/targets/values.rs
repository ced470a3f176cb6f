//! Any text is a value of a type or an error. A value reads back as it's written, and can be cast
//! to any type.
//!
//! An input is three bytes that choose the type, the type to cast to and the locale, and then the text.
#![no_main]

use std::sync::LazyLock;

use connector_core::arrow::array::ArrayRef;
use connector_core::cast::{self, Cast, Flavor};
use connector_core::column::{ColumnBuilder, ColumnView, Value};
use connector_core::format::Format;
use connector_core::options::OptionValue;
use connector_core::text::{self, DecimalStyle, Locale};
use connector_core::{DataType, Options, Zone};

static TYPES: LazyLock<Vec<DataType>> = LazyLock::new(|| {
    let names = "BOOLEAN;TINYINT;SMALLINT;INT;BIGINT;FLOAT;DOUBLE;DECIMAL(1, 0);DECIMAL(10, 2);\
        DECIMAL(18, 18);DECIMAL(38, 0);DECIMAL(38, 19);DECIMAL(38, 38);CHAR(3);VARCHAR(5);STRING;\
        BINARY(3);VARBINARY(5);BYTES;DATE;TIME(0);TIME(3);TIME(9);TIMESTAMP(0);TIMESTAMP(3);\
        TIMESTAMP(6);TIMESTAMP(9);TIMESTAMP_LTZ(0);TIMESTAMP_LTZ(6);TIMESTAMP_LTZ(9);\
        INTERVAL YEAR TO MONTH;INTERVAL DAY TO SECOND";
    names.split(';').map(|name| name.parse().unwrap()).collect()
});

static LOCALES: LazyLock<Vec<Locale>> = LazyLock::new(|| {
    let mut locales = Vec::new();
    for zone in ["UTC", "America/New_York", "Pacific/Apia", "+14:00"] {
        let zone = Zone::parse(zone).unwrap();
        locales.push(Locale::new(&zone));
        for order in [None, Some("DMY"), Some("MDY")] {
            let options = Options::from_iter(order.map(|order| ("date-order", order)));
            let mut format = Format::standalone(&format_json::JsonFormat, options).unwrap();
            format.zone = zone.clone();
            locales.push(Locale::of(&format).unwrap());
        }
    }
    locales
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((choices, text)) = data.split_first_chunk::<3>() else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let [from, to, locale] = choices.map(usize::from);
    let (from, to) = (&TYPES[from % TYPES.len()], &TYPES[to % TYPES.len()]);
    let locale = &LOCALES[locale % LOCALES.len()];

    if let Ok(number) = text.parse::<i64>() {
        assert_eq!(text::parse_int(text), Ok(number));
        assert_eq!(text::parse_decimal(text, 2), Ok(i128::from(number) * 100));
    }
    if let Ok(number) = text.parse::<f64>().map(f64::to_bits)
        && let Some(column) = parse(text, &DataType::Double, locale)
        && let Value::Double(ours) = ColumnView::new(&column, &DataType::Double).unwrap().get(0)
    {
        assert!(ours.to_bits() == number || ours.is_nan());
    }
    let column = parse(text, from, locale);
    if !from.is_text() {
        // A space keeps a value from the quick paths.
        assert_eq!(column, parse(&format!(" {text}"), from, locale));
    }
    let Some(column) = column else { return };
    reads_back(&column, from, locale);
    for flavor in [Flavor::Explicit, Flavor::Assignment] {
        let Ok(cast) = Cast::new(from, to, &locale.zone, flavor) else { continue };
        let outcome = cast.apply(&column).unwrap();
        assert_eq!(&outcome.values, &cast.apply_or_null(&column).unwrap());
        assert_eq!(outcome.values.null_count(), outcome.failures.len(), "a silent NULL");
        if outcome.failures.is_empty() {
            reads_back(&outcome.values, to, locale);
        }
    }
});

fn parse(text: &str, data_type: &DataType, locale: &Locale) -> Option<ArrayRef> {
    let mut column = ColumnBuilder::new(data_type, 1);
    let pushed = column.push_text(text, locale);
    assert_eq!(column.len(), usize::from(pushed.is_ok()));
    pushed.ok().map(|()| column.finish().unwrap())
}

fn reads_back(column: &ArrayRef, data_type: &DataType, locale: &Locale) {
    let view = ColumnView::new(column, data_type).unwrap();
    let value = view.get(0);
    cast::write_text(value, data_type, &locale.zone, &mut Vec::new());
    let plain = value.to_string();
    let mut spellings = vec![plain.clone().into_bytes()];
    if let Value::Decimal(digits, scale) = value {
        spellings.push(Vec::new());
        text::write_decimal(digits, scale, DecimalStyle::Stripped, &mut spellings[1]);
    }
    for spelling in spellings {
        let spelling = String::from_utf8(spelling).unwrap();
        let again = parse(&spelling, data_type, locale)
            .unwrap_or_else(|| panic!("the {data_type} `{spelling}` can't be read back"));
        // Texts are compared, as NaN has many bit patterns.
        assert_eq!(ColumnView::new(&again, data_type).unwrap().get(0).to_string(), plain);
    }
}
