//! The `datagen` source, through the public API.

use std::collections::HashSet;

use connector_basic as _;
use connector_core::options::OptionValue;
use connector_core::{Environment, Result, Shard, Source, Start, State, Table};

/// `options` are `key=value` pairs with spaces between them.
fn source(schema: &str, options: &str, shard: &str) -> Result<Box<dyn Source>> {
    let options = format!("connector=datagen rows-per-second=1000000000 {options}");
    let options = options.split_whitespace().filter_map(|pair| pair.split_once('='));
    let mut env = Environment::linked()?;
    env.shard = Shard::parse(shard).unwrap();
    env.create_source(&Table::new(
        "t",
        schema.parse().unwrap(),
        connector_core::Options::from_iter(options),
    ))
}

/// Each chunk's rows as text, and the position after it.
async fn chunks(source: &dyn Source, start: Start) -> Vec<(Vec<Vec<String>>, State)> {
    let (mut reader, mut chunks) = (source.open(start).await.unwrap(), Vec::new());
    while let Some(chunk) = reader.next().await.unwrap() {
        let position = chunk.position.as_ref().unwrap().save().unwrap();
        let batch = chunk.decode().unwrap().batch;
        let views = batch.views().unwrap();
        let row = |row| views.iter().map(|view| view.get(row).to_string()).collect();
        chunks.push(((0..batch.len()).map(row).collect(), position));
    }
    chunks
}

async fn rows(schema: &str, options: &str, shard: &str) -> Vec<Vec<String>> {
    let chunks = chunks(&*source(schema, options, shard).unwrap(), Start::Fresh).await;
    chunks.into_iter().flat_map(|(rows, _)| rows).collect()
}

fn sequence(column: &str, start: i64, end: i64) -> String {
    let key = format!("fields.{column}");
    format!("{key}.kind=sequence {key}.start={start} {key}.end={end} ")
}

#[tokio::test]
async fn the_shortest_sequence_ends_the_table() {
    let options = sequence("a", -1, 0) + &sequence("b", 5, 99) + &sequence("c", 7, 99);
    let rows =
        rows("a INT, b STRING, c DECIMAL(4, 2)", &(options + "number-of-rows=9"), "0/1").await;
    assert_eq!(rows, [["-1", "5", "7.00"], ["0", "6", "8.00"]]);
}

#[tokio::test]
async fn shards_share_a_sequence() {
    let options = sequence("a", i64::MAX - 4, i64::MAX);
    let mut all = Vec::new();
    for (shard, share) in [("0/3", 2), ("1/3", 2), ("2/3", 1)] {
        let rows = rows("a BIGINT", &options, shard).await.concat();
        assert_eq!(rows.len(), share);
        all.extend(rows);
    }
    all.sort();
    assert_eq!(all, (i64::MAX - 4..=i64::MAX).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_sequence_resumes_from_its_position() {
    let options = sequence("a", 0, 19) + "fields.pad.length=100000";
    let source = source("a INT, pad STRING", &options, "0/1").unwrap();
    let (first, position) = chunks(&*source, Start::Fresh).await.remove(0);
    let rest = chunks(&*source, Start::Saved(position)).await;
    assert!(!rest.is_empty());
    let rows = first.iter().chain(rest.iter().flat_map(|(rows, _)| rows));
    assert!(rows.map(|row| row[0].parse::<i32>().unwrap()).eq(0..20));
}

#[tokio::test]
async fn random_values_keep_to_their_options() {
    let options = "number-of-rows=500 fields.i.min=-1 fields.i.max=1 fields.i.null-rate=0.3
        fields.d.min=0.1 fields.d.max=0.2 fields.s.length=2 fields.s.var-len=true
        fields.a.length=2 fields.a.element.min=7 fields.a.element.max=7
        fields.m.length=64 fields.m.value.null-rate=1 fields.r.x.min=2.5 fields.r.x.max=2.5";
    let schema =
        "i INT, d DECIMAL(2, 1), s STRING, a ARRAY<INT>, m MAP<BOOLEAN, INT>, r ROW<x FLOAT>";
    let rows = rows(schema, options, "0/1").await;
    let seen = |column: usize| rows.iter().map(|row| &*row[column]).collect::<HashSet<_>>();
    assert_eq!(rows.len(), 500);
    assert_eq!(seen(0), ["-1", "0", "1", "NULL"].into());
    assert_eq!(seen(1), ["0.1", "0.2"].into());
    assert_eq!(seen(2).iter().map(|text| text.len()).collect::<HashSet<_>>(), [1, 2].into());
    assert_eq!(seen(3), ["[7, 7]"].into());
    assert_eq!(seen(4), ["{true=NULL, false=NULL}", "{false=NULL, true=NULL}"].into());
    assert_eq!(seen(5), ["(2.5)"].into());
}

#[tokio::test]
async fn every_type_has_a_default() {
    let schema = "a BOOLEAN, b TINYINT, c SMALLINT, d BIGINT, e FLOAT, f DOUBLE, g DECIMAL(38, 9),
        h CHAR(2), i VARCHAR(5), j STRING, k BINARY(3), l BYTES, m DATE, n TIME, o TIMESTAMP(9),
        p TIMESTAMP_LTZ(3), q MAP<STRING, ARRAY<ROW<x INT>>>";
    for row in rows(schema, "number-of-rows=20", "0/1").await {
        assert!(!row.contains(&"NULL".to_owned()));
        assert!(row[4..7].iter().all(|number| !number.starts_with('-')));
        assert_eq!([&row[7], &row[8], &row[9]].map(String::len), [2, 5, 100]);
    }
}

#[test]
fn an_option_that_cannot_work_is_refused() {
    let cases = [
        ("id INT", "fields.idd.min=1", "did you mean `fields.id.min`"),
        ("a INT", "fields.a.length=1", "`fields.a.length` fits no column"),
        ("a TINYINT", "fields.a.max=200", "must be a value of TINYINT"),
        ("a DOUBLE", "fields.a.min=NaN", "must be a value of DOUBLE"),
        ("a INT", "fields.a.min=2 fields.a.max=1", "must not be below `min`"),
        ("a INT", "fields.a.kind=sequence", "`fields.a.start` is required"),
        ("a TINYINT", &sequence("a", 0, 128), "`fields.a.end` doesn't fit TINYINT"),
        ("a DATE", &sequence("a", 0, 1), "only for a number or a string"),
        ("a INT NOT NULL", "fields.a.null-rate=0.5", "NOT NULL"),
        ("a VARCHAR(3)", "fields.a.length=4", "the declared length, 3"),
        ("a ARRAY<STRING>", "fields.a.length=4000000000", "`max-record-size`"),
    ];
    for (schema, options, expected) in cases {
        let message = source(schema, options, "0/1").err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
