//! TLS as libpq's `sslmode` asks for it.

use std::fmt::Display;
use std::sync::Arc;

use icepress::{Error, ErrorKind, PostgresUri, Properties, Result};
use icepress_rest::PrivateAuthorities;
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::verifier::{Trusted, Verifier};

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
        trusted: trusted(mode, uri, properties)?,
        checks_host: mode == TlsMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::new(ErrorKind::Other, error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let Some(certificate_file) = uri.get("sslcert").filter(|_| mode != TlsMode::Disable) else {
        return Ok(builder.with_no_client_auth());
    };
    let key_file = uri.get("sslkey").unwrap_or(certificate_file);
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate_file)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(certificate_file, "sslcert", error))?;
    if chain.is_empty() {
        return Err(unusable(
            certificate_file,
            "sslcert",
            "it holds no certificate",
        ));
    }
    let key = PrivateKeyDer::from_pem_file(key_file)
        .map_err(|error| unusable(key_file, "sslkey", error))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|error| unusable(key_file, "sslkey", error))?;
    // The certificate is for the server to judge. rustls would refuse one of X.509 version 1.
    let identity = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    Ok(builder.with_client_cert_resolver(Arc::new(identity)))
}

/// Who may have signed the server's certificate, if that is to be checked.
fn trusted(mode: TlsMode, uri: &PostgresUri, properties: &Properties) -> Result<Option<Trusted>> {
    match (mode, uri.get("sslrootcert")) {
        (TlsMode::Disable | TlsMode::Prefer, _) | (TlsMode::Require, None) => Ok(None),
        (_, None | Some(SYSTEM)) => {
            let private = PrivateAuthorities::of(properties)?;
            Ok(Some(Trusted {
                authorities: PrivateAuthorities::beside_the_systems(private),
                certificates: Vec::new(),
            }))
        }
        (_, Some(file)) => {
            let private = PrivateAuthorities::read(file, "sslrootcert")?;
            Ok(Some(Trusted {
                certificates: CertificateDer::pem_slice_iter(private.pem())
                    .flatten()
                    .collect(),
                authorities: private.alone(),
            }))
        }
    }
}

fn unusable(file: &str, parameter: &str, cause: impl Display) -> Error {
    let message =
        format!("cannot use {file} ({parameter}), which must be unencrypted PEM: {cause}");
    Error::new(ErrorKind::InvalidInput, message)
}
