//! Random logs, cuts, deletions and restarts: each row comes once, or the source says why not.

use std::collections::HashSet;

use fastrand::Rng;
use futures::future::join_all;

use crate::memory::{Data, Message, Row, World};
use crate::run::{files_then_log, sorted_rows};
use crate::shards::members;

const HOUR: i64 = 3_600_000;

struct Producer {
    rng: Rng,
    clock: i64,
    disorder: i64,
    /// How far the log's stamps are from the event times. `None`: a replay stamped all alike.
    skew: Option<i64>,
    /// The partitions that get records. Others are empty, quiet or still to come.
    active: Vec<usize>,
    copy_rate: f32,
    marker_rate: f32,
    most_rows: usize,
    recent: Vec<Row>,
}

impl Producer {
    fn new(mut rng: Rng) -> Self {
        let skews = [Some(0), Some(0), Some(8 * HOUR), Some(-8 * HOUR), Some(40), None];
        Self {
            clock: 1000 * HOUR,
            disorder: [0, 1, 5, 40][rng.usize(..4)],
            skew: skews[rng.usize(..skews.len())],
            active: (0..rng.usize(1..5)).collect(),
            copy_rate: [0.0, 0.05, 0.5, 0.9][rng.usize(..4)],
            marker_rate: [0.0, 0.0, 0.4][rng.usize(..3)],
            most_rows: [1, 1, 1, 3][rng.usize(..4)],
            recent: Vec::new(),
            rng,
        }
    }

    fn row(&mut self) -> Row {
        self.recent.retain(|row| row.1 >= Some(self.clock - self.disorder));
        if !self.recent.is_empty() && self.rng.f32() < self.copy_rate {
            return self.recent[self.rng.usize(..self.recent.len())];
        }
        let row = (self.rng.i64(..), Some(self.clock - self.rng.i64(0..=self.disorder)));
        self.recent.push(row);
        row
    }

    fn produce(&mut self, data: &mut Data, records: usize) {
        for _ in 0..records {
            match self.rng.u32(..150) {
                0 => self.clock += 72 * HOUR,
                1 if self.active.len() > 1 => _ = self.active.remove(0),
                2 => self.active.push(self.rng.usize(..6)),
                roll => self.clock += i64::from(roll % 3),
            }
            let partition = self.active[self.rng.usize(..self.active.len())];
            let rows = (0..self.rng.usize(1..=self.most_rows)).map(|_| self.row()).collect();
            data.produce(partition, self.skew.map_or(9000 * HOUR, |skew| self.clock + skew), rows);
            data.retained[partition].end += i64::from(self.rng.f32() < self.marker_rate);
        }
    }
}

/// Archives a part of the log, and returns what it left out.
fn cut(rng: &mut Rng, data: &mut Data, by_offsets: bool) -> Vec<Message> {
    let count = data.messages.len();
    let common = rng.usize(..=count);
    let end = |rng: &mut Rng| match rng.u32(..5) {
        0 => rng.usize(..=count),
        _ => (common + rng.usize(..10)).min(count),
    };
    let (has_offset_cut, has_time_cut) =
        [(true, false), (false, true), (true, true)][rng.usize(..3)];
    let ends: Vec<_> =
        data.retained.iter().map(|_| if has_offset_cut { end(rng) } else { count }).collect();
    let time = data.messages.get(common).filter(|_| has_time_cut).and_then(|it| it.rows[0].1);
    let (file_size, by_partition, hole) = (rng.usize(1..120), rng.bool(), rng.usize(..12));
    let mut left_out = Vec::new();
    for (at, message) in data.messages.clone().into_iter().enumerate() {
        let is_held = |row: &Row| {
            let time_of_cut = if by_offsets { message.rows[0].1 } else { row.1 };
            at < ends[message.partition as usize]
                && time.is_none_or(|time| time_of_cut < Some(time))
                && !(by_offsets && at / file_size == hole)
        };
        let (held, lacking): (Vec<_>, Vec<_>) = message.rows.iter().partition(|row| is_held(row));
        // The names don't sort by time.
        let name =
            format!("{}-{}", at / file_size * 7 % 10, message.partition * i32::from(by_partition));
        if !held.is_empty() {
            data.files.entry(name).or_default().push(Message { rows: held, ..message.clone() });
        }
        if !lacking.is_empty() {
            left_out.push(Message { rows: lacking, ..message });
        }
    }
    left_out
}

#[derive(Debug, PartialEq)]
enum Verdict {
    MustPass,
    MustFail,
    /// Nothing is lost, but the data may not prove it.
    Either,
    /// No reader could tell from the data whether something is lost.
    Undecidable,
}

