//! The servers of `tests/services`, as an outside client sees them.
//!
//! A test that uses them is `#[ignore = "needs tests/services"]`. Everything here blocks, and
//! panics on failure.

#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "s3")]
mod s3;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

#[cfg(feature = "kafka")]
pub use kafka::{Message, Topic};
#[cfg(feature = "s3")]
pub use s3::Folder;
use tempfile::TempDir;

/// One instance of `tests/services`.
pub struct Services {
    exports: HashMap<String, String>,
    own: Option<(&'static str, TempDir)>,
}

impl Services {
    /// The servers that `eval "$(tests/services start)"` named in the environment.
    pub fn shared() -> Self {
        Self { exports: std::env::vars().collect(), own: None }
    }

    /// A server, such as `"kafka"`, that only this test uses, so that it may halt it. It ends when dropped.
    pub fn private(service: &'static str) -> Self {
        let own = Some((service, tempfile::tempdir().unwrap()));
        let mut services = Self { exports: HashMap::new(), own };
        let printed = services.script("start");
        let exports = printed.lines().filter_map(|line| line["export ".len()..].split_once('='));
        services.exports =
            exports.map(|(key, value)| (key.into(), value.trim_matches('\'').into())).collect();
        services
    }

    /// The value of one of the script's exports, such as `TEST_KAFKA`.
    pub fn get(&self, name: &str) -> &str {
        let value = self.exports.get(name);
        value.unwrap_or_else(|| panic!("{name} isn't set; run: eval \"$(tests/services start)\""))
    }

    /// Ends a private server, and keeps its data.
    pub fn halt(&self) {
        self.script("halt");
    }

    /// Starts a halted server again, at the same address.
    pub fn resume(&self) {
        self.script("start");
    }

    fn script(&self, command: &str) -> String {
        let (service, directory) = self.own.as_ref().expect("only a private server can be halted");
        let mut script = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("services"));
        let output = script.args([command, service, "--dir"]).arg(directory.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        if self.own.is_some() {
            self.script("stop");
        }
    }
}

/// A name that no other test has, whatever its seed.
pub fn unique_name() -> String {
    format!("test-{}", uuid::Uuid::new_v4().simple())
}

#[cfg(any(feature = "kafka", feature = "s3"))]
fn block_on<T>(future: impl Future<Output = T>) -> T {
    use std::sync::LazyLock;
    use tokio::runtime::Runtime;
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}
