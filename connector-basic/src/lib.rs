//! The connectors that need no outside system: `stdio`, `print`, `datagen` and `blackhole`.
//!
//! Link them with `use connector_basic as _;`.

mod blackhole;
mod datagen;
mod output;
mod print;
mod stdio;

pub use blackhole::BlackholeFactory;
pub use datagen::DatagenFactory;
pub use print::PrintFactory;
pub use stdio::StdioFactory;
