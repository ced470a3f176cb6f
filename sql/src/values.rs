//! The source of the rows that a script spells out.

use std::sync::Arc;

use connector_core::source::{self, Policy, SourceProperties};
use connector_core::{
    Batch, Chunk, Position, Reader, Result, Shard, Source, Start, Table, async_trait,
};

/// Gives `rows` once: in the first shard, and not again after a restart.
pub(crate) fn source(table: &Table, rows: Batch, shard: Shard) -> Result<Box<dyn Source>> {
    let (name, policy) = (table.name.clone(), Arc::new(Policy::new(table, true)?));
    let properties = SourceProperties { bounded: true, replayable: true, splittable: true };
    Ok(source::from_fn(properties, move |start| {
        let is_due = shard.owns_number(0) && !matches!(start, Start::Saved(_));
        let mut chunk = Chunk::ready(rows.clone(), &name, 0);
        chunk.policy = Some(policy.clone());
        let chunk = chunk.at(Position::of(serde_json::json!({ "version": 1 })));
        async move { Ok(Box::new(Once(is_due.then_some(chunk))) as Box<dyn Reader>) }
    }))
}

struct Once(Option<Chunk>);

#[async_trait]
impl Reader for Once {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        Ok(self.0.take())
    }
}
