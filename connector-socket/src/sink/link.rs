use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::SLOWEST_POLL;
use super::backlog::Backlog;
use crate::peer::{Peer, UNEXPECTED_TLS, Wire, is_tls};

/// At the end, how long a peer that doesn't close may be silent before we do. One that has sent
/// bytes gets longer, since closing would answer its next ones with a reset.
const LINGER: Duration = Duration::from_millis(200);
const LINGER_AFTER_REPLIES: Duration = Duration::from_secs(2);
/// How many reads of a peer's replies one turn may take.
const MAX_READS: usize = 256;

/// One connection of a sink, and how far it has come in the backlog.
pub struct Link {
    pub peer: Peer,
    /// The offset at which this connection began.
    pub start: u64,
    /// The offset up to which our kernel has the bytes.
    pub sent: u64,
    /// The offset up to which the peer's kernel has them.
    pub acknowledged: u64,
    /// The peer sent a FIN. Only a write can show whether it still reads.
    pub half_closed: bool,
    /// The peer wants TLS, which is off, so it has understood nothing.
    pub speaks_tls: bool,
    has_replied: bool,
    /// The length of the rows in the TLS record that the kernel hasn't taken in full.
    sealed: u64,
    /// Where each unacknowledged TLS record ends, on the wire and in the backlog. A peer can't read
    /// any of a record until it has all of it.
    records: VecDeque<(u64, u64)>,
}

impl Link {
    pub fn new(peer: Peer, start: u64) -> Self {
        Self {
            peer,
            start,
            sent: start,
            acknowledged: start,
            half_closed: false,
            speaks_tls: false,
            has_replied: false,
            sealed: 0,
            records: VecDeque::new(),
        }
    }

    /// Sends what the kernel will take, without waiting.
    pub fn pump(&mut self, backlog: &Backlog) -> io::Result<()> {
        if self.discard_replies()? {
            // Most programs discard what follows their close_notify, so it can't be a half-close.
            return Err(io::Error::other("the peer ended the TLS session"));
        }
        match self.send(backlog) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            result => result,
        }
    }

    fn send(&mut self, backlog: &Backlog) -> io::Result<()> {
        while let Some(bytes) = backlog.bytes_from(self.sent) {
            let Some(tls) = &mut self.peer.tls else {
                self.sent += self.peer.stream.try_write(bytes)? as u64;
                continue;
            };
            if self.sealed == 0 {
                self.sealed = tls.seal(bytes)? as u64;
            }
            tls.flush(Wire(&self.peer.stream))?;
            self.sent += std::mem::take(&mut self.sealed);
            self.records.push_back((tls.written(), self.sent));
        }
        Ok(())
    }

    /// Updates [`Self::acknowledged`]. The kernel still answers after a reset.
    pub fn refresh(&mut self) {
        if self.acknowledged == self.sent || self.speaks_tls {
            return;
        }
        let Ok(queued) = unacknowledged(&self.peer.stream) else { return };
        let Some(tls) = &self.peer.tls else {
            self.acknowledged = self.sent.saturating_sub(queued).max(self.acknowledged);
            return;
        };
        let arrived = tls.written().saturating_sub(queued);
        while let Some((_, end)) = self.records.pop_front_if(|(end, _)| *end <= arrived) {
            self.acknowledged = end;
        }
    }

    /// Sends the rest of the backlog, unless the peer takes nothing for as long as `patience`.
    pub async fn catch_up(&mut self, backlog: &Backlog, patience: Duration) -> io::Result<()> {
        let mut last_progress = (self.acknowledged, Instant::now());
        while self.acknowledged < backlog.end.bytes {
            if self.acknowledged > last_progress.0 {
                last_progress = (self.acknowledged, Instant::now());
            } else if last_progress.1.elapsed() > patience {
                return Err(io::Error::other("it has stopped reading"));
            }
            let _ = timeout(SLOWEST_POLL, self.ready(backlog.end.bytes)).await;
            let pumped = self.pump(backlog);
            self.refresh();
            if self.acknowledged < backlog.end.bytes {
                pumped?;
            }
        }
        Ok(())
    }

    /// Waits until [`Self::pump`] has something to do. `end` is the end of the backlog.
    pub async fn ready(&self, end: u64) {
        let mut interest = Interest::ERROR;
        if !self.half_closed {
            interest |= Interest::READABLE;
        }
        if self.sent < end {
            interest |= Interest::WRITABLE;
        }
        // The pump that follows meets any error again.
        let _ = self.peer.stream.ready(interest).await;
    }

    /// Sends the end of the stream, and gives the peer time to read up to it.
    pub async fn finish(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.peer.tls {
            tls.close();
            // The kernel's buffer is empty by now, whatever tokio last heard.
            let _ = tls.flush(&*SockRef::from(&*self.peer.stream));
        }
        // These fail only on a connection that is already broken, and reading says why.
        let _ = SockRef::from(&*self.peer.stream).shutdown(Shutdown::Write);
        while !self.half_closed {
            let linger = if self.has_replied { LINGER_AFTER_REPLIES } else { LINGER };
            if timeout(linger, self.ready(self.sent)).await.is_err() {
                break;
            }
            if self.discard_replies()? {
                break;
            }
        }
        Ok(())
    }

    /// Closes with a reset, so that the peer neither takes half a row for the last one, nor gets
    /// rows that were reported as undelivered.
    pub fn abort(self) {
        self.peer.abort();
    }

    /// Unread replies would block the peer in the end, and turn our close into a reset. Returns
    /// whether the peer has ended its TLS session.
    fn discard_replies(&mut self) -> io::Result<bool> {
        let mut replies = [0; 4096];
        for _ in 0..MAX_READS {
            if self.half_closed {
                return self.peer.stream.take_error()?.map_or(Ok(false), Err);
            }
            let read = match &mut self.peer.tls {
                Some(tls) => {
                    // Its session tickets aren't replies.
                    let mut plain = Vec::new();
                    let taken = tls.receive(Wire(&self.peer.stream), &mut plain);
                    self.has_replied |= !plain.is_empty();
                    let Some(read) = taken.transpose() else { return Ok(true) };
                    read
                }
                None => self.peer.stream.try_read(&mut replies).inspect(|length| {
                    self.speaks_tls = !self.has_replied && is_tls(&replies[..*length]);
                    self.has_replied |= *length > 0;
                }),
            };
            match read {
                Ok(_) if self.speaks_tls => return Err(io::Error::other(UNEXPECTED_TLS)),
                Ok(0) => self.half_closed = true,
                Ok(_) => {}
                // No reply matters, so none can be cut short.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.half_closed = true,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }
}

/// The bytes that were written, and that the peer's kernel hasn't acknowledged.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn unacknowledged(stream: &TcpStream) -> io::Result<u64> {
    use std::os::fd::AsRawFd;
    let mut queued: libc::c_int = 0;
    // SAFETY: the descriptor is open, and SIOCOUTQ (which libc calls TIOCOUTQ) writes one int.
    match unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &mut queued) } {
        0 => Ok(queued.unsigned_abs().into()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Without SIOCOUTQ, whatever the local kernel took counts as delivered.
#[cfg(not(target_os = "linux"))]
fn unacknowledged(_: &TcpStream) -> io::Result<u64> {
    Ok(0)
}
