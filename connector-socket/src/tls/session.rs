use std::io::{self, BufRead, ErrorKind, Read, Write};

use rustls::Connection;

use super::explain;

/// The most that one TLS record holds.
const RECORD: usize = 16 << 10;

/// The encryption of one connection, after its handshake. It never waits.
pub struct Session {
    connection: Box<Connection>,
    written: u64,
}

impl Session {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection: connection.into(), written: 0 }
    }

    /// Appends about as much as `plain` has room for, and leaves nothing behind that could be
    /// decrypted, even on an error. Returns the bytes taken from `wire`, or `None` at the peer's
    /// close_notify. An end without one is [`ErrorKind::UnexpectedEof`].
    pub fn receive(
        &mut self,
        mut wire: impl Read,
        plain: &mut Vec<u8>,
    ) -> io::Result<Option<usize>> {
        // What has come of a record so far takes room too.
        let wanted = (plain.capacity() - plain.len()).saturating_sub(RECORD).max(RECORD / 4);
        let (mut block, mut taken) = ([0; 2 * RECORD], 0);
        let mut is_open = self.decrypt(plain)?;
        while is_open && taken < wanted {
            let room = block.len().min(wanted - taken);
            let mut sealed = match wire.read(&mut block[..room]) {
                Ok(0) => {
                    let cause = "it was closed without TLS's close_notify";
                    return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
                }
                Ok(length) => &block[..length],
                Err(error) if error.kind() == ErrorKind::WouldBlock && taken > 0 => break,
                Err(error) => return Err(error),
            };
            taken += sealed.len();
            while is_open && !sealed.is_empty() {
                self.connection.read_tls(&mut sealed)?;
                is_open = self.decrypt(plain)?;
            }
        }
        Ok(is_open.then_some(taken))
    }

    /// Returns whether more can come.
    fn decrypt(&mut self, plain: &mut Vec<u8>) -> io::Result<bool> {
        let state = self.connection.process_new_packets();
        let mut reader = self.connection.reader();
        while let Ok(bytes @ [_, ..]) = reader.fill_buf() {
            let length = bytes.len();
            plain.reserve_exact(length);
            plain.extend_from_slice(bytes);
            reader.consume(length);
        }
        let state = state.map_err(|error| io::Error::other(explain::failure(&error)))?;
        Ok(!state.peer_has_closed())
    }

    /// Makes one record of the start of `plain`, and returns how much of it that took.
    pub fn seal(&mut self, plain: &[u8]) -> io::Result<usize> {
        match self.connection.writer().write(&plain[..plain.len().min(RECORD)])? {
            0 => Err(ErrorKind::WriteZero.into()),
            length => Ok(length),
        }
    }

    /// Succeeds once `wire` has every record.
    pub fn flush(&mut self, mut wire: impl Write) -> io::Result<()> {
        while self.connection.wants_write() {
            self.written += self.connection.write_tls(&mut wire)? as u64;
        }
        Ok(())
    }

    /// Makes the record that ends the stream in good order.
    pub fn close(&mut self) {
        self.connection.send_close_notify();
    }

    /// The bytes that [`Self::flush`] has written in all.
    pub fn written(&self) -> u64 {
        self.written
    }
}
