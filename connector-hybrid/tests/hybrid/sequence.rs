//! Children in order, their positions, and sources that are built at the switch.

use std::sync::{Arc, Mutex};

use connector_core::source::{SourceProperties, from_fn};
use connector_core::{Error, Start};
use connector_hybrid::HybridBuilder;

use crate::memory::{BOUNDED, World, partition};
use crate::run::{all_steps, assert_fails, sorted_rows, table};

/// The files `a`, `b` and `c`, with ten rows each, which get older from file to file.
fn three_files() -> World {
    let world = World::new(false);
    (0..30).for_each(|id| world.data().produce(0, 0, vec![(id, Some(100 - id))]));
    for (name, tens) in ["a", "b", "c"].into_iter().zip(0..) {
        world.data().archive(name, |message| message.offset / 10 == tens);
    }
    world
}

fn of_files(world: &World, names: &[&'static str]) -> HybridBuilder {
    let first = HybridBuilder::new(&table(world, 0), names[0], world.files(names[0])).unwrap();
    names[1..].iter().fold(first, |hybrid, name| hybrid.then(name, world.files(name)))
}

#[tokio::test]
async fn children_are_read_in_order_and_resume_from_any_position() {
    let world = three_files();
    let hybrid = || of_files(&world, &["c", "empty", "a", "b"]);
    let steps = all_steps(hybrid(), Start::Fresh).await.unwrap();
    assert!(steps.iter().flat_map(|step| &step.rows).map(|row| row.0).eq((20..30).chain(0..20)));
    for (at, step) in steps.iter().enumerate() {
        let rest = all_steps(hybrid(), step.resume()).await.unwrap();
        assert_eq!(sorted_rows(&rest), sorted_rows(&steps[at + 1..]));
    }
}

#[tokio::test]
async fn only_the_last_child_moves_the_watermark() {
    let steps = all_steps(of_files(&three_files(), &["a", "b"]), Start::Fresh).await.unwrap();
    let backlog: Vec<_> = steps.iter().map(|step| step.is_backlog).collect();
    assert_eq!(backlog, [true, true, true, false, false]);
}

#[tokio::test]
async fn a_commit_reaches_a_finished_child_once() {
    let world = three_files();
    let steps = all_steps(of_files(&world, &["a", "b"]), Start::Fresh).await.unwrap();
    steps[3].position.committed().await.unwrap();
    steps[4].position.committed().await.unwrap();
    let acknowledged: Vec<_> = world.data().acknowledged.iter().map(ToString::to_string).collect();
    assert_eq!(acknowledged, [r#"{"a":10}"#, r#"{"b":7}"#, r#"{"b":10}"#]);
}

#[tokio::test]
async fn an_edited_list_goes_by_name_or_is_refused() {
    let world = three_files();
    let steps = all_steps(of_files(&world, &["a", "b"]), Start::Fresh).await.unwrap();
    let resumed = |hybrid| all_steps(hybrid, steps[3].resume());
    let rows = sorted_rows(&resumed(of_files(&world, &["b", "c"])).await.unwrap());
    assert!(rows.iter().map(|row| row.0).eq(17..30));
    assert_fails(resumed(of_files(&world, &["a", "c"])).await, &["`b`, which is no longer listed"]);
    assert_fails(resumed(of_files(&world, &["c", "b"])).await, &["`c` now comes before `b`"]);
    assert_fails(resumed(of_files(&world, &["b", "a"])).await, &["`a` was already read"]);
    let with_log = of_files(&world, &["a", "b"]).then("live", world.log());
    assert_fails(resumed(with_log).await, &["the hand-off now needs the times in `ts`"]);
}

#[test]
fn only_the_last_child_may_be_endless_and_it_decides_if_the_whole_is() {
    let world = three_files();
    let endless =
        || from_fn(SourceProperties::default(), |_| async { Err(Error::failed("unused")) });
    assert!(of_files(&world, &["a", "b"]).build().unwrap().properties().bounded);
    assert!(
        !of_files(&world, &["a"]).then("feed", endless()).build().unwrap().properties().bounded
    );
    let hybrid = of_files(&world, &["a"]).then("feed", endless()).then("a", world.files("a"));
    assert_fails(hybrid.build(), &["`feed` never ends", "two sources are called `a`"]);
}

#[tokio::test]
async fn a_source_built_at_the_switch_gets_the_same_end_after_a_restart() {
    let (world, ends) = (three_files(), Arc::new(Mutex::new(Vec::new())));
    let hybrid = || {
        let first = HybridBuilder::new(&table(&world, 0), "log", world.log_until(20)).unwrap();
        let (world, ends) = (world.clone(), ends.clone());
        first.then_with("rest", BOUNDED, move |end| {
            ends.lock().unwrap().push((end.time, end.offsets[&partition(0)]));
            Ok(world.files("c"))
        })
    };
    let steps = all_steps(hybrid(), Start::Fresh).await.unwrap();
    assert_eq!(sorted_rows(&steps), world.data().all_rows());
    let rest = all_steps(hybrid(), steps[steps.len() - 2].resume()).await.unwrap();
    assert_eq!(sorted_rows(&rest).len(), 3);
    assert_eq!(*ends.lock().unwrap(), [(Some(100), 20); 2]);
}
