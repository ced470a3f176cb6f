//! Lets a program that draws on the terminal, such as a progress bar, make way for a connector that
//! uses a standard stream.

use std::sync::OnceLock;

/// One of the process's standard streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StandardStream {
    /// Standard input.
    Input,
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

/// Keeps the program from drawing until it's dropped.
pub type Claim = Box<dyn Send + Sync>;

static MAKE_WAY: OnceLock<fn(StandardStream) -> Claim> = OnceLock::new();

/// For a connector: hold this while reading `stream`, or while writing and flushing whole lines to it.
pub fn claim(stream: StandardStream) -> Claim {
    MAKE_WAY.get().map_or_else(|| Box::new(()) as Claim, |make_way| make_way(stream))
}

/// For the program: says what [`claim`] does. Only a process's first call counts.
pub fn share(make_way: fn(StandardStream) -> Claim) {
    MAKE_WAY.get_or_init(|| make_way);
}
