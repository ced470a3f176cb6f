//! A job's recent speed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The slope of a rising figure over the last few seconds.
pub(super) struct Speed {
    over: Duration,
    samples: VecDeque<(Instant, f64)>,
}

impl Speed {
    pub fn over(over: Duration) -> Self {
        Self { over, samples: VecDeque::new() }
    }

    /// Notes the figure, and returns its rise a second. A fall starts the measure anew.
    pub fn measure(&mut self, now: Instant, value: f64) -> Option<f64> {
        if self.samples.back().is_some_and(|(_, last)| value < *last) {
            self.forget();
        }
        self.samples.push_back((now, value));
        while self.samples.get(1).is_some_and(|(at, _)| now - *at >= self.over) {
            self.samples.pop_front();
        }
        let (since, first) = self.samples[0];
        (now > since).then(|| (value - first) / (now - since).as_secs_f64())
    }

    pub fn forget(&mut self) {
        self.samples.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_seconds_count() {
        let (mut speed, start) = (Speed::over(Duration::from_secs(2)), Instant::now());
        let values = [0.0, 100.0, 200.0, 200.0, 200.0, 10.0, 30.0].into_iter().zip(0..);
        let rates: Vec<_> = values
            .map(|(value, at)| speed.measure(start + Duration::from_secs(at), value))
            .collect();
        assert_eq!(
            rates,
            [None, Some(100.0), Some(100.0), Some(50.0), Some(0.0), None, Some(20.0)]
        );
    }
}
