//! Finds an event time in the log by looking at records, since the log's own stamps can be far off.

use std::collections::BTreeMap;

use connector_core::Result;
use connector_core::source::{Offsets, Partition};

use super::fingerprint::NO_TIME;
use super::{Matcher, Ranges};

/// Enough records for their median to ignore a stray time.
const SAMPLE: i64 = 31;

impl Matcher<'_> {
    /// The event times of the first few records of each range, sorted.
    pub(super) async fn sample(&self, mut ranges: Ranges) -> Result<BTreeMap<Partition, Vec<i64>>> {
        ranges.values_mut().for_each(|range| range.end = range.end.min(range.start + SAMPLE));
        let mut samples: BTreeMap<Partition, Vec<i64>> = BTreeMap::new();
        let fingerprinter = self.fingerprinter.clone();
        let take = |rows: super::RowOffsets, times: Vec<i64>| {
            let timed = times.into_iter().filter(|time| *time != NO_TIME);
            samples.entry(rows.partition).or_default().extend(timed);
        };
        self.switch.scan_log(ranges, move |batch| fingerprinter.times(batch), take).await?;
        samples.values_mut().for_each(|times| times.sort_unstable());
        Ok(samples)
    }

    /// In each range, an offset about `precision` short of where the event times reach `time`.
    /// Unless it's the range's start, a record older than `time` lies at or after it.
    pub(super) async fn locate(
        &self,
        time: i64,
        mut ranges: Ranges,
        precision: i64,
    ) -> Result<Offsets> {
        let is_wide = |range: &std::ops::Range<i64>| range.end - range.start > precision;
        let mut guesses = Offsets::new();
        if ranges.values().any(is_wide) {
            guesses = self.switch.log.offsets_at(self.switch.plan.instant(time).max(0)).await?;
            guesses.values_mut().for_each(|hint| *hint -= precision / 2);
        }
        // The stride grows from the hint until the time is bracketed, and then the bracket halves.
        let mut stride = precision;
        while ranges.values().any(is_wide) {
            let mut probes = Ranges::new();
            for (partition, range) in ranges.iter().filter(|(_, range)| is_wide(range)) {
                let guess = guesses.get(partition).copied().unwrap_or(range.end);
                let margin = (precision / 2).max(1);
                let guess = guess.clamp(range.start + margin, range.end - margin);
                probes.insert(partition.clone(), guess..range.end);
            }
            let samples = self.sample(probes.clone()).await?;
            for (partition, range) in &mut ranges {
                let Some(probe) = probes.get(partition).map(|probe| probe.start) else { continue };
                let median = samples.get(partition).and_then(|times| times.get(times.len() / 2));
                let guess = if median.is_some_and(|median| *median < time) {
                    range.start = probe;
                    probe.saturating_add(stride).min(probe.midpoint(range.end))
                } else {
                    range.end = probe;
                    (probe - stride).max(probe.midpoint(range.start))
                };
                guesses.insert(partition.clone(), guess);
            }
            stride = stride.saturating_mul(8);
        }
        Ok(ranges.into_iter().map(|(partition, range)| (partition, range.start)).collect())
    }
}
