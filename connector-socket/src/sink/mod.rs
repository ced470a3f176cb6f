//! The sink keeps each row until a peer's kernel has acknowledged it. Every new connection starts
//! at the first row that none has, which is all that a resend takes.

mod backlog;
mod link;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use connector_core::format::{EncodedRows, Encoder};
use connector_core::options::ByteSize;
use connector_core::sink::{Commit, Encoded, SinkProperties, SinkStart};
use connector_core::{Batch, Error, Result, Sink, State, Writer, async_trait};
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::endpoint::Endpoint;
use crate::options::{Settings, SlowClient};
use crate::peer::Peer;
use backlog::Backlog;
use link::Link;

/// The kernel has no event for an acknowledgement, so a commit asks at these intervals.
const FIRST_POLL: Duration = Duration::from_millis(1);
const SLOWEST_POLL: Duration = Duration::from_millis(50);
/// At the end, how long a peer that keeps talking can hold the job. A stop gives it a quarter.
const MAX_FAREWELL: Duration = Duration::from_secs(10);
/// At the end, how long a client that lags may take nothing. At a stop it's all the time it gets.
const LAST_CHANCE: Duration = Duration::from_secs(5);

pub struct SocketSink {
    pub settings: Settings,
    pub encoder: Arc<dyn Encoder>,
}

#[async_trait]
impl Sink for SocketSink {
    type Payload = EncodedRows;

    fn properties(&self) -> SinkProperties {
        SinkProperties::default()
    }

    fn encode(&self, batch: &Batch) -> Result<Encoded<EncodedRows>> {
        let rows = EncodedRows::encode(&*self.encoder, batch, Some(self.settings.delimiter))?;
        Ok(rows.reject_split_rows().into())
    }

    async fn open(&self, _: SinkStart) -> Result<Box<dyn Writer<EncodedRows>>> {
        let endpoint = Endpoint::open(&self.settings, Some(self.settings.max_tries)).await?;
        let Settings { slow_client, max_buffered, .. } = self.settings;
        let (links, backlog) = (Vec::new(), Backlog::default());
        let mut writer = SocketWriter { endpoint, links, backlog, slow_client, max_buffered };
        // Connecting now fails the job before any source has given up a row.
        if !writer.is_listening() {
            writer.connect().await?;
            writer.endpoint.proved_good();
        }
        Ok(Box::new(writer))
    }
}

struct SocketWriter {
    endpoint: Endpoint,
    links: Vec<Link>,
    backlog: Backlog,
    slow_client: SlowClient,
    max_buffered: usize,
}

impl SocketWriter {
    fn is_listening(&self) -> bool {
        matches!(self.endpoint, Endpoint::Listener(_))
    }

    async fn connect(&mut self) -> Result<()> {
        let peer = self.endpoint.connection().await?;
        self.add(peer);
        Ok(())
    }

    fn add(&mut self, peer: Peer) {
        if self.is_listening() {
            info!("sending rows to {}", peer.name);
        }
        self.refresh();
        self.links.push(Link::new(peer, self.backlog.confirmed.bytes));
    }

    /// Learns what the peers have acknowledged, and frees it.
    fn refresh(&mut self) {
        self.links.iter_mut().for_each(Link::refresh);
        self.confirm_up_to(self.links.iter().map(|link| link.acknowledged).max().unwrap_or(0));
        self.release();
    }

    fn confirm_up_to(&mut self, offset: u64) {
        let before = self.backlog.confirmed;
        self.backlog.confirm(offset);
        if self.backlog.confirmed != before {
            self.endpoint.proved_good();
        }
    }

    fn release(&mut self) {
        self.backlog.release(self.links.iter().map(|link| link.sent).min().unwrap_or(u64::MAX));
    }

    /// Gives each connection what it will take now, and drops those that broke.
    fn pump(&mut self) -> Result<()> {
        let mut index = 0;
        while let Some(link) = self.links.get_mut(index) {
            match link.pump(&self.backlog) {
                Ok(()) => index += 1,
                Err(error) => self.drop_link(index, &error)?,
            }
        }
        self.refresh();
        self.drop_laggards();
        Ok(())
    }

    fn drop_link(&mut self, index: usize, error: &io::Error) -> Result<()> {
        let mut link = self.links.swap_remove(index);
        link.refresh();
        self.confirm_up_to(link.acknowledged);
        let name = &link.peer.name;
        // Its kernel would acknowledge the rows of every new try, and so they would all be lost.
        if link.speaks_tls && !self.is_listening() {
            return Err(Error::failed(format!("{name} can't read the rows: {error}")));
        }
        match link.half_closed {
            true => self.endpoint.lost(&link.peer, "the peer closed it"),
            false => self.endpoint.lost(&link.peer, &error.to_string()),
        }
        if !link.half_closed && link.acknowledged > link.start {
            warn!("{name} loses any rows that it had received but not read");
        }
        if link.acknowledged < link.sent {
            link.abort();
        }
        Ok(())
    }

