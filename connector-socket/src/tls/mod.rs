//! TLS. The handshake is tokio-rustls's; after it a [`Session`] leaves the socket to its caller,
//! who must know which bytes the kernel has.

mod config;
mod explain;
mod session;
mod settings;
mod trust;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use connector_core::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, ProtocolVersion, ServerConfig};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tracing::{info, warn};

use crate::peer::{Peer, Wire};
use config::Config;
pub use session::Session;
pub use settings::{TlsSettings, options};
use trust::Identity;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a silent server gets to refuse a client's certificate.
const VERDICT_TIMEOUT: Duration = Duration::from_secs(1);

/// One side's certificates. They're read again when their files change.
pub struct Tls {
    settings: TlsSettings,
    config: Config,
    modified: [Option<SystemTime>; 3],
}

impl Tls {
    pub fn load(settings: &TlsSettings) -> Result<Self> {
        let modified = settings.modified();
        Ok(Self { settings: settings.clone(), config: Config::load(settings)?, modified })
    }

    /// Fails with [`ErrorKind::UnexpectedEof`] if the peer just hangs up.
    pub fn handshake(
        &mut self,
        stream: TcpStream,
        name: String,
    ) -> BoxFuture<'static, io::Result<Peer>> {
        self.renew();
        let handshake = match self.config.clone() {
            Config::Client(config, server) => connect(config, server, stream, name).boxed(),
            Config::Server(config) => accept(config, stream, name).boxed(),
        };
        Box::pin(async {
            let outcome = timeout(HANDSHAKE_TIMEOUT, handshake).await;
            outcome.unwrap_or(Err(ErrorKind::TimedOut.into())).map_err(explain::handshake)
        })
    }

    fn renew(&mut self) {
        let modified = self.settings.modified();
        if std::mem::replace(&mut self.modified, modified) == modified {
            return;
        }
        match Config::load(&self.settings) {
            Ok(config) => {
                info!("read the changed TLS files");
                self.config = config;
            }
            Err(error) => {
                warn!("the TLS files have changed, but the old ones stay in use: {error}")
            }
        }
    }
}

async fn accept(config: Arc<ServerConfig>, stream: TcpStream, name: String) -> io::Result<Peer> {
    let (stream, connection) = TlsAcceptor::from(config).accept(stream).await?.into_inner();
    Peer::new(stream, Some(Session::new(connection.into())), name)
}

async fn connect(
    config: Arc<ClientConfig>,
    server: ServerName<'static>,
    stream: TcpStream,
    name: String,
) -> io::Result<Peer> {
    let mut config = ClientConfig::clone(&config);
    let identity = Arc::new(Identity::new(config.client_auth_cert_resolver));
    config.client_auth_cert_resolver = identity.clone();
    let connector = TlsConnector::from(Arc::new(config));
    let (stream, mut connection) = connector.connect(server, stream).await?.into_inner();
    if identity.was_asked_for() && connection.protocol_version() == Some(ProtocolVersion::TLSv1_3) {
        timeout(VERDICT_TIMEOUT, verdict(&mut connection, &stream)).await.unwrap_or(Ok(()))?;
    }
    Peer::new(stream, Some(Session::new(connection.into())), name)
}

/// In TLS 1.3 a client's handshake ends before the server has judged its certificate. Rows sent
/// meanwhile would be acknowledged by the kernel of a server that then refuses them.
async fn verdict(connection: &mut ClientConnection, stream: &TcpStream) -> io::Result<()> {
    loop {
        let state = connection.process_new_packets().map_err(io::Error::other)?;
        let has_spoken = state.plaintext_bytes_to_read() > 0 || state.peer_has_closed();
        if has_spoken || connection.tls13_tickets_received() > 0 {
            return Ok(());
        }
        stream.readable().await?;
        match connection.read_tls(&mut Wire(stream)) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
    }
}
