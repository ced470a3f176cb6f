use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Marks a step of a commit, for crash tests. In a release build it does nothing.
///
/// A debug build that runs with `RUNNER_CRASH_AT=name:n` aborts the `n`th time that it gets to
/// `name`. The runtime has `before-prepare`, `after-prepare`, `after-persist` and `after-commit`.
pub fn crash_point(name: &str) {
    static PLAN: LazyLock<Option<(String, AtomicU64)>> = LazyLock::new(|| {
        let plan = std::env::var("RUNNER_CRASH_AT").ok()?;
        let (name, count) = plan.rsplit_once(':')?;
        Some((name.to_owned(), AtomicU64::new(count.parse().ok()?)))
    });
    if cfg!(debug_assertions)
        && let Some((_, left)) = PLAN.as_ref().filter(|(planned, _)| planned == name)
        && left.fetch_sub(1, Ordering::Relaxed) == 1
    {
        std::process::abort();
    }
}
