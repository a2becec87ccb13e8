//! A URL's TLS options, which are the same for every store, and the checks that they ask for.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::address::{Address, malformed};
use crate::error::{Error, Fault, Quoted, Result};
use crate::store::backends::paths;

// Ours, and then those of psql, sqlx, MySQL's clients and redis-py.
const CA: &[&str] = &[
    "tls_ca",
    "sslrootcert",
    "ssl-root-cert",
    "ssl-ca",
    "ssl_ca",
    "sslca",
    "root_cert_path",
    "ssl_ca_certs",
];
const CERT: &[&str] =
    &["tls_cert", "sslcert", "ssl-cert", "ssl_cert", "cert_chain_path", "ssl_certfile"];
const KEY: &[&str] = &["tls_key", "sslkey", "ssl-key", "ssl_key", "priv_key_path", "ssl_keyfile"];
const MAX_FILE_MIB: u64 = 1;

/// A URL's TLS options. The files are read anew for each connection, so that a renewed certificate is picked up.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    /// The path of the CA file, or `system` for the system's roots.
    pub ca: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub check_name: Option<bool>,
}

impl Tls {
    pub(crate) fn take(address: &mut Address<'_>) -> Result<Self> {
        let [ca, cert, key] = [CA, CERT, KEY].map(|names| address.take(names));
        Ok(Self { ca, cert, key, check_name: address.take_flag("tls_check_name")? })
    }

    /// Whether the URL has any option that only makes sense with TLS.
    pub(crate) fn is_asked_for(&self) -> bool {
        self.ca.is_some() || self.cert.is_some() || self.key.is_some() || self.check_name.is_some()
    }

    pub(crate) fn checks_name(&self) -> bool {
        self.check_name.unwrap_or(true)
    }

    pub(crate) fn ca_file(&self) -> Option<&str> {
        self.ca.as_deref().filter(|&path| path != "system")
    }

    pub(crate) fn read_ca(&self) -> Result<Option<String>> {
        self.ca_file().map(|path| read("CA", path)).transpose()
    }

    /// The client's certificate and its key.
    pub(crate) fn read_identity(&self) -> Result<Option<(String, String)>> {
        match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Ok(Some((read("certificate", cert)?, read("key", key)?))),
            (None, None) => Ok(None),
            _ => Err(malformed("a client certificate and its key together: tls_cert and tls_key")),
        }
    }

    /// Without `verifies`, any server is accepted: that hides the traffic, but not from an impostor.
    pub(crate) fn config(&self, verifies: bool) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::store)?;
        let builder =
            builder.dangerous().with_custom_certificate_verifier(self.verifier(verifies)?);
        let Some((cert, key)) = self.read_identity()? else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
        key.and_then(|key| builder.with_client_auth_cert(certificates(&cert), key).ok()).ok_or_else(
            || Error::config("the client certificate and key must be PEM, unencrypted, and a pair"),
        )
    }

    /// The certificates to trust: those of the CA file alone, or else the system's.
    pub(crate) fn roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        let mut roots = match self.read_ca()? {
            Some(pem) => certificates(&pem),
            None => rustls_native_certs::load_native_certs().certs,
        };
        roots.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
        if roots.is_empty() {
            return Err(Error::config("found no certificate to trust; give a PEM file as tls_ca"));
        }
        Ok(roots)
    }

    pub(crate) fn verifier(&self, verifies: bool) -> Result<Arc<dyn ServerCertVerifier>> {
        let (provider, checks_name) = (provider(), self.checks_name());
        if !verifies {
            return Ok(Arc::new(Verifier {
                chain: None,
                given: Vec::new(),
                checks_name,
                provider,
            }));
        }
        let (given, mut roots) = (self.roots()?, RootCertStore::empty());
        roots.add_parsable_certificates(given.clone());
        let chain =
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
        let chain = Some(chain.build().map_err(Error::store)?);
        let given = if self.ca_file().is_some() { given } else { Vec::new() };
        Ok(Arc::new(Verifier { chain, given, checks_name, provider }))
    }
}

fn read(what: &str, path: &str) -> Result<String> {
    let cannot = |error: &dyn std::fmt::Display| {
        // A key that was pasted in place of its path must not be shown.
        let path = if path.contains("-----") { "(a path is expected)" } else { path };
        let name = path.get(path.ceil_char_boundary(path.len().saturating_sub(64))..);
        Error::config(format!(
            "cannot read the {what} file {}: {error}",
            Quoted(name.unwrap_or(path))
        ))
    };
    let bytes = paths::read_up_to(path.as_ref(), MAX_FILE_MIB).map_err(|error| cannot(&error))?;
    let text = String::from_utf8(bytes).map_err(|_| cannot(&"it is not PEM text in UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

/// The process-wide provider of rustls, which is set now if the program has chosen none. Drivers
/// use it, and would panic in a program that has two built in and has picked neither.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    let standard = crypto::aws_lc_rs::default_provider;
    standard().install_default().ok();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| standard().into())
}

/// Adds the option that mends a failed check. Drivers wrap rustls's errors, so only the text is left.
pub(crate) fn explain(error: Error, ca_option: &str) -> Error {
    let text = error.to_string();
    let advice = if text.contains("not valid for name") || text.contains("NotValidForName") {
        "use a name that the certificate has, or add tls_check_name=false".to_owned()
    } else if text.contains("invalid peer certificate") {
        format!(
            "give the certificate of the CA that signed it, or of the server, as {ca_option}=FILE"
        )
    } else if text.contains("CertificateRequired") {
        "give a client certificate as tls_cert=FILE and tls_key=FILE".to_owned()
    } else {
        return error;
    };
    error.reworded(&format!("{text}; {advice}")).with_fault(Fault::Refused)
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    chain: Option<Arc<WebPkiServerVerifier>>,
    /// The certificates of the CA file.
    given: Vec<CertificateDer<'static>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other};
        use rustls::Error::InvalidCertificate;

        let Some(chain) = &self.chain else { return Ok(ServerCertVerified::assertion()) };
        let is_given = self.given.iter().any(|given| given == cert);
        let verdict = match chain.verify_server_cert(cert, intermediates, name, ocsp, now) {
            // A self-signed certificate usually calls itself a CA. Its dates were checked first.
            Err(InvalidCertificate(Other(_))) if is_given => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(cert)?, name)
            }
            verdict => verdict.map(drop),
        };
        // The name is checked last, so these errors mean that all else holds.
        match verdict {
            Err(InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_name => {}
            Err(InvalidCertificate(NotValidForNameContext { presented, .. }))
                if is_given && presented.is_empty() => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, cert, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, cert, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
