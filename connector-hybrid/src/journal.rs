//! Gives each position the notes as they were after its own chunk, without a copy for each.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use connector_core::{Error, InOrder, Result, Turn};

use crate::notes::{Note, Notes};
use crate::plan::Plan;

/// The notes while one child is read.
pub struct Journal {
    plan: Arc<Plan>,
    child: usize,
    pages: InOrder<Pages>,
}

struct Pages {
    /// The notes before the oldest chunk whose position can still be saved.
    base: Notes,
    recent: VecDeque<Slot>,
}

/// The place of one chunk's note. While it's held, the notes up to there can be had.
pub type Slot = Arc<OnceLock<Note>>;

/// The duty to fill a slot. Workers do so in any order, and never wait for each other.
pub struct Pen {
    slot: Slot,
    _unsettled: Turn<Pages>,
}

impl Pen {
    pub fn write(self, note: Note) {
        self.slot.get_or_init(|| note);
    }
}

impl Journal {
    pub fn new(plan: Arc<Plan>, child: usize, base: Notes) -> Self {
        Self { plan, child, pages: InOrder::new(Pages { base, recent: VecDeque::new() }) }
    }

    /// The child's name.
    pub fn name(&self) -> &Arc<str> {
        &self.plan.children[self.child].name
    }

    /// Makes room for the next chunk's note.
    pub fn reserve(&self) -> (Slot, Pen) {
        let mut pages = self.pages.state();
        let Pages { base, recent } = &mut *pages;
        let is_done = |slot: &mut Slot| Arc::strong_count(slot) == 1 && slot.get().is_some();
        while let Some(note) = recent.pop_front_if(is_done).as_deref().and_then(OnceLock::get) {
            base.add(note, &self.plan, self.child);
        }
        let slot = Slot::default();
        recent.push_back(slot.clone());
        (slot.clone(), Pen { slot, _unsettled: self.pages.turn() })
    }

    /// Whether the child may still give rows that the history held.
    pub fn has_overlap(&self) -> bool {
        self.pages.state().base.overlap(self.name()).is_some()
    }

    /// The notes up to and with `last`, or all of them.
    pub fn notes(&self, last: Option<&Slot>) -> Result<Notes> {
        let pages = self.pages.state();
        let mut notes = pages.base.clone();
        for slot in &pages.recent {
            let undecoded =
                || Error::failed(format!("a chunk of `{}` wasn't decoded", self.name()));
            notes.add(slot.get().ok_or_else(undecoded)?, &self.plan, self.child);
            if last.is_some_and(|last| Arc::ptr_eq(last, slot)) {
                break;
            }
        }
        Ok(notes)
    }

    /// The notes before any chunk that is still in flight.
    pub fn base(&self) -> Notes {
        self.pages.state().base.clone()
    }

    /// Waits until every chunk so far is decoded, and gives all the notes.
    pub async fn settled(&self) -> Result<Notes> {
        self.pages.settled().await;
        self.notes(None)
    }
}
