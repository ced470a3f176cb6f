use std::collections::BTreeSet;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::{debug, info, warn};

use super::descriptors;
use crate::options::Settings;
use crate::peer::Peer;
use crate::tls::Tls;

/// How many clients the kernel lets wait for an accept. It may have a lower limit of its own.
pub const QUEUE_LENGTH: u32 = 4096;
/// Handshakes have a limit of their own, so that those that never finish take no client's place.
const MAX_HANDSHAKES: usize = 1024;
/// The pause after a failed accept, which mostly means that the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How often the same trouble is logged.
const LOG_PAUSE: Duration = Duration::from_secs(60);

type Handshake = (SocketAddr, io::Result<Peer>);

/// A client that there's no room for is left in the kernel's queue. Turning it away would lose what
/// it has sent already.
pub struct Listener {
    sockets: Vec<TcpListener>,
    tls: Option<Tls>,
    handshakes: JoinSet<Handshake>,
    max_connections: usize,
    /// Descriptors have been scarce, so each accept first looks whether one can be spared.
    is_wary: bool,
    paused_until: Option<Instant>,
    /// The trouble that was logged lately, and when.
    logged: Vec<(String, Instant)>,
}

impl Listener {
    /// Binds every address of the host that this machine has.
    pub async fn bind(settings: &Settings, tls: Option<Tls>) -> io::Result<Self> {
        let address = &settings.address;
        let addresses: BTreeSet<SocketAddr> =
            lookup_host((&*address.host, address.port)).await?.collect();
        let (mut sockets, mut failure) = (Vec::new(), ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            match listen(address) {
                Ok(socket) => sockets.push(socket),
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
                Err(error) => failure = error,
            }
        }
        if sockets.is_empty() {
            return Err(failure);
        }
        info!("listening on {address}{}", if tls.is_some() { " with TLS" } else { "" });
        Ok(Self {
            sockets,
            tls,
            handshakes: JoinSet::new(),
            max_connections: settings.max_connections,
            is_wary: false,
            paused_until: None,
            logged: Vec::new(),
        })
    }

    /// Waits for a client besides the `open` ones. It's safe to cancel.
    pub async fn accept(&mut self, open: usize) -> Peer {
        if open >= self.max_connections {
            let full = "has reached `listen.max-connections`, so new clients wait";
            self.complain("the listener", full.into());
            return std::future::pending().await;
        }
        loop {
            let has_room = self.handshakes.len() < MAX_HANDSHAKES;
            let peer = tokio::select! {
                Some(done) = self.handshakes.join_next() => self.conclude(done),
                client = next_client(&self.sockets, self.paused_until, self.is_wary), if has_room => {
                    self.paused_until = None;
                    self.admit(client)
                }
            };
            if let Some(peer) = peer {
                return peer;
            }
        }
    }

    /// A client that has connected already. With a `deadline`, no new handshake starts.
    pub async fn straggler(&mut self, deadline: Option<Instant>) -> Option<Peer> {
        loop {
            let takes_more = self.handshakes.len() < MAX_HANDSHAKES
                && (self.tls.is_none() || deadline.is_none());
            let queued = takes_more.then(|| self.sockets.iter().find_map(queued_client));
            let peer = match queued.flatten() {
                Some(client) => self.admit(Ok(client)),
                None => {
                    let done = match deadline {
                        Some(time) => timeout_at(time, self.handshakes.join_next()).await.ok()?,
                        None => self.handshakes.join_next().await,
                    };
                    self.conclude(done?)
                }
            };
            if peer.is_some() {
                return peer;
            }
        }
    }

    pub fn close(&mut self) {
        self.sockets.clear();
        self.handshakes = JoinSet::new();
    }

    /// Returns a plain client at once, and starts the handshake of any other.
    fn admit(&mut self, client: io::Result<(TcpStream, SocketAddr)>) -> Option<Peer> {
        let admitted = client.and_then(|(stream, address)| {
            self.is_wary |= descriptors::are_scarce(SockRef::from(&stream));
            let Some(tls) = &mut self.tls else {
                return Peer::new(stream, None, address.to_string()).map(Some);
            };
            let handshake = tls.handshake(stream, address.to_string());
            self.handshakes.spawn(async move { (address, handshake.await) });
            Ok(None)
        });
        admitted.unwrap_or_else(|error| {
            self.paused_until = Some(Instant::now() + ACCEPT_PAUSE);
            self.complain("new clients wait:", error.to_string());
            None
        })
    }

    fn conclude(&mut self, done: Result<Handshake, JoinError>) -> Option<Peer> {
        let (address, error) = match done.ok()? {
            (_, Ok(peer)) => return Some(peer),
            (address, Err(error)) => (address, error),
        };
        match error.kind() {
            // A load balancer's health check does this all day.
            ErrorKind::UnexpectedEof => debug!("{address}: {error}"),
            _ => self.complain(&format!("refused {address}:"), error.to_string()),
        }
        None
    }

    /// Logs `trouble` unless it was logged lately, so that no client can flood the log.
    fn complain(&mut self, subject: &str, trouble: String) {
        self.logged.retain(|(_, time)| time.elapsed() < LOG_PAUSE);
        if self.logged.len() < 16 && self.logged.iter().all(|(earlier, _)| *earlier != trouble) {
            warn!("{subject} {trouble}");
            self.logged.push((trouble, Instant::now()));
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(QUEUE_LENGTH)
}

async fn next_client(
    sockets: &[TcpListener],
    paused_until: Option<Instant>,
    is_wary: bool,
) -> io::Result<(TcpStream, SocketAddr)> {
    if let Some(time) = paused_until.filter(|time| *time > Instant::now()) {
        sleep_until(time).await;
    }
    poll_fn(|context| {
        let mut polls = sockets.iter().map(|socket| {
            if is_wary && !descriptors::can_spare_one(SockRef::from(socket)) {
                let scarce = "the process is short of file descriptors (`ulimit -n`)";
                return Poll::Ready(Err(io::Error::other(scarce)));
            }
            socket.poll_accept(context)
        });
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await
}

/// Asks the kernel itself, as tokio may not have heard of the newest client yet.
fn queued_client(socket: &TcpListener) -> Option<(TcpStream, SocketAddr)> {
    let (stream, address) = SockRef::from(socket).accept().ok()?;
    stream.set_nonblocking(true).ok()?;
    Some((TcpStream::from_std(stream.into()).ok()?, address.as_socket()?))
}
