//! Certificates and keys for `wss` and HTTPS.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};

/// PEM files, as the config or the command line names them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TlsFiles {
    /// This peer's chain. A node shows it to callers, and any peer to a node that asks for one.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// The roots to trust when dialling, in place of the system's.
    pub ca: Option<PathBuf>,
    /// With this, callers must show a certificate from one of these roots.
    pub client_ca: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Tls {
    pub server: Option<Arc<ServerConfig>>,
    /// Without one, the system's roots are loaded when they are first needed.
    client: Option<Arc<ClientConfig>>,
}

struct Credentials {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl TlsFiles {
    pub fn under(self, folder: &Path) -> Self {
        let [cert, key, ca, client_ca] =
            [self.cert, self.key, self.ca, self.client_ca].map(|path| Some(folder.join(path?)));
        Self {
            cert,
            key,
            ca,
            client_ca,
        }
    }

    /// These files, and `other`'s where these name none.
    pub fn or(self, other: Self) -> Self {
        Self {
            cert: self.cert.or(other.cert),
            key: self.key.or(other.key),
            ca: self.ca.or(other.ca),
            client_ca: self.client_ca.or(other.client_ca),
        }
    }

    pub fn load(&self) -> Result<Tls> {
        if *self == Self::default() {
            return Ok(Tls::default());
        }
        let server = self
            .credentials()?
            .map(|credentials| self.server(credentials))
            .transpose()?;
        if server.is_none() && self.client_ca.is_some() {
            return Err(Error::local(
                "client certificates need TLS; name a certificate and a key too",
            ));
        }
        Ok(Tls {
            server,
            client: Some(self.client()?),
        })
    }

    /// Like [`load`](Self::load), but in development a failure is a warning and `None`: go on bare,
    /// on loopback.
    pub fn load_unless(&self, development: bool) -> Result<Option<Tls>> {
        match self.load() {
            Err(error) if development => {
                tracing::warn!("{error}. Development mode goes on without TLS, on loopback only");
                Ok(None)
            }
            loaded => loaded.map(Some),
        }
    }

    fn credentials(&self) -> Result<Option<Credentials>> {
        match (&self.cert, &self.key) {
            (None, None) => Ok(None),
            (Some(cert), Some(key)) => {
                let chain = certificates(cert)?;
                let key = PrivateKeyDer::from_pem_file(key)
                    .context(format_args!("cannot load the TLS key {}", key.display()))?;
                Ok(Some(Credentials { chain, key }))
            }
            _ => Err(Error::local("TLS needs both a certificate and its key")),
        }
    }

    fn server(&self, Credentials { chain, key }: Credentials) -> Result<Arc<ServerConfig>> {
        let verifier = match &self.client_ca {
            Some(path) => {
                WebPkiClientVerifier::builder_with_provider(roots(path)?.into(), provider())
                    .build()
                    .context("cannot check client certificates")?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = builder
            .context("cannot set up TLS")?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key);
        config
            .map(Arc::new)
            .context("the TLS certificate and key cannot be used together")
    }

    fn client(&self) -> Result<Arc<ClientConfig>> {
        let trusted = self
            .ca
            .as_deref()
            .map_or_else(|| Ok(system_roots()), roots)?;
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder
            .context("cannot set up TLS")?
            .with_root_certificates(trusted);
        Ok(Arc::new(match self.credentials()? {
            Some(Credentials { chain, key }) => builder
                .with_client_auth_cert(chain, key)
                .context("the TLS certificate and key cannot be used together")?,
            None => builder.with_no_client_auth(),
        }))
    }
}

impl Tls {
    pub fn client(&self) -> Result<Arc<ClientConfig>> {
        self.client
            .clone()
            .map_or_else(|| TlsFiles::default().client(), Ok)
    }
}

#[expect(
    deprecated,
    reason = "it has no post-quantum exchange, but libp2p builds it anyway, and sessions have \
              their own"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let doing = format!("cannot load the TLS certificates {}", path.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .context(&doing)?;
    if chain.is_empty() {
        Err(Error::local(format!("{doing}: the file holds none in PEM")))
    } else {
        Ok(chain)
    }
}

fn roots(path: &Path) -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    for root in certificates(path)? {
        store
            .add(root)
            .context(format_args!("cannot load the TLS roots {}", path.display()))?;
    }
    Ok(store)
}

/// A machine without any trusts nobody.
fn system_roots() -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().unwrap_or_default());
    store
}
