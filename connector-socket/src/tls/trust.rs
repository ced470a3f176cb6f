//! A client's part in the exchange of certificates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::explain::is_an_authority;

/// The usual checks, but a server may also show a listed authority's own certificate, which is
/// what `openssl req -x509` makes.
#[derive(Debug)]
pub struct ServerTrust {
    /// `None` trusts anyone.
    roots: Option<RootCertStore>,
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerTrust {
    pub fn new(
        roots: RootCertStore,
        listed: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        Self { roots: Some(roots), listed, algorithms }
    }

    pub fn anyone(algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self { roots: None, listed: Vec::new(), algorithms }
    }
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for ServerTrust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all) {
                // The dates are checked before this error can come.
                Err(Error::InvalidCertificate(error))
                    if is_an_authority(&error) && self.listed.contains(own) => {}
                verdict => verdict?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        with: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(text, by, with, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        text: &[u8],
        by: &CertificateDer,
        with: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(text, by, with, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The client's certificate, if it has one, and whether this connection's server asked for it.
#[derive(Debug)]
pub struct Identity {
    certificate: Arc<dyn ResolvesClientCert>,
    asked_for: AtomicBool,
}

impl Identity {
    pub fn new(certificate: Arc<dyn ResolvesClientCert>) -> Self {
        Self { certificate, asked_for: false.into() }
    }

    pub fn was_asked_for(&self) -> bool {
        self.asked_for.load(Ordering::Relaxed)
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.asked_for.store(true, Ordering::Relaxed);
        self.certificate.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.certificate.has_certs()
    }
}
