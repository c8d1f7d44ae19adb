//! libpq's TLS settings, which the PostgreSQL client does not know.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use postgres::Config;
use postgres::config::{Host, SslMode};
use regex::{Captures, Regex};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};

use crate::base::error::{Context, Error, Result};
use crate::base::tls::TlsFiles;

/// Those of `sslmode`, `sslrootcert`, `sslcert` and `sslkey` that the URL gives.
pub struct TlsSettings(BTreeMap<String, String>);

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl TlsSettings {
    /// The settings in a URL or in a list of `key=value`, and the rest of it.
    pub fn take_from(url: &str) -> (Self, String) {
        let is_url = url.contains("://");
        let pattern = if is_url {
            r"(?<before>[?&])(?<key>ssl(?:mode|rootcert|cert|key))=(?<value>[^&]*)"
        } else {
            r"(?<before>^|\s)(?<key>ssl(?:mode|rootcert|cert|key))\s*=\s*(?<value>'[^']*'|\S*)"
        };
        let mut settings = BTreeMap::new();
        let pattern = Regex::new(pattern).expect("a fixed pattern");
        let rest = pattern.replace_all(url, |found: &Captures| {
            let value = if is_url {
                percent_encoding::percent_decode_str(&found["value"]).decode_utf8_lossy()
            } else {
                found["value"].trim_matches('\'').into()
            };
            settings.insert(found["key"].to_owned(), value.into_owned());
            // The client knows this one, and `apply` sets it again.
            format!("{}sslmode=prefer", &found["before"])
        });
        let rest = rest.into_owned();
        (Self(settings), rest)
    }

    /// Sets the mode of `config`, and gives the connector that goes with it.
    pub fn apply(&self, config: &mut Config) -> Result<MakeRustlsConnect> {
        let root = self.get("sslrootcert");
        let uses_system = root.as_deref() == Some("system");
        let root = self
            .file("sslrootcert", "root.crt")
            .filter(|_| !uses_system);
        let (mode, check) = self.mode(config, root.is_some(), uses_system)?;
        config.ssl_mode(mode);
        let mut files = TlsFiles::default();
        if mode != SslMode::Disable {
            files.cert = self.file("sslcert", "postgresql.crt");
            files.key = files
                .cert
                .as_ref()
                .and(self.file("sslkey", "postgresql.key"));
        }
        let mut tls = (*files.load()?.client()?).clone();
        let verifier = Verifier {
            check,
            roots: match check {
                Check::Nothing => Vec::new(),
                _ => roots(root.as_deref())?,
            },
            algorithms: tls.crypto_provider().signature_verification_algorithms,
        };
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(tls))
    }

    fn mode(&self, config: &Config, has_root: bool, uses_system: bool) -> Result<(SslMode, Check)> {
        let hosts = config.get_hosts();
        let has_addresses = !config.get_hostaddrs().is_empty();
        if !has_addresses && hosts.iter().all(|host| matches!(host, Host::Unix(_))) {
            return Ok((SslMode::Disable, Check::Nothing));
        }
        let is_local = !has_addresses && hosts.iter().all(is_local);
        let with_root = if has_root {
            Check::Issuer
        } else {
            Check::Nothing
        };
        Ok(match self.get("sslmode").as_deref() {
            Some("disable") => (SslMode::Disable, Check::Nothing),
            Some("verify-full") => (SslMode::Require, Check::IssuerAndName),
            // Anyone can have a certificate from a public root, so the name must be checked too.
            _ if uses_system => (SslMode::Require, Check::IssuerAndName),
            Some("verify-ca") if has_root => (SslMode::Require, Check::Issuer),
            Some("verify-ca") => (SslMode::Require, Check::IssuerAndName),
            Some("require") => (SslMode::Require, with_root),
            Some("allow" | "prefer") => (SslMode::Prefer, with_root),
            None if is_local => (SslMode::Prefer, with_root),
            // libpq would send the password to whoever answers. That needs to be asked for here.
            None if has_root => (SslMode::Require, Check::Issuer),
            None => (SslMode::Require, Check::IssuerAndName),
            Some(other) => {
                return Err(Error::local(format!(
                    "`sslmode` is {other:?}; use disable, allow, prefer, require, verify-ca or \
                     verify-full"
                )));
            }
        })
    }

    fn get(&self, key: &str) -> Option<String> {
        let variable = format!("PG{}", key.to_uppercase());
        let value = self
            .0
            .get(key)
            .cloned()
            .or_else(|| std::env::var(variable).ok());
        value.filter(|value| !value.is_empty())
    }

    /// The file that `key` names, or else the one that libpq looks for, if it is there.
    fn file(&self, key: &str, usual: &str) -> Option<PathBuf> {
        let usual = dirs::home_dir().map(|home| home.join(".postgresql").join(usual));
        self.get(key)
            .map(PathBuf::from)
            .or(usual.filter(|path| path.exists()))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// The certificates in `file`, or else the system's.
fn roots(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .context(format_args!(
                "cannot load the root certificates {}",
                file.display()
            )),
        None => rustls_native_certs::load_native_certs().context("cannot load the system's roots"),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(own)?;
        let fields = Certificate::from_der(own).map_err(|_| CertificateError::BadEncoding)?;
        if self.roots.iter().any(|root| root == own) {
            // OpenSSL marks a self-signed certificate as a root, and rustls takes none for a
            // server.
            let validity = fields.tbs_certificate.validity;
            let [from, to] = [validity.not_before, validity.not_after];
            if !(from.to_unix_duration().as_secs()..=to.to_unix_duration().as_secs())
                .contains(&now.as_secs())
            {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots.iter().cloned());
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, chain, now, algorithms)?;
        }
        if self.check == Check::IssuerAndName && !has_only_common_name(&fields, name) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// libpq takes the common name for the host's, in a certificate that lists no other names.
fn has_only_common_name(certificate: &Certificate, host: &ServerName) -> bool {
    let fields = &certificate.tbs_certificate;
    let mut extensions = fields.extensions.iter().flatten();
    let mut parts = fields.subject.0.iter().flat_map(|part| part.0.iter());
    !extensions.any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
        && parts.any(|part| {
            part.oid == COMMON_NAME
                && part
                    .value
                    .value()
                    .eq_ignore_ascii_case(host.to_str().as_bytes())
        })
}
