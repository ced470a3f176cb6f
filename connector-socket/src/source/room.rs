//! Shares out the memory for unfinished records.
//!
//! Once a sixth of it is in use, a client may hold only a small share unless it has the turn, so
//! long records are finished one after another while short ones flow as before. The shares add up
//! to another sixth, which leaves two thirds for the turn. Only clients that stop in the middle of
//! long records can fill it all.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::connection::Connection;

/// How long the waiting clients' turns may stay silent, all together and each at least.
const ROUND: Duration = Duration::from_millis(500);
const SHORTEST_TURN: Duration = Duration::from_millis(5);
/// Each time a record grows by this much, its turn lasts another round, so that it survives a gap.
const STRIDE: usize = 1 << 20;
const SMALLEST_SHARE: usize = 1 << 10;

pub type Connections = BTreeMap<u64, Connection>;

pub struct Room {
    pub limit: usize,
    held: usize,
    /// The connections that have something to read, and need a turn for it.
    waiting: VecDeque<u64>,
    turn: Option<Turn>,
}

struct Turn {
    holder: u64,
    /// Until when the holder may be silent.
    until: Instant,
    /// What it holds, and what it held when `until` was set.
    held: usize,
    held_then: usize,
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: 0, waiting: VecDeque::new(), turn: None }
    }

    /// What each of `open` connections may hold without a turn, and read at once on top of that.
    pub fn share(&self, open: usize) -> usize {
        (self.limit / 12 / open.max(1)).max(SMALLEST_SHARE)
    }

    /// The turn has room of its own, so one slow client alone makes nobody wait.
    fn is_tight(&self) -> bool {
        self.held - self.turn.as_ref().map_or(0, |turn| turn.held) > self.limit / 6
    }

    fn has_turn(&self, number: u64) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.holder == number)
    }

    /// Whether a connection that holds `held` may read now. If not, it's put in line.
    pub fn admit(&mut self, number: u64, held: usize, open: usize) -> bool {
        let may_read = !self.is_tight() || held < self.share(open) || self.has_turn(number);
        if !may_read {
            self.waiting.push_back(number);
        }
        may_read
    }

    pub fn account(&mut self, number: u64, before: usize, after: usize) {
        self.held = self.held + after - before;
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.holder == number) {
            turn.held = after;
            if after >= turn.held_then + STRIDE {
                (turn.until, turn.held_then) = (Instant::now() + ROUND, after);
            }
        }
    }

    /// The connection has finished a record, or has closed.
    pub fn end_turn_of(&mut self, number: u64) {
        self.turn.take_if(|turn| turn.holder == number);
    }

    /// A waiting connection that may read again.
    pub fn next_in_line(&mut self, connections: &mut Connections) -> Option<u64> {
        if self.waiting.is_empty() || !self.is_tight() {
            return self.waiting.pop_front();
        }
        let now = Instant::now();
        if let Some(Turn { holder, until, .. }) = &self.turn
            && let Some(holder) = connections.get_mut(holder)
        {
            if now < *until || holder.has_input() {
                return None;
            }
            holder.dawdles = true;
        }
        let patience = SHORTEST_TURN.max(ROUND / self.waiting.len() as u32);
        let next = self.waiting.pop_front()?;
        self.turn = connections.get(&next).map(|Connection { held, dawdles, .. }| {
            let until = if *dawdles { now } else { now + patience };
            Turn { holder: next, until, held: *held, held_then: *held }
        });
        Some(next)
    }

    /// When [`Self::next_in_line`] may have another answer, though nothing was read.
    pub fn next_change(&self) -> Option<Instant> {
        let until = || self.turn.as_ref().map_or_else(Instant::now, |turn| turn.until);
        (!self.waiting.is_empty()).then(until)
    }

    /// Over the limit: the connection with the longest unfinished record, a silent one if possible.
    pub fn culprit(&self, connections: &Connections) -> Option<u64> {
        if self.held <= self.limit {
            return None;
        }
        let share = self.share(connections.len());
        let blame = |it: &Connection| (it.held >= share && !it.has_input(), it.held);
        connections
            .iter()
            .max_by_key(|(_, connection)| blame(connection))
            .map(|(number, _)| *number)
    }
}
