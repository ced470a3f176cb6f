//! Holds a success file back until the partition is complete in every shard.
//!
//! After each commit a shard first reports how far it has published, and then reads the others'
//! reports. So of two that finish together, at least one sees that both have.

use std::collections::BTreeMap;

use connector_core::Result;
use connector_core::shard::Peers;
use serde::{Deserialize, Serialize};

use super::saved::Partitions;
use super::success::{Reached, SuccessPolicy};

const REPORTS: &str = "published";

#[derive(Serialize, Deserialize)]
struct Report {
    reached: Reached,
    waiting: BTreeMap<String, i64>,
    owed: BTreeMap<String, i64>,
}

impl Report {
    /// Whether all rows that count towards `partition`, whose delay runs from `start`, are published.
    fn has_passed(&self, policy: &SuccessPolicy, partition: &str, start: i64) -> bool {
        let is_in_time = |own_start: &i64| *own_start <= policy.end(start);
        policy.is_complete(start, self.reached)
            && !self.waiting.get(partition).is_some_and(is_in_time)
    }
}

/// Reports a commit that is published. Returns the partitions that all shards have completed.
pub(super) async fn complete_in_all(
    peers: &Peers,
    policy: &SuccessPolicy,
    partitions: &Partitions,
) -> Result<Vec<String>> {
    let Some(reached) = partitions.reached else { return Ok(Vec::new()) };
    let mut own =
        Report { reached, waiting: partitions.waiting.clone(), owed: partitions.owed.clone() };
    peers.report(REPORTS, reached.commit, &own).await?;
    if own.owed.is_empty() && !reached.is_end() {
        return Ok(Vec::new());
    }
    let reports = peers.reports::<Report>(REPORTS).await?;
    let count = peers.shard().count() as usize;
    if reached.is_end() {
        // Shards that have ended leave their partitions to the last.
        let ended = Vec::from_iter(reports.values().filter(|it| it.reached.is_end()));
        own.owed.extend(ended.iter().flat_map(|report| report.owed.clone()));
        if let left @ 1.. = count.saturating_sub(ended.len()) {
            tracing::info!("success files wait for {left} of {count} shards that haven't ended");
        }
    }
    own.owed.retain(|partition, start| {
        reports.len() == count
            && reports.values().all(|it| it.has_passed(policy, partition, *start))
    });
    Ok(own.owed.into_keys().collect())
}
