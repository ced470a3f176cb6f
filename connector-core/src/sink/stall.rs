use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Awaits `call`, and names `who` in the log, less and less often, while it takes long.
pub async fn naming_stalls<T>(who: &str, call: impl Future<Output = T>) -> T {
    let stalled = async {
        let (since, mut pause) = (Instant::now(), Duration::from_secs(3));
        loop {
            sleep(pause).await;
            let seconds = since.elapsed().as_secs();
            tracing::warn!("{who} has been stalled for {seconds} s, and holds the job back");
            pause = (pause * 4).min(Duration::from_secs(60));
        }
    };
    tokio::select! {
        biased;
        result = call => result,
        never = stalled => never,
    }
}
