mod connection;
mod room;

use std::time::Duration;

use connector_core::format::StreamFormat;
use connector_core::options::ByteSize;
use connector_core::source::{Record, SourceProperties};
use connector_core::{Chunk, Error, Reader, Result, Source, Start, async_trait};
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use crate::endpoint::{Endpoint, QUEUE_LENGTH};
use crate::options::Settings;
use crate::peer::Peer;
use connection::Connection;
use room::{Connections, Room};

/// At a stop, how long handshakes may go on, since their clients may have sent rows already.
const LAST_HANDSHAKES: Duration = Duration::from_millis(300);

pub struct SocketSource {
    pub settings: Settings,
    pub format: StreamFormat,
}

#[async_trait]
impl Source for SocketSource {
    fn properties(&self) -> SourceProperties {
        SourceProperties { bounded: !self.settings.reconnect, ..SourceProperties::default() }
    }

    fn redecode(&self, record: &Record, _: &str) -> Result<Chunk> {
        self.format.redecode(record)
    }

    async fn open(&self, _: Start) -> Result<Box<dyn Reader>> {
        let bounded = !self.settings.reconnect;
        let max_tries = bounded.then_some(self.settings.max_tries);
        Ok(Box::new(SocketReader {
            endpoint: Endpoint::open(&self.settings, max_tries).await?,
            format: self.format.clone(),
            bounded,
            connections: Connections::new(),
            room: Room::new(self.settings.max_buffered),
            opened: 0,
            readable: FuturesUnordered::new(),
            current: None,
            cut_short: None,
            last_call: None,
        }))
    }
}

/// Reads its connections in turn, one read each, on the caller's task.
struct SocketReader {
    endpoint: Endpoint,
    format: StreamFormat,
    bounded: bool,
    /// The open connections, numbered in the order of their arrival.
    connections: Connections,
    room: Room,
    opened: u64,
    /// Gives the number of each connection that has something to read.
    readable: FuturesUnordered<BoxFuture<'static, u64>>,
    /// The connection that was read last, whose chunker may hold more.
    current: Option<u64>,
    /// Why a bounded source's input is incomplete.
    cut_short: Option<Error>,
    /// In a drain: when handshakes must be over, and the last number that a client can get.
    last_call: Option<(Instant, u64)>,
}

impl SocketReader {
    fn add(&mut self, peer: Peer) {
        let (number, chunker) = (self.opened, self.format.chunker(&peer.name));
        self.connections.insert(number, Connection::new(peer, chunker));
        // Rows may have come with the end of a handshake, so the first read waits for nothing.
        self.readable.push(Box::pin(std::future::ready(number)));
        self.opened += 1;
    }

    fn watch(&mut self, number: u64) {
        let Some(connection) = self.connections.get(&number) else { return };
        let stream = connection.peer.stream.clone();
        self.readable.push(Box::pin(async move {
            // The read that follows meets any error again.
            let _ = stream.readable().await;
            number
        }));
    }

    fn read(&mut self, number: u64) {
        let open = self.connections.len();
        if let Some(connection) = self.connections.get_mut(&number)
            && self.room.admit(number, connection.held, open)
        {
            connection.read();
            self.current = Some(number);
        }
    }

    /// If the unfinished records take too much memory, ends one connection and makes it current.
    fn make_room(&mut self) -> Option<()> {
        let number = self.room.culprit(&self.connections)?;
        let limit = ByteSize(self.room.limit as u64);
        let cause =
            format!("`listen.max-buffered` ({limit}) was reached, so this client was cut off");
        self.connections.get_mut(&number)?.cut_off(cause);
        self.current = Some(number);
        Some(())
    }

    /// The current connection's next chunk. When it has none, it waits for its turn or is closed.
    fn take_chunk(&mut self) -> Option<Chunk> {
        let (number, share) = (self.current?, self.room.share(self.connections.len()));
        let connection = self.connections.get_mut(&number)?;
        if let Some(chunk) = connection.next_chunk() {
            connection.dawdles = false;
            self.room.end_turn_of(number);
            return Some(chunk);
        }
        self.current = None;
        let before = connection.held;
        if !connection.chunker.has_ended() {
            connection.settle(share);
            self.room.account(number, before, connection.held);
            // The chunker has begun to discard a record that may never end.
            if connection.held < before {
                self.room.end_turn_of(number);
            }
            self.watch(number);
            return None;
        }
        self.room.account(number, before, 0);
        self.room.end_turn_of(number);
        let Connection { peer, chunker, fault, .. } = self.connections.remove(&number)?;
        if chunker.cursor().offset > 0 {
            self.endpoint.proved_good();
        }
        match (fault, self.bounded, &self.endpoint) {
            (Some(fault), true, _) => {
                let message = format!("the input from {} was cut short: {fault}", peer.name);
                self.cut_short = Some(Error::unavailable(message));
            }
            (Some(fault), false, _) => self.endpoint.lost(&peer, &fault),
            (None, false, Endpoint::Dialer(_)) => self.endpoint.lost(&peer, "the server closed it"),
            (None, ..) => {}
        }
        None
    }
}

#[async_trait]
impl Reader for SocketReader {
    async fn next(&mut self) -> Result<Option<Chunk>> {
        loop {
            if let Some(chunk) = self.take_chunk() {
                return Ok(Some(chunk));
            }
            if self.make_room().is_some() {
                continue;
            }
            if self.connections.is_empty() {
                let peer = match self.bounded && self.opened > 0 {
                    true => self.endpoint.straggler(None).await,
                    false => Some(self.endpoint.connection().await?),
                };
                let Some(peer) = peer else {
                    self.endpoint.stop_listening();
                    return self.cut_short.take().map_or(Ok(None), Err);
                };
                self.add(peer);
            }
            while let Some(number) = self.room.next_in_line(&mut self.connections) {
                self.watch(number);
            }
            tokio::select! {
                peer = self.endpoint.newcomer(self.connections.len()) => self.add(peer),
                Some(number) = self.readable.next() => self.read(number),
                Some(()) = OptionFuture::from(self.room.next_change().map(sleep_until)) => {}
            }
        }
    }

    async fn drain(&mut self) -> Result<Option<Chunk>> {
        // Clients may keep coming, so it takes no more than can have been waiting.
        let last_call = (Instant::now() + LAST_HANDSHAKES, self.opened + u64::from(QUEUE_LENGTH));
        let (deadline, last_number) = *self.last_call.get_or_insert(last_call);
        loop {
            self.readable.clear();
            while let Some(mut entry) = self.connections.first_entry() {
                let connection = entry.get_mut();
                match connection.next_chunk() {
                    Some(chunk) => return Ok(Some(chunk)),
                    None if connection.chunker.has_ended() => drop(entry.remove()),
                    None => connection.read_remainder(),
                }
            }
            // One at a time, as there may be more of them than descriptors.
            if self.opened <= last_number
                && let Some(peer) = self.endpoint.straggler(Some(deadline)).await
            {
                self.add(peer);
            } else {
                self.endpoint.stop_listening();
                return Ok(None);
            }
        }
    }
}
