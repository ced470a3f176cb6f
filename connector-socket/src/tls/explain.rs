//! Says what went wrong in words that point to the option to mend. None holds the time of day, so
//! that a repeated failure is logged once.

use std::io::{self, ErrorKind};

use connector_core::jiff::Timestamp;
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage};

use super::HANDSHAKE_TIMEOUT;

pub const VERSION_1: &str =
    "is of X.509 version 1; issue it with an extension, such as a subjectAltName, to get version 3";

pub fn handshake(error: io::Error) -> io::Error {
    let cause = match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
        (Some(error), _) => failure(error),
        (None, ErrorKind::TimedOut) => {
            format!("it took over {} s; does the peer speak TLS?", HANDSHAKE_TIMEOUT.as_secs())
        }
        (None, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            let cause = "the TLS handshake failed: the peer hung up; does it speak TLS?";
            return io::Error::new(ErrorKind::UnexpectedEof, cause);
        }
        (None, _) => error.to_string(),
    };
    io::Error::other(format!("the TLS handshake failed: {cause}"))
}

pub fn failure(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(error) => format!("the peer's certificate {}", fault(error)),
        Error::NoCertificatesPresented => {
            "the client has no certificate, which `tls.ca-file` requires".into()
        }
        Error::InvalidMessage(
            InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
        ) => "the peer sent plain bytes, not TLS".into(),
        Error::AlertReceived(Alert::CertificateRequired) => {
            "the server requires a client certificate (`tls.cert-file`)".into()
        }
        Error::AlertReceived(Alert::HandshakeFailure) => {
            "the peer shares no cipher with us, or requires a certificate (`tls.cert-file`)".into()
        }
        Error::AlertReceived(
            alert @ (Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate),
        ) => format!("the peer refused our certificate ({alert:?})"),
        other => other.to_string(),
    }
}

fn fault(error: &CertificateError) -> String {
    match error {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "is from an unknown authority; `tls.ca-file` names those to trust".into()
        }
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("expired at {}", date(*not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!("isn't valid until {}", date(*not_before))
        }
        CertificateError::NotValidForNameContext { expected, presented } => format!(
            "isn't for the name `{}` (`tls.server-name`); its subjectAltName has {}",
            expected.to_str(),
            names(presented)
        ),
        _ if is_an_authority(error) => {
            "is self-signed or an authority's own (CA:TRUE); a server's must then be in \
             `tls.ca-file`, and a client's is never taken"
                .into()
        }
        _ if is_version_1(error) => VERSION_1.into(),
        other => format!("is invalid: {other}"),
    }
}

/// rustls has no variant for this error of webpki's.
pub fn is_an_authority(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity"))
}

pub fn is_version_1(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(other) if format!("{other:?}").contains("UnsupportedCertVersion"))
}

/// rustls spells each like `DnsName("localhost")`.
fn names(presented: &[String]) -> String {
    let inside = |name: &String| name.split(['(', ')']).nth(1).unwrap_or(name).replace('"', "`");
    match presented {
        [] => "no name".into(),
        _ => presented.iter().map(inside).collect::<Vec<_>>().join(", "),
    }
}

fn date(time: UnixTime) -> Timestamp {
    Timestamp::from_second(time.as_secs().cast_signed()).unwrap_or(Timestamp::MAX)
}
