use std::io::{self, ErrorKind};
use std::time::Duration;

use connector_core::{Error, Result};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use crate::options::{Address, Settings};
use crate::peer::Peer;
use crate::tls::Tls;

/// How long one address of a host may stay silent before the next is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Dialer {
    address: Address,
    tls: Option<Tls>,
    interval: Duration,
    max_tries: Option<u32>,
    /// The tries since a connection last proved good. One that connects and then fails counts too.
    tries: u32,
    next_try: Option<Instant>,
    /// What last went wrong, so that the log says it once.
    trouble: Option<String>,
}

impl Dialer {
    pub fn new(settings: &Settings, tls: Option<Tls>, max_tries: Option<u32>) -> Self {
        let (address, interval) = (settings.address.clone(), settings.retry_interval);
        Self { address, tls, interval, max_tries, tries: 0, next_try: None, trouble: None }
    }

    pub fn proved_good(&mut self) {
        (self.tries, self.trouble) = (0, None);
    }

    pub async fn connect(&mut self) -> Result<Peer> {
        let first_try = self.tries.saturating_add(1);
        while self.max_tries.is_none_or(|limit| self.tries < limit) {
            if let Some(time) = self.next_try {
                sleep_until(time).await;
            }
            self.tries = self.tries.saturating_add(1);
            let dialled = self.dial().await;
            self.next_try = Some(Instant::now() + self.interval);
            match dialled {
                Ok(peer) => {
                    // A server that hangs up on every try mustn't fill the log.
                    if self.tries == 1 || self.tries > first_try {
                        info!("connected to {}", self.address);
                    }
                    return Ok(peer);
                }
                Err(error) => self.report(format!("can't connect to {}: {error}", self.address)),
            }
        }
        let (tries, trouble) = (self.tries, self.trouble.as_deref().unwrap_or_default());
        let unit = if tries == 1 { "try" } else { "tries" };
        Err(Error::unavailable(format!("gave up after {tries} {unit} (`max.retry`): {trouble}")))
    }

    /// Tries each address of the host, which is looked up anew every time.
    async fn dial(&mut self) -> io::Result<Peer> {
        let mut failure = ErrorKind::AddrNotAvailable.into();
        for address in lookup_host((&*self.address.host, self.address.port)).await? {
            failure = match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                // Dialling a free local port for long enough connects the socket to itself.
                Ok(Ok(stream)) if stream.local_addr()? == address => {
                    ErrorKind::ConnectionRefused.into()
                }
                Ok(Ok(stream)) => {
                    let name = self.address.to_string();
                    return match &mut self.tls {
                        Some(tls) => tls.handshake(stream, name).await,
                        None => Peer::new(stream, None, name),
                    };
                }
                Ok(Err(error)) => error,
                Err(_) => ErrorKind::TimedOut.into(),
            };
        }
        Err(failure)
    }

    pub fn report(&mut self, trouble: String) {
        if self.trouble.as_ref() != Some(&trouble) {
            warn!("{trouble}");
            self.trouble = Some(trouble);
        }
    }
}
