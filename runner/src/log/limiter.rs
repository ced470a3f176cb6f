//! Holds back log lines that repeat, and counts them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
/// How many lines that differ only in their numbers pass in a window.
const REPEATS: usize = 10;
/// How many lines from one place in the code pass in a window.
const LINES: usize = 100;

/// Its memory is bounded, since a program has only so many places `P` that log.
pub(super) struct Limiter<P>(HashMap<P, Window>);

struct Window {
    start: Instant,
    /// The likeness of each line that passed.
    passed: Vec<u64>,
    held: u64,
    last_held: String,
}

impl<P: Eq + Hash> Limiter<P> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    /// Whether to write `message`. Call [`Self::release`] first.
    pub fn admits(&mut self, place: P, message: &str, now: Instant) -> bool {
        let new = || Window { start: now, passed: Vec::new(), held: 0, last_held: String::new() };
        let (window, likeness) = (self.0.entry(place).or_insert_with(new), likeness(message));
        let repeats = window.passed.iter().filter(|passed| **passed == likeness).count();
        if repeats < REPEATS && window.passed.len() < LINES {
            window.passed.push(likeness);
            return true;
        }
        window.held += 1;
        message.clone_into(&mut window.last_held);
        false
    }

    /// Ends the windows that are over by `now`, or all without it, and says what they held back.
    pub fn release(&mut self, now: Option<Instant>) -> Vec<(P, String)> {
        let over =
            self.0.extract_if(|_, window| now.is_none_or(|now| now >= window.start + WINDOW));
        let report = |(place, Window { held, last_held, .. })| {
            let lines = if held == 1 { "line" } else { "lines" };
            (place, format!("held back {held} similar {lines}; the last: {last_held}"))
        };
        over.filter(|(_, window)| window.held > 0).map(report).collect()
    }
}

fn likeness(message: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    message.split(|c: char| c.is_ascii_digit()).for_each(|words| hasher.write(words.as_bytes()));
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_pass_again_in_the_next_window() {
        let (mut limiter, now) = (Limiter::new(), Instant::now());
        let passed = (0..25).filter(|port| limiter.admits('a', &format!("lost :{port}"), now));
        assert_eq!(passed.count(), REPEATS);
        assert!(limiter.admits('a', "something else", now) && limiter.admits('b', "lost :1", now));
        assert_eq!(limiter.release(Some(now + WINDOW / 2)), []);
        let report = "held back 15 similar lines; the last: lost :24".to_owned();
        assert_eq!(limiter.release(Some(now + WINDOW)), [('a', report)]);
        assert!(limiter.0.is_empty() && limiter.admits('a', "lost :1", now + WINDOW));
    }

    #[test]
    fn lines_that_all_differ_take_no_more_memory() {
        let (mut limiter, now) = (Limiter::new(), Instant::now());
        let passed = (0..1000).filter(|length| limiter.admits((), &"x".repeat(*length), now));
        assert_eq!(passed.count(), LINES);
        assert_eq!(limiter.0[&()].passed.len(), LINES);
        assert!(limiter.release(None)[0].1.starts_with("held back 900 "));
    }
}
