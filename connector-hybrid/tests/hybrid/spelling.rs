//! `match` when the archive's copy of a row differs from the log's.

use connector_core::column::Value;
use connector_core::text::Moment;
use connector_hybrid::HybridBuilder;

use crate::handoff::{assert_exact, id, steady};
use crate::memory::{Extra, World};
use crate::run::{assert_fails, files_then_log, outcome, table};

/// 200 rows with a column `x`, of which the first 150 are archived.
fn with_column(data_type: &str, archived: Extra, live: Extra) -> World {
    let mut world = steady(false, 200);
    world.schema = format!("id BIGINT, ts TIMESTAMP(3), x {data_type}").parse().unwrap();
    world.data().extra = Some([archived, live]);
    world.data().archive("a", |message| id(message) < 150);
    world
}

fn keyed(world: &World, partition_keys: &[&str], primary_key: &[&str]) -> HybridBuilder {
    let mut table = table(world, 0);
    table.partition_keys = partition_keys.iter().map(ToString::to_string).collect();
    table.primary_key = primary_key.iter().map(ToString::to_string).collect();
    HybridBuilder::new(&table, "history", world.files("")).unwrap().then("live", world.log())
}

#[tokio::test]
async fn what_partition_directories_lose_or_add_is_not_compared() {
    let emptied = with_column(
        "STRING",
        |id| if id % 3 == 0 { Value::Null } else { Value::Text("a") },
        |id| Value::Text(if id % 3 == 0 { "" } else { "a" }),
    );
    let added = with_column("STRING", |_| Value::Text("2026-01-01"), |_| Value::Null);
    for world in [emptied, added] {
        assert_exact(&world, keyed(&world, &["x"], &[])).await;
    }
}

#[tokio::test]
async fn an_archive_may_keep_only_milliseconds() {
    let world = with_column(
        "TIMESTAMP(6)",
        |id| Value::Timestamp(Moment::from_millis(id)),
        |id| Value::Timestamp(Moment::from_micros(id * 1000 + 789)),
    );
    assert_exact(&world, files_then_log(&world, 0)).await;
}

#[tokio::test]
async fn other_differences_stop_the_job_until_there_is_a_key() {
    let cases: [(Extra, &str); 4] = [
        (|_| Value::Null, "150 rows"),
        (|id| if id < 40 { Value::Null } else { Value::Int(1) }, "40 rows"),
        (|id| Value::Int((id < 120).into()), "30 rows"),
        (|id| Value::Int((id != 77).into()), "1 rows"),
    ];
    for (archived, count) in cases {
        let world = with_column("INT", archived, |_| Value::Int(1));
        let words = [count, "`x` is", "and '1' in the live row", "PRIMARY KEY", "handoff.mode"];
        assert_fails(outcome(files_then_log(&world, 5000)).await, &words);
        assert_exact(&world, keyed(&world, &[], &["id"])).await;
    }
}

#[tokio::test]
async fn accepting_a_gap_does_not_double_rows_that_differ() {
    let world = with_column("INT", |_| Value::Null, |_| Value::Int(1));
    world.data().retained = vec![10..100, 10..100];
    assert_fails(outcome(files_then_log(&world, 0)).await, &["`x` is"]);
    world.data().retained.push(5..5);
    let lenient = files_then_log(&world, 0).accept_gap("0").accept_gap("1").accept_gap("2");
    assert_fails(outcome(lenient).await, &["`x` is"]);
}

#[tokio::test]
async fn a_history_from_elsewhere_may_tie_with_the_log() {
    // One ends at the time at which the log begins, one runs beside it, and one is a single row.
    let times: [fn(i64) -> i64; 3] = [|row| row - 49, |row| row * 7, |_| 500];
    for (time, rows) in times.into_iter().zip([50, 50, 1]) {
        let (world, other) = (steady(false, 100), World::new(false));
        (0..rows).for_each(|row| other.data().produce(0, 0, vec![(1000 + row, Some(time(row)))]));
        world.data().files.insert("a".into(), other.data().messages.clone());
        assert_eq!(outcome(files_then_log(&world, 0)).await.unwrap().len() as i64, 100 + rows);
    }
}

#[tokio::test]
async fn a_late_row_may_tie_with_one_that_is_far_from_its_time() {
    let world = steady(false, 2000);
    [600, 1895].into_iter().for_each(|at| world.data().messages[at].rows[0].1 = Some(55));
    world.data().archive("a", |message| id(message) < 1890);
    assert_exact(&world, files_then_log(&world, 0).lookback(40)).await;
}
