//! Runs a hybrid source in shards that start, stop and restart in any order.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use connector_core::options::OptionValue;
use connector_core::shard::Peers;
use connector_core::store::Store;
use connector_core::{Error, Result, Shard, Source, Start, async_trait};
use connector_hybrid::{HybridBuilder, Mode};

use crate::memory::World;
use crate::run::{Step, assert_fails, files_then_log, sorted_rows, steps};

#[derive(Default)]
struct Folder(Mutex<BTreeMap<String, Vec<u8>>>);

/// Each call yields, so that shards that run together take turns between any two.
#[async_trait]
impl Store for Folder {
    async fn list(&self) -> Result<Vec<String>> {
        tokio::task::yield_now().await;
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.0.lock().unwrap().get(name).cloned().ok_or_else(|| Error::failed("no such file"))
    }

    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        tokio::task::yield_now().await;
        Ok(*self.0.lock().unwrap().entry(name.into()).or_insert(bytes.clone()) == bytes)
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.0.lock().unwrap().remove(name);
        Ok(())
    }
}

/// One shard, and the chunks that its checkpoints cover.
pub struct Member {
    source: Box<dyn Source>,
    pub kept: Vec<Step>,
}

impl Member {
    /// Resumes, and reads at most `limit` chunks.
    pub async fn run(&self, limit: usize) -> Result<Vec<Step>> {
        steps(&*self.source, self.kept.last().map_or(Start::Fresh, Step::resume), limit).await
    }

    async fn advance(&mut self, limit: usize) -> Result<()> {
        let more = self.run(limit).await?;
        self.kept.extend(more);
        Ok(())
    }
}

/// The shards of the source that `build` describes. A single one isn't sharded at all.
pub fn members(
    world: &World,
    count: usize,
    build: impl Fn(&World) -> HybridBuilder,
) -> Vec<Member> {
    let folder = Arc::new(Folder::default());
    let member = |index| {
        let shard = Shard::parse(&format!("{index}/{count}")).unwrap();
        let (own, peers) = (build(&world.as_shard(shard)), Peers::new(shard));
        peers.connect(folder.clone(), 0);
        let source = if count == 1 { own.build() } else { own.build_shard(build(world), &peers) };
        Member { source: source.unwrap(), kept: Vec::new() }
    };
    (0..count).map(member).collect()
}

async fn finish(members: &mut [Member]) -> Result<Vec<Step>> {
    for member in members.iter_mut() {
        member.advance(usize::MAX).await?;
    }
    Ok(members.iter_mut().flat_map(|member| std::mem::take(&mut member.kept)).collect())
}

/// 120 records in three partitions, a second apart and ending at `end`.
fn world_until(end: i64, has_offset_columns: bool) -> World {
    let world = World::new(has_offset_columns);
    for id in 0..120 {
        let time = end - (119 - id) * 1000;
        world.data().produce(id as usize % 3, time, vec![(id, Some(time))]);
    }
    world
}

/// Archives these offsets of every partition, one file for each.
fn archive(world: &World, offsets: std::ops::Range<i64>) {
    offsets.for_each(|offset| world.data().archive(&offset.to_string(), |it| it.offset == offset));
}

#[tokio::test]
async fn a_timestamp_is_the_newest_of_all_shards() {
    let world = world_until(1_000_000, false);
    archive(&world, 0..25);
    let mut all = members(&world, 4, |world| files_then_log(world, 0).mode(Mode::Timestamp));
    all[2].advance(1).await.unwrap();
    archive(&world, 25..30);
    assert_eq!(sorted_rows(&finish(&mut all).await.unwrap()), world.data().all_rows());
}

#[tokio::test]
async fn files_that_close_a_gap_are_shared_in_another_round() {
    for by_offsets in [true, false] {
        let world = world_until(1_000_000, by_offsets);
        archive(&world, 0..10);
        world.data().retained.iter_mut().for_each(|retained| retained.start = 20);
        let mut all = members(&world, 3, |world| files_then_log(world, 0));
        all[0].advance(1).await.unwrap();
        assert_fails(all[0].run(usize::MAX).await, &["accept-gap"]);
        archive(&world, 10..30);
        assert_eq!(sorted_rows(&finish(&mut all).await.unwrap()), world.data().all_rows());
    }
}

#[tokio::test]
async fn catching_up_takes_new_files_for_all_shards() {
    let world = world_until(connector_core::text::Moment::now().millis(), true);
    archive(&world, 0..5);
    let within = std::time::Duration::from_secs(90);
    let mut all = members(&world, 3, |world| files_then_log(world, 0).catch_up(within));
    all[1].advance(1).await.unwrap();
    archive(&world, 5..38);
    let steps = finish(&mut all).await.unwrap();
    assert_eq!(sorted_rows(&steps), world.data().all_rows());
    let live = steps.iter().filter(|step| !step.is_backlog).map(|step| step.rows.len());
    assert_eq!(live.sum::<usize>(), 6);
}

#[tokio::test]
async fn a_share_that_changed_after_another_shard_looked_through_it_is_an_error() {
    let world = world_until(1_000_000, true);
    archive(&world, 0..20);
    let mut all = members(&world, 2, |world| files_then_log(world, 0));
    all[0].advance(usize::MAX).await.unwrap();
    world.data().files.values_mut().for_each(|file| file[0].offset += 20);
    assert_fails(all[1].run(usize::MAX).await, &["read twice, with different rows"]);
}
