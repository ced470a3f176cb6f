//! Functions that read and write JSON text. None of them builds a tree.

mod build;
mod path;
mod query;
mod spell;

use connector_core::text::json::Cursor;

/// How deep arrays and objects may nest.
const MAX_DEPTH: usize = 200;

fn cursor(text: &str) -> Cursor<'_> {
    Cursor::new(text, MAX_DEPTH)
}
