use super::*;

/// Casts the values that `texts` spell, and gives each result as text, or `!` and the reason.
fn cast(from: &str, to: &str, flavor: Flavor, texts: &[&str]) -> Vec<String> {
    let from = from.parse().unwrap();
    let mut column = ColumnBuilder::new(&from, 0);
    for text in texts {
        match column.children() {
            [items] => {
                text.split(',').for_each(|item| items.push_text(item, &Locale::default()).unwrap());
                column.end_nested().unwrap();
            }
            _ => column.push_text(text, &Locale::default()).unwrap(),
        }
    }
    let cast = Cast::new(&from, &to.parse().unwrap(), &Zone::UTC, flavor).unwrap();
    let Outcome { values, failures } = cast.apply(&column.finish().unwrap()).unwrap();
    let view = ColumnView::new(&values, cast.target()).unwrap();
    let mut results: Vec<_> = (0..values.len()).map(|row| view.get(row).to_string()).collect();
    for BadRow { row, reason } in failures {
        assert_eq!(results[row], "NULL");
        results[row] = format!("!{reason}");
    }
    results
}

fn plan(from: &str, to: &str, flavor: Flavor) -> Result<Cast> {
    Cast::new(&from.parse().unwrap(), &to.parse().unwrap(), &Zone::UTC, flavor)
}

#[test]
fn a_bad_item_fails_only_its_own_row() {
    let results =
        cast("ARRAY<STRING>", "ARRAY<TINYINT>", Flavor::Explicit, &["1,2", "3,300", "4.9"]);
    let reason = "!can't cast '[3, 300]' to ARRAY<TINYINT>: it's out of range";
    assert_eq!(results, ["[1, 2]", reason, "[4]"]);
}

#[test]
fn an_assignment_never_cuts_a_string() {
    assert_eq!(cast("STRING", "CHAR(2)", Flavor::Explicit, &["é", "éèê"]), ["é ", "éè"]);
    let results = cast("STRING", "VARCHAR(2)", Flavor::Assignment, &["éè", "éèê"]);
    assert_eq!(results, ["éè", "!can't cast 'éèê' to VARCHAR(2): it's too large"]);
}

#[test]
fn an_assignment_refuses_what_needs_a_cast() {
    let error = plan("ROW<a BIGINT>", "ROW<b INT>", Flavor::Assignment).unwrap_err().to_string();
    assert!(error.contains("without CAST"), "{error}");
    let error = plan("BIGINT", "TIMESTAMP(3)", Flavor::Explicit).unwrap_err().to_string();
    assert!(error.contains("TO_TIMESTAMP_LTZ"), "{error}");
}

#[test]
fn widening_within_one_representation_is_free() {
    let is_noop = |from, to| plan(from, to, Flavor::Assignment).unwrap().is_noop();
    assert!(is_noop("ARRAY<CHAR(2)>", "ARRAY<STRING>") && is_noop("TIMESTAMP(3)", "TIMESTAMP(6)"));
    assert!(!is_noop("TIMESTAMP(6)", "TIMESTAMP(9)") && !is_noop("STRING", "VARCHAR(9)"));
}

#[test]
fn a_decimal_becomes_the_nearest_double() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (digits, scale) = (rng.i128(..) >> rng.u8(2..120), rng.u8(..39));
        let text = format!("{digits}e-{scale}");
        let results = cast(&format!("DECIMAL(38, {scale})"), "DOUBLE", Flavor::Explicit, &[&text]);
        assert_eq!(results[0].parse::<f64>(), text.parse());
    }
}

#[test]
fn a_date_stays_within_the_years_that_can_be_read() {
    let texts = ["0001-01-01 01:00:00+02:00", "0001-01-01 02:00:00+02:00"];
    let results = cast("STRING", "DATE", Flavor::Explicit, &texts);
    assert!(results[0].ends_with("it's out of range"), "{results:?}");
    assert_eq!(results[1], "0001-01-01");
}
