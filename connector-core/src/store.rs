//! Places that keep checkpoints, found by the scheme of their URL.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Opt, OptionSpec, Options, Result};

/// The job setting that names the store.
pub const DIRECTORY: Opt<String> = Opt::new(
    "execution.checkpointing.dir",
    "Where progress is saved, so that the same command resumes: a local directory or an `s3://` URL.",
)
.alias("state.checkpoints.dir")
.check(|path| !path.is_empty(), "a directory");
/// The job setting that says how often a checkpoint is saved.
pub const INTERVAL: Opt<Duration> =
    Opt::new("execution.checkpointing.interval", "The time between commits.")
        .default("10 s")
        .check(|interval: &Duration| interval.as_millis() > 0, "at least 1 ms");

/// A flat folder of small files.
#[async_trait]
pub trait Store: Send + Sync {
    /// The names of the files, in any order. A folder that doesn't exist has none.
    async fn list(&self) -> Result<Vec<String>>;

    /// The whole of one file.
    async fn read(&self, name: &str) -> Result<Vec<u8>>;

    /// Writes a new file, atomically and durably. Returns false, and changes nothing, if another
    /// writer made it first: that is how two processes find each other.
    async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool>;

    /// Removes a file, if it's there.
    async fn remove(&self, name: &str) -> Result<()>;
}

/// Builds the stores of one URL scheme. Register it with [`register_store!`](crate::register_store).
pub trait StoreFactory: Send + Sync + 'static {
    /// The scheme, such as `s3`.
    fn scheme(&self) -> &'static str;

    /// The job settings that it reads, such as `s3.endpoint`. These become legal in `SET`.
    fn settings(&self) -> Vec<OptionSpec>;

    /// The store at `url`. It does no I/O.
    fn create(&self, url: &str, settings: &Options) -> Result<Box<dyn Store>>;
}
