use std::path::PathBuf;
use std::time::SystemTime;

use connector_core::{Opt, OptionSpec, Options, Result};
use rustls::pki_types::ServerName;

use crate::options::{Mode, refuse_without};

const TLS: Opt<bool> = Opt::new("tls", "Whether connections use TLS.").default("false");
const CA_FILE: Opt<String> = Opt::new(
    "tls.ca-file",
    "A PEM file of the authorities to trust, in place of the system's. A listener that has one \
     requires a certificate from each client.",
);
const CERT_FILE: Opt<String> = Opt::new(
    "tls.cert-file",
    "A PEM file of this side's certificate, followed by its chain. A listener needs one.",
);
const KEY_FILE: Opt<String> =
    Opt::new("tls.key-file", "A PEM file of that certificate's key, with no password.").secret();
const SERVER_NAME: Opt<String> = Opt::new(
    "tls.server-name",
    "The name that the server's certificate must have. Default: `hostname`.",
);
const VERIFY: Opt<bool> = Opt::new(
    "tls.verify",
    "If false, any server's certificate is taken, so anyone on the way can read and change rows.",
)
.default("true");

pub fn options() -> Vec<OptionSpec> {
    let (files, rest) = ([CA_FILE, CERT_FILE, KEY_FILE], [SERVER_NAME.spec(), VERIFY.spec()]);
    [TLS.spec()].into_iter().chain(files.iter().map(Opt::spec)).chain(rest).collect()
}

/// A PEM file. Messages name its option, since a key may have been given in place of a path.
#[derive(Clone)]
pub struct PemFile {
    pub path: PathBuf,
    pub option: String,
}

impl PemFile {
    fn new(options: &Options, option: &Opt<String>) -> Result<Option<Self>> {
        let Some(path) = options.get_optional(option)? else { return Ok(None) };
        if path.contains("-----") {
            return Err(options.error(option.key(), "must be a file's path, not its content"));
        }
        Ok(Some(Self { path: path.into(), option: options.full_key(option.key()) }))
    }
}

#[derive(Clone)]
pub struct KeyPair {
    pub certificate: PemFile,
    pub key: PemFile,
}

#[derive(Clone)]
pub enum Role {
    Client { server: ServerName<'static>, verify: bool, identity: Option<KeyPair> },
    Server(KeyPair),
}

#[derive(Clone)]
pub struct TlsSettings {
    pub(super) authorities: Option<PemFile>,
    pub(super) role: Role,
}

impl TlsSettings {
    pub fn new(options: &Options, mode: Mode, host: &str) -> Result<Option<Self>> {
        let of_clients = [SERVER_NAME.key(), VERIFY.key()];
        if !options.get(&TLS)? {
            let keys =
                [&[CA_FILE.key(), CERT_FILE.key(), KEY_FILE.key()], &of_clients[..]].concat();
            return refuse_without(options, &keys, "where `tls` is `true`").map(|()| None);
        }
        let identity = match (PemFile::new(options, &CERT_FILE)?, PemFile::new(options, &KEY_FILE)?)
        {
            (Some(certificate), Some(key)) => Some(KeyPair { certificate, key }),
            (None, None) => None,
            _ => return Err(options.error(CERT_FILE.key(), "and `tls.key-file` need each other")),
        };
        let role = if mode == Mode::Listen {
            refuse_without(options, &of_clients, "where `mode` is `connect`")?;
            let missing = || options.error(CERT_FILE.key(), "is required to listen with TLS");
            Role::Server(identity.ok_or_else(missing)?)
        } else {
            let verify = options.get(&VERIFY)?;
            if !verify {
                refuse_without(options, &[CA_FILE.key()], "where `tls.verify` is `true`")?;
            }
            let name = options.get_optional(&SERVER_NAME)?.unwrap_or_else(|| host.to_owned());
            let invalid =
                |_| options.error(SERVER_NAME.key(), "must be a DNS name or an IP address");
            Role::Client { server: name.try_into().map_err(invalid)?, verify, identity }
        };
        Ok(Some(Self { authorities: PemFile::new(options, &CA_FILE)?, role }))
    }

    /// When each file last changed.
    pub(super) fn modified(&self) -> [Option<SystemTime>; 3] {
        let own = match &self.role {
            Role::Client { identity, .. } => identity.as_ref(),
            Role::Server(identity) => Some(identity),
        };
        [self.authorities.as_ref(), own.map(|it| &it.certificate), own.map(|it| &it.key)]
            .map(|file| file?.path.metadata().ok()?.modified().ok())
    }
}