fn judge(data: &Data, left_out: &[Message], by_offsets: bool, disorder: i64) -> Verdict {
    let is_deleted = |it: &&Message| it.offset < data.retained[it.partition as usize].start;
    let held = || data.files.values().flatten();
    let held_of = |index: i32| held().filter(move |it| it.partition == index);
    let deleted: HashSet<_> =
        data.messages.iter().filter(is_deleted).flat_map(|it| &it.rows).collect();
    let lost: Vec<_> = left_out.iter().filter(is_deleted).collect();
    let is_before_history = |it: &&Message| {
        held_of(it.partition).map(|held| held.offset).min().is_some_and(|first| it.offset < first)
    };
    let kept = || left_out.iter().filter(|it| !is_deleted(it)).flat_map(|it| &it.rows);
    if by_offsets && lost.iter().any(is_before_history) {
        return Verdict::Undecidable;
    }
    // If a lacking row has a deleted copy, only an earlier and older lacking row can give it away.
    let archived: HashSet<_> = held().flat_map(|it| &it.rows).collect();
    let oldest = archived.iter().filter_map(|row| row.1).min();
    let is_given_away = |message: &Message, copy: &Row| {
        let earlier = left_out.iter().filter(|it| {
            !is_deleted(it) && it.partition == message.partition && it.offset < message.offset
        });
        let mut earlier = earlier.flat_map(|it| &it.rows);
        earlier.any(|row| (oldest..=copy.1).contains(&row.1) && !archived.contains(row))
    };
    let is_hidden = |message: &Message| {
        message.rows.iter().any(|row| {
            deleted.contains(row) && archived.contains(row) && !is_given_away(message, row)
        })
    };
    if !by_offsets && left_out.iter().filter(|it| !is_deleted(it)).any(is_hidden) {
        return Verdict::Undecidable;
    }
    if !lost.is_empty() {
        return Verdict::MustFail;
    }
    let is_proven = |(index, retained): (i32, &std::ops::Range<i64>)| {
        let rest =
            || held_of(index).filter(|it| it.offset >= retained.start).flat_map(|it| &it.rows);
        let oldest = rest().filter_map(|row| row.1).min().unwrap_or(i64::MAX / 2);
        let has_markers = held_of(index).filter(is_deleted).count() as i64 != retained.start;
        retained.start == 0
            || (by_offsets && !has_markers)
            || (!by_offsets
                && rest()
                    .any(|row| row.1 > Some(oldest + 2 * disorder) && !kept().any(|it| it == row)))
    };
    if (0..).zip(&data.retained).all(is_proven) { Verdict::MustPass } else { Verdict::Either }
}

async fn check(seed: u64, by_offsets: bool, shards: usize) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let (world, mut producer) = (World::new(by_offsets), Producer::new(rng.fork()));
    let verdict = {
        let data = &mut *world.data();
        data.chunk_size = rng.usize(1..40);
        data.retained = vec![0..0; rng.usize(1..4)];
        producer.produce(data, rng.usize(..400));
        let left_out = cut(&mut rng, data, by_offsets);
        if rng.bool() {
            let reach = rng.i64(1..8);
            for retained in &mut data.retained {
                retained.start = rng.i64(0..=retained.end / reach);
            }
        }
        let verdict = judge(data, &left_out, by_offsets, producer.disorder);
        // The archiver catches up at the worst moment, in a new file or in one that was read.
        if data.retained.iter().all(|retained| retained.start == 0) && rng.bool() {
            let name = data.files.keys().next().filter(|_| rng.bool()).cloned();
            data.late_files.insert(name.unwrap_or("late".into()), left_out);
        }
        verdict
    };
    if verdict == Verdict::Undecidable {
        return verdict;
    }
    let lookback = [1, 8, 40, 100_000][rng.usize(..4)];
    let disorder = producer.disorder;
    let mut members = members(&world, shards, |it| files_then_log(it, disorder).lookback(lookback));
    // Some of the shards run side by side and are killed, again and again. Then each runs to its end.
    let kills = (0..rng.usize(..4 * shards)).map(|_| None).collect::<Vec<_>>();
    let mut last_runs: Vec<_> = (0..shards).map(Some).collect();
    rng.shuffle(&mut last_runs);
    for last_run in kills.into_iter().chain(last_runs) {
        let limit = |index| match last_run {
            Some(only) => (index == only).then_some(usize::MAX),
            None => (shards == 1 || rng.bool()).then(|| rng.usize(..60 / shards)),
        };
        let limits: Vec<_> = (0..shards).map(limit).collect();
        let runs = members.iter().zip(limits).map(async |(member, limit)| match limit {
            Some(limit) => member.run(limit).await,
            None => Ok(Vec::new()),
        });
        for (more, member) in join_all(runs).await.into_iter().zip(&mut members) {
            let mut more = match more {
                Ok(more) => more,
                Err(error) => {
                    assert!(error.to_string().contains("accept-gap"), "seed {seed}: {error}");
                    assert!(verdict != Verdict::MustPass, "seed {seed}: {error}");
                    return verdict;
                }
            };
            if last_run.is_none() {
                more.truncate(rng.usize(..=more.len()));
            }
            member.kept.extend(more);
        }
        if last_run.is_none() {
            producer.produce(&mut world.data(), rng.usize(..30));
        }
    }
    let kept: Vec<_> = members.into_iter().flat_map(|member| member.kept).collect();
    assert!(verdict != Verdict::MustFail, "seed {seed}: a gap went unnoticed");
    let (rows, expected) = (sorted_rows(&kept), world.data().all_rows());
    assert!(rows == expected, "seed {seed}: {} rows, not {}", rows.len(), expected.len());
    verdict
}

/// `HYBRID_SEEDS` asks for a longer run.
async fn check_seeds(by_offsets: bool, shards: &[usize]) {
    let seeds = std::env::var("HYBRID_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let mut verdicts = Vec::new();
    for seed in 0..seeds {
        verdicts.push(check(seed, by_offsets, shards[seed as usize % shards.len()]).await);
    }
    let share = |wanted| verdicts.iter().filter(|it| **it == wanted).count() * 100 / verdicts.len();
    assert!(share(Verdict::MustPass) > 50 && share(Verdict::MustFail) > 5, "too few real cases");
}

#[tokio::test]
async fn matching_gives_each_row_once_or_names_the_gap() {
    check_seeds(false, &[1]).await;
}

#[tokio::test]
async fn offsets_give_each_row_once_or_name_the_gap() {
    check_seeds(true, &[1]).await;
}

#[tokio::test]
async fn shards_match_each_row_once_or_name_the_gap() {
    check_seeds(false, &[2, 3, 7]).await;
}

#[tokio::test]
async fn shards_give_each_offset_once_or_name_the_gap() {
    check_seeds(true, &[2, 3, 7]).await;
}
