//! Stands in for the `tls` module in a build without it. None of its types has a value.

use std::future::Ready;
use std::io::{self, Read, Write};

use connector_core::{OptionSpec, Options, Result};
use tokio::net::TcpStream;

use crate::options::Mode;
use crate::peer::Peer;

pub fn options() -> Vec<OptionSpec> {
    let why = "this program was built without the feature `tls`";
    ["tls", "tls.*"].map(|key| OptionSpec::refused(key, why)).into()
}

pub enum TlsSettings {}

impl TlsSettings {
    pub fn new(_: &Options, _: Mode, _: &str) -> Result<Option<Self>> {
        Ok(None)
    }
}

pub enum Tls {}

impl Tls {
    pub fn load(settings: &TlsSettings) -> Result<Self> {
        match *settings {}
    }

    pub fn handshake(&mut self, _: TcpStream, _: String) -> Ready<io::Result<Peer>> {
        match *self {}
    }
}

pub enum Session {}

impl Session {
    pub fn receive(&mut self, _: impl Read, _: &mut Vec<u8>) -> io::Result<Option<usize>> {
        match *self {}
    }

    pub fn seal(&mut self, _: &[u8]) -> io::Result<usize> {
        match *self {}
    }

    pub fn flush(&mut self, _: impl Write) -> io::Result<()> {
        match *self {}
    }

    pub fn close(&mut self) {
        match *self {}
    }

    pub fn written(&self) -> u64 {
        match *self {}
    }
}
