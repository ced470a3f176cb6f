//! Where connections come from: dialling a server, or accepting clients.

mod descriptors;
mod dialer;
mod listener;

use connector_core::{IoContext, Result};
use tokio::time::Instant;
use tracing::info;

use crate::options::{Mode, Settings};
use crate::peer::Peer;
use crate::tls::Tls;
use dialer::Dialer;
use listener::Listener;

pub enum Endpoint {
    Dialer(Dialer),
    Listener(Listener),
}

impl Endpoint {
    /// Binds, if it's to listen. A dialer gives up after `max_tries` in a row, if there is a limit.
    pub async fn open(settings: &Settings, max_tries: Option<u32>) -> Result<Self> {
        let tls = settings.tls.as_ref().map(Tls::load).transpose()?;
        Ok(match settings.mode {
            Mode::Listen => {
                let bound = Listener::bind(settings, tls).await;
                Self::Listener(bound.context(|| format!("can't listen on {}", settings.address))?)
            }
            Mode::Connect => Self::Dialer(Dialer::new(settings, tls, max_tries)),
        })
    }

    /// Waits for a connection, when there is none.
    pub async fn connection(&mut self) -> Result<Peer> {
        match self {
            Self::Dialer(dialer) => dialer.connect().await,
            Self::Listener(listener) => Ok(listener.accept(0).await),
        }
    }

    /// Waits for a client besides the `open` ones, which a dialer never gets. It's safe to cancel.
    pub async fn newcomer(&mut self, open: usize) -> Peer {
        match self {
            Self::Dialer(_) => std::future::pending().await,
            Self::Listener(listener) => listener.accept(open).await,
        }
    }

    /// A client that has connected but wasn't served yet. Handshakes get until `deadline`, if any.
    pub async fn straggler(&mut self, deadline: Option<Instant>) -> Option<Peer> {
        match self {
            Self::Dialer(_) => None,
            Self::Listener(listener) => listener.straggler(deadline).await,
        }
    }

    /// The connection did its work, so the tries count from 0 again.
    pub fn proved_good(&mut self) {
        if let Self::Dialer(dialer) = self {
            dialer.proved_good();
        }
    }

    /// A connection ended because of `cause`.
    pub fn lost(&mut self, peer: &Peer, cause: &str) {
        let message = format!("lost the connection to {}: {cause}", peer.name);
        match self {
            Self::Dialer(dialer) => dialer.report(message),
            Self::Listener(_) => info!("{message}"),
        }
    }

    /// Refuses further clients, and resets those that weren't served.
    pub fn stop_listening(&mut self) {
        if let Self::Listener(listener) = self {
            listener.close();
        }
    }
}

pub use listener::QUEUE_LENGTH;
