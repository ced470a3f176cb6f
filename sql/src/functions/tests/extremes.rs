//! Every function, on every kind of argument, with values at the ends of their ranges.

use super::*;

const ROWS: usize = 24;
const NINES: &str = "99999999999999999999999999999999999999";
const TEXTS: &[&str] = &[
    "",
    "a",
    "é😀\n",
    "%s%05d%,.2f",
    "%é_\\",
    "$..*",
    "$[-1:].a",
    "[{\"a\":-0.0e-9},\"\\ud800\"]",
    "{\"a\":1e999999999999}",
    "(a*)|$",
    "[é",
    "yyyy[-MM[dd]]DDD",
    "Ywe Q QQQQ k n SSSSSSSSS XXX",
    "9999-12-31 23:59:59",
    "0001-01-01",
    "999999999",
    "http://é@[:",
    "HOST",
    "UTF-16",
    "Pacific/Kiritimati",
    "DAY",
    "MILLENNIUM",
    "NANOSECOND",
    "WEEK",
    "ISOYEAR",
    "NULL",
];

fn samples() -> Vec<(DataType, Vec<String>)> {
    let listed = |data_type: &str, values: &[&str]| {
        (
            data_type.parse().unwrap(),
            values.iter().chain(&["NULL"]).map(|it| it.to_string()).collect(),
        )
    };
    let times = ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"];
    let longs = ["-9223372036854775808", "-1", "0", "1", "3", "9223372036854775807"];
    vec![
        listed("STRING", TEXTS),
        listed("STRING", TEXTS),
        listed("BYTES", &["", "/w==", "/v/Y"]),
        listed("BOOLEAN", &["true", "false"]),
        listed("TINYINT", &["-128", "-1", "0", "2", "39", "127"]),
        listed("BIGINT", &longs),
        listed("FLOAT", &["-0.0", "3.4e38", "NaN", "1e-45"]),
        listed("DOUBLE", &["-1.7976931348623157e308", "0", "0.5", "4.9e-324", "NaN", "Infinity"]),
        listed("DECIMAL(38, 0)", &[NINES, &format!("-{NINES}"), "0", "1"]),
        listed("DECIMAL(38, 38)", &[&format!("0.{NINES}"), "-1e-38", "0"]),
        listed("DATE", &["0001-01-01", "9999-12-31", "2024-02-29"]),
        listed("TIME(9)", &["00:00:00", "23:59:59.999999999"]),
        listed("TIMESTAMP(6)", &times),
        listed("TIMESTAMP_LTZ(6)", &times),
        listed("TIMESTAMP(9)", &["1678-01-01", "2261-12-31 23:59:59.999999999"]),
        (DataType::IntervalDayTime, longs.map(String::from).to_vec()),
        (DataType::IntervalYearMonth, vec!["-2147483648".into(), "1".into(), "2147483647".into()]),
        (DataType::Null, vec!["NULL".into()]),
    ]
}

fn inputs(rng: &mut fastrand::Rng) -> Vec<Input> {
    let mut inputs = Vec::new();
    for (data_type, values) in samples() {
        for _ in 0..2 {
            let picked: Vec<_> = (0..ROWS).map(|_| rng.choice(&values).unwrap().as_str()).collect();
            inputs.push(Input(data_type.clone(), Operand::Column(array(&data_type, &picked))));
        }
        let constants = values.iter().map(|value| Operand::Constant(array(&data_type, &[value])));
        inputs.extend(constants.map(|constant| Input(data_type.clone(), constant)));
    }
    for name in ["ARRAY", "MAP", "ROW"].repeat(8) {
        let item = rng.choice(&inputs).unwrap().clone();
        let parts = [item.clone(), item];
        let bound = bind(name, &parts).unwrap();
        let values = evaluate(&bound, &parts).values;
        let operand =
            if values.len() == 1 { Operand::Constant(values) } else { Operand::Column(values) };
        inputs.push(Input(bound.returns, operand));
    }
    inputs
}

#[test]
fn no_call_panics_or_ends_the_job() {
    let tries = std::env::var("TRIES").map_or(1500, |tries| tries.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(5);
    let inputs = inputs(&mut rng);
    let mut never_bound = Vec::new();
    for function in functions().iter() {
        let mut bound_calls = 0;
        for attempt in 0..tries {
            let count = if attempt == 0 { 0 } else { [1, 2, 2, 2, 3, 3, 3, 4][attempt % 8] };
            let chosen: Vec<_> = (0..count).map(|_| rng.choice(&inputs).unwrap().clone()).collect();
            if let Ok(bound) = bind(function.name(), &chosen) {
                assert_eq!(bound.wants.len(), count, "{bound:?}");
                evaluate(&bound, &chosen);
                bound_calls += 1;
            }
            if bound_calls > tries / 25 {
                break;
            }
        }
        never_bound.extend((bound_calls == 0).then_some(function.name()));
    }
    assert!(never_bound.len() < 15, "{never_bound:?}");
}
