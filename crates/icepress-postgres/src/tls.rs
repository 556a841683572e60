//! TLS as libpq's `sslmode` asks for it.

use std::fmt::Display;
use std::sync::Arc;

use icepress::{Error, ErrorKind, PostgresUri, Properties, Result};
use icepress_rest::PrivateAuthorities;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// The value of `sslrootcert` that stands for the system's authorities.
const SYSTEM: &str = "system";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TlsMode {
    Disable,
    /// Encrypts if the server can, and checks nothing.
    Prefer,
    /// Encrypts, and checks who signed the certificate only if `sslrootcert` is given.
    Require,
    /// Checks who signed the certificate.
    VerifyCa,
    /// Also checks that the certificate is for the host.
    VerifyFull,
}

/// Checks as much of a server's certificate as the mode asks for.
#[derive(Debug)]
struct Verifier {
    /// Who may have signed the certificate. With none, anyone may.
    authorities: Option<Arc<RootCertStore>>,
    checks_host: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl TlsMode {
    pub(crate) fn of(uri: &PostgresUri) -> Result<Self> {
        let name = uri.get("sslmode").map(str::to_lowercase);
        match name.as_deref() {
            None if uri.get("sslrootcert") == Some(SYSTEM) => Ok(Self::VerifyFull),
            Some("disable") => Ok(Self::Disable),
            Some("allow" | "prefer") | None => Ok(Self::Prefer),
            Some("require") => Ok(Self::Require),
            Some("verify-ca") => Ok(Self::VerifyCa),
            Some("verify-full") => Ok(Self::VerifyFull),
            Some(_) => Err(Error::new(
                ErrorKind::InvalidInput,
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
            )),
        }
    }
}

pub(crate) fn client_config(
    mode: TlsMode,
    uri: &PostgresUri,
    properties: &Properties,
) -> Result<ClientConfig> {
    // The process's default provider is for the program to choose, and not for a library.
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        authorities: authorities(mode, uri, properties)?,
        checks_host: mode == TlsMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Other, error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let Some(certificate_file) = uri.get("sslcert").filter(|_| mode != TlsMode::Disable) else {
        return Ok(builder.with_no_client_auth());
    };
    let key_file = uri.get("sslkey").unwrap_or(certificate_file);
    let chain = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(certificate_file, "sslcert", error))?;
    let key = PrivateKeyDer::from_pem_file(key_file)
        .map_err(|error| unusable(key_file, "sslkey", error))?;
    builder
        .with_client_auth_cert(chain, key)
        .map_err(|error| unusable(certificate_file, "sslcert", error))
}

/// Who may have signed the server's certificate, if that is to be checked.
fn authorities(
    mode: TlsMode,
    uri: &PostgresUri,
    properties: &Properties,
) -> Result<Option<Arc<RootCertStore>>> {
    match (mode, uri.get("sslrootcert")) {
        (TlsMode::Disable | TlsMode::Prefer, _) | (TlsMode::Require, None) => Ok(None),
        (_, None | Some(SYSTEM)) => {
            let private = PrivateAuthorities::of(properties)?;
            Ok(Some(PrivateAuthorities::beside_the_systems(private)))
        }
        (_, Some(file)) => {
            let private = PrivateAuthorities::read(file, "sslrootcert")?;
            Ok(Some(private.alone()))
        }
    }
}

fn unusable(file: &str, parameter: &str, cause: impl Display) -> Error {
    let message =
        format!("cannot use {file} ({parameter}), which must be unencrypted PEM: {cause}");
    Error::new(ErrorKind::InvalidInput, message)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(authorities) = &self.authorities {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                authorities,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_host {
                verify_server_name(&certificate, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
