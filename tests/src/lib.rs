//! What the end-to-end tests share.

mod sandbox;
pub mod services;

pub use sandbox::{Exit, PATIENCE, Running, Sandbox, binary, copy_args, wait_until};

// Links every connector and format into each test.
use runner as _;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Embedding;
