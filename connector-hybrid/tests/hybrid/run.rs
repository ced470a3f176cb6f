//! Stands in for the runtime.

use std::time::Duration;

use connector_core::column::Value;
use connector_core::source::Pace;
use connector_core::{EventTime, Options, Position, Result, Source, Start, Table};
use connector_hybrid::HybridBuilder;

use crate::memory::{Row, World};

/// What came of one chunk.
pub struct Step {
    pub rows: Vec<Row>,
    pub bad: Vec<String>,
    pub position: Position,
    pub is_backlog: bool,
    pub commit_now: bool,
}

impl Step {
    /// The start after this chunk, as read back from a checkpoint's text.
    pub fn resume(&self) -> Start {
        Start::Saved(self.position.save().unwrap().to_string().parse().unwrap())
    }
}

pub fn table(world: &World, disorder: i64) -> Table {
    let mut table = Table::new("events", world.schema.clone(), Options::default());
    let delay = Duration::from_millis(disorder as u64);
    table.event_time = Some(EventTime::column(&table.schema, "ts", delay).unwrap());
    table
}

/// All of the world's files, and then its log.
pub fn files_then_log(world: &World, disorder: i64) -> HybridBuilder {
    let history = HybridBuilder::new(&table(world, disorder), "history", world.files(""));
    history.unwrap().then("live", world.log())
}

/// Reads at most `limit` chunks.
pub async fn steps(source: &dyn Source, start: Start, limit: usize) -> Result<Vec<Step>> {
    let (mut reader, mut steps) = (source.open(start).await?, Vec::new());
    while steps.len() < limit {
        let Some(mut chunk) = reader.next().await? else { break };
        let position = chunk.position.take().expect("every chunk in these tests has a position");
        let (is_backlog, commit_now) = (matches!(chunk.pace, Pace::Backlog), chunk.commit_now);
        let decoded = chunk.decode()?;
        let columns = decoded.batch.views()?;
        let row = |row| match (columns[0].get(row), columns[1].get(row)) {
            (Value::Int(id), Value::Timestamp(time)) => (id, Some(time.millis())),
            (Value::Int(id), Value::Null) => (id, None),
            other => panic!("not a row: {other:?}"),
        };
        let rows = (0..decoded.batch.len()).map(row).collect();
        let bad = decoded.bad.iter().map(|bad| bad.reason.clone()).collect();
        steps.push(Step { rows, bad, position, is_backlog, commit_now });
    }
    Ok(steps)
}

pub async fn all_steps(builder: HybridBuilder, start: Start) -> Result<Vec<Step>> {
    steps(&*builder.build()?, start, usize::MAX).await
}

pub fn sorted_rows(steps: &[Step]) -> Vec<Row> {
    let mut rows: Vec<_> = steps.iter().flat_map(|step| step.rows.clone()).collect();
    rows.sort();
    rows
}

/// Every row, sorted, or the error's text.
pub async fn outcome(builder: HybridBuilder) -> Result<Vec<Row>, String> {
    let steps = all_steps(builder, Start::Fresh).await;
    steps.map(|steps| sorted_rows(&steps)).map_err(|error| error.to_string())
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, impl ToString>, words: &[&str]) {
    let message = outcome.err().expect("it should have failed").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} not in: {message}");
}