    /// Disconnects the slowest clients while rows that another has got take too much memory.
    fn drop_laggards(&mut self) {
        while self.slow_client == SlowClient::Disconnect
            && self.backlog.memory > self.max_buffered
            && let Some(slowest) = (0..self.links.len()).min_by_key(|at| self.links[*at].sent)
            && self.links[slowest].sent < self.backlog.confirmed.bytes
        {
            let (link, limit) =
                (self.links.swap_remove(slowest), ByteSize(self.max_buffered as u64));
            let name = &link.peer.name;
            warn!(
                "{name} is `listen.max-buffered` ({limit}) behind, so it's cut off and misses rows"
            );
            link.abort();
            self.release();
        }
    }

    /// Whether the job may go on, if it needs `is_done` of the clients that set the pace.
    fn has_kept_pace(&self, is_done: impl Fn(&Link) -> bool) -> bool {
        match self.slow_client {
            SlowClient::Wait => self.links.iter().all(is_done),
            SlowClient::Disconnect => self.backlog.is_confirmed() || self.links.iter().any(is_done),
        }
    }

    /// Waits until a connection needs a pump, or a client comes. It's safe to cancel.
    async fn event(&mut self) {
        let end = self.backlog.end.bytes;
        let mut ready: FuturesUnordered<_> =
            self.links.iter().map(|link| link.ready(end)).collect();
        let newcomer = tokio::select! {
            peer = self.endpoint.newcomer(self.links.len()) => Some(peer),
            Some(()) = ready.next() => None,
        };
        drop(ready);
        newcomer.into_iter().for_each(|peer| self.add(peer));
    }

    /// Returns once the kernel has every row for those who set the pace, and there is a peer if one is needed.
    async fn flush(&mut self) -> Result<()> {
        while let Some(peer) = self.endpoint.newcomer(self.links.len()).now_or_never() {
            self.add(peer);
        }
        loop {
            self.pump()?;
            if self.links.is_empty() && !self.backlog.is_confirmed() {
                self.connect().await?;
            } else if !self.has_kept_pace(|link| link.sent == self.backlog.end.bytes) {
                self.event().await;
            } else {
                return Ok(());
            }
        }
    }

    /// Ends every connection in good order, each as soon as it has all the rows.
    async fn finish(&mut self, is_stop: bool) -> Result<()> {
        let (must_deliver, backlog) = (!self.is_listening(), &self.backlog);
        let farewells = self.links.iter_mut().map(|link| async {
            let allowed = if is_stop { LAST_CHANCE } else { Duration::MAX };
            let caught_up = timeout(allowed, link.catch_up(backlog, LAST_CHANCE)).await;
            if let Err(error) = caught_up.unwrap_or(Err(io::Error::other("the job has stopped"))) {
                link.peer.abort();
                return Some(format!("{} misses the last rows: {error}", link.peer.name));
            }
            let allowed = if is_stop { MAX_FAREWELL / 4 } else { MAX_FAREWELL };
            let error = timeout(allowed, link.finish()).await.ok()?.err()?;
            let name = &link.peer.name;
            (link.sent > link.start && !link.half_closed)
                .then(|| format!("{name} may not have read the last rows: {error}"))
        });
        for trouble in join_all(farewells).await.into_iter().flatten() {
            if must_deliver {
                return Err(Error::unavailable(trouble));
            }
            warn!("{trouble}");
        }
        self.links.clear();
        self.endpoint.stop_listening();
        Ok(())
    }
}

#[async_trait]
impl Writer<EncodedRows> for SocketWriter {
    async fn write(&mut self, rows: EncodedRows) -> Result<()> {
        self.backlog.push(rows);
        self.flush().await
    }

    async fn prepare(&mut self, commit: Commit) -> Result<State> {
        self.confirm().await?;
        if commit.last {
            self.finish(commit.watermark != Some(i64::MAX)).await?;
        }
        Ok(State::Null)
    }

    async fn commit(&mut self, _: Commit) -> Result<()> {
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        self.refresh();
        let end = self.backlog.end.bytes;
        self.links.drain(..).filter(|link| link.acknowledged < end).for_each(Link::abort);
        Ok(())
    }

    fn confirmed_rows(&mut self) -> Option<u64> {
        self.refresh();
        Some(self.backlog.confirmed.rows)
    }

    async fn confirm(&mut self) -> Result<()> {
        let mut pause = FIRST_POLL;
        loop {
            self.flush().await?;
            if self.has_kept_pace(|link| link.acknowledged == self.backlog.end.bytes) {
                return Ok(());
            }
            let _ = timeout(pause, self.event()).await;
            pause = SLOWEST_POLL.min(pause * 2);
        }
    }

    async fn needs_tending(&mut self) {
        self.event().await;
    }

    async fn tend(&mut self) -> Result<()> {
        self.flush().await
    }
}
