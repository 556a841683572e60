//! The certificate authorities that are trusted beside the system's.

use std::sync::{Arc, LazyLock};

use icepress::{Error, ErrorKind, Properties, Result};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// What to do about a server whose certificate is refused.
pub const UNTRUSTED_REMEDY: &str =
    "if a private authority signed it, name that authority's PEM file in ssl.cabundle";

/// The certificates that the system trusts. Reading them is slow, so it is done once.
static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::debug!("cannot read some of the system's root certificates: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Arc::new(roots)
});

/// Certificates of private authorities, each of which has been found usable.
pub struct PrivateAuthorities {
    pem: Vec<u8>,
    roots: RootCertStore,
}

impl PrivateAuthorities {
    /// The certificates in the property `ssl.ca-certificates`, or else in the file that
    /// `ssl.cabundle` or `AWS_CA_BUNDLE` names.
    pub fn of(properties: &Properties) -> Result<Option<Self>> {
        if let Some(authorities) = Self::of_properties(properties)? {
            return Ok(Some(authorities));
        }

        let path = std::env::var("AWS_CA_BUNDLE").unwrap_or_default();
        if path.is_empty() {
            return Ok(None);
        }
        // The variable may be meant for other programs, and the system's authorities may do.
        let authorities = Self::read(&path, "AWS_CA_BUNDLE");
        Ok(authorities.inspect_err(|it| tracing::warn!("{it}")).ok())
    }

    /// Fails if a property names certificates that cannot be used.
    pub fn check(properties: &Properties) -> Result<()> {
        Self::of_properties(properties).map(drop)
    }

    /// The certificates as they were given.
    pub fn pem(&self) -> &[u8] {
        &self.pem
    }

    /// The system's authorities, and any private ones.
    pub fn beside_the_systems(private: Option<Self>) -> Arc<RootCertStore> {
        let mut roots = SYSTEM_ROOTS.clone();
        if let Some(private) = private {
            Arc::make_mut(&mut roots).extend(private.roots.roots);
        }
        roots
    }

    /// These authorities, and no others.
    pub fn alone(self) -> Arc<RootCertStore> {
        Arc::new(self.roots)
    }

    fn of_properties(properties: &Properties) -> Result<Option<Self>> {
        if let Some(pem) = properties.get("ssl.ca-certificates") {
            return Self::parse(pem.into(), "ssl.ca-certificates").map(Some);
        }
        let path = properties.get("ssl.cabundle");
        path.map(|path| Self::read(path, "ssl.cabundle"))
            .transpose()
    }

    /// The certificates in a file. `setting` is what names the file, for messages.
    pub fn read(path: &str, setting: &str) -> Result<Self> {
        let source = format!("{path} ({setting})");
        match std::fs::read(path) {
            Ok(pem) => Self::parse(pem, &source),
            Err(error) => Err(unusable(&source, error)),
        }
    }

    fn parse(pem: Vec<u8>, source: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(&pem) {
            let certificate = certificate.map_err(|error| unusable(source, error))?;
            roots
                .add(certificate)
                .map_err(|error| unusable(source, error))?;
        }
        if roots.is_empty() {
            return Err(unusable(source, "it holds no certificate in PEM format"));
        }
        Ok(Self { pem, roots })
    }
}

/// Whether the text of a failed request, with its causes, says that the server's certificate was
/// refused. HTTP clients hide the type of that error.
pub fn is_certificate_refusal(failure: &str) -> bool {
    failure.contains("invalid peer certificate")
}

fn unusable(source: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        format!("cannot use the certificates in {source}: {cause}"),
    )
}
