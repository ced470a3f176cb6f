//! Turns the files that the options name into rustls's configurations.

use std::sync::Arc;

use connector_core::{Error, IoContext, Result};
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::explain;
use super::settings::{KeyPair, PemFile, Role, TlsSettings};
use super::trust::ServerTrust;

#[derive(Clone)]
pub enum Config {
    Client(Arc<ClientConfig>, ServerName<'static>),
    Server(Arc<ServerConfig>),
}

impl Config {
    /// No session is resumed, so that every connection's certificate is checked.
    pub fn load(settings: &TlsSettings) -> Result<Self> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let listed =
            settings.authorities.as_ref().map(|file| file.read("certificate")).transpose()?;
        match &settings.role {
            Role::Client { server, verify, identity } => {
                let algorithms = provider.signature_verification_algorithms;
                let trust = match listed {
                    _ if !verify => ServerTrust::anyone(algorithms),
                    Some(listed) => ServerTrust::new(roots(&listed)?, listed, algorithms),
                    None => {
                        let system = rustls_native_certs::load_native_certs().certs;
                        ServerTrust::new(roots(&system)?, Vec::new(), algorithms)
                    }
                };
                let builder = ClientConfig::builder_with_provider(provider.clone());
                let builder =
                    builder.with_safe_default_protocol_versions().map_err(Error::failed)?;
                let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
                let mut config = match identity {
                    Some(identity) => builder.with_client_cert_resolver(identity.read(&provider)?),
                    None => builder.with_no_client_auth(),
                };
                config.resumption = Resumption::disabled();
                Ok(Self::Client(config.into(), server.clone()))
            }
            Role::Server(identity) => {
                let identity = identity.read(&provider)?;
                let clients = match listed {
                    Some(listed) => {
                        let roots = roots(&listed)?.into();
                        let clients =
                            WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
                        clients.build().map_err(Error::failed)?
                    }
                    None => WebPkiClientVerifier::no_client_auth(),
                };
                let builder = ServerConfig::builder_with_provider(provider);
                let builder =
                    builder.with_safe_default_protocol_versions().map_err(Error::failed)?;
                let mut config =
                    builder.with_client_cert_verifier(clients).with_cert_resolver(identity);
                config.session_storage = Arc::new(NoServerSessionStorage {});
                // A client that only writes would leave tickets unread, and so close with a reset.
                config.send_tls13_tickets = 0;
                Ok(Self::Server(config.into()))
            }
        }
    }
}

fn roots(certificates: &[CertificateDer<'static>]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates.iter().cloned()) {
        (0, _) => Err(Error::failed("there is no authority to trust; name one in `tls.ca-file`")),
        _ => Ok(roots),
    }
}

impl PemFile {
    /// At least one item. The parser's own errors are left out, as they quote the file.
    fn read<T: PemObject>(&self, what: &str) -> Result<Vec<T>> {
        let option = &self.option;
        let text = std::fs::read(&self.path).context(|| format!("can't read `{option}`"))?;
        let items = T::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().ok();
        let none = || Error::failed(format!("`{option}` holds no {what} in PEM form"));
        items.filter(|items| !items.is_empty()).ok_or_else(none)
    }
}

impl KeyPair {
    fn read(&self, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>> {
        let chain = self.certificate.read("certificate")?;
        let key = self.key.read::<PrivateKeyDer>("private key without a password")?.swap_remove(0);
        let (certificate, option) = (&self.certificate.option, &self.key.option);
        let pair = CertifiedKey::from_der(chain, key, provider).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("`{option}` isn't the key of `{certificate}`")
            }
            rustls::Error::InvalidCertificate(fault) if explain::is_version_1(&fault) => {
                format!("`{certificate}` {}", explain::VERSION_1)
            }
            other => format!("can't use `{certificate}` with `{option}`: {other}"),
        });
        Ok(Arc::new(pair.map_err(Error::failed)?.into()))
    }
}
