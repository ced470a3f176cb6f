//! One open connection.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::tls::Session;

/// An idle connection is probed this often, so that a host that vanished is noticed.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

pub const UNEXPECTED_TLS: &str = "the peer speaks TLS, but `tls` is off";

/// An open connection, and the name of its other end.
pub struct Peer {
    pub stream: Arc<TcpStream>,
    pub tls: Option<Session>,
    pub name: String,
}

impl Peer {
    pub fn new(stream: TcpStream, tls: Option<Session>, name: String) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let probes =
            TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
        SockRef::from(&stream).set_tcp_keepalive(&probes)?;
        Ok(Self { stream: stream.into(), tls, name })
    }

    /// Makes the close a reset, and wakes whoever waits to read.
    pub fn abort(&self) {
        let socket = SockRef::from(&*self.stream);
        let _ = socket.set_linger(Some(Duration::ZERO));
        let _ = socket.shutdown(Shutdown::Read);
    }
}

/// A stream that never waits, and tells tokio when it would have to.
pub struct Wire<'a>(pub &'a TcpStream);

impl Read for Wire<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.try_read(bytes)
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether a connection's first bytes are a TLS client's hello, or a TLS server's fatal alert.
pub fn is_tls(first: &[u8]) -> bool {
    match *first {
        [22, 3, 0..=4, a, b, 1, 0, c, d, 3, ..] => {
            u16::from_be_bytes([a, b]).checked_sub(4) == Some(u16::from_be_bytes([c, d]))
        }
        [21, 3, 0..=4, 0, 2, 2, _] => true,
        _ => false,
    }
}
