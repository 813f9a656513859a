//! TLS at a server's port, with a certificate that may be replaced while it runs.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use parking_lot::Mutex;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};

/// A new connection has the files read again, if that was last done longer ago than this.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// A server's certificate, if it has one.
#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Tls {
    /// Serve only TLS, with this certificate and the chain after it, as PEM
    #[arg(long, env = "REACH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, env = "REACH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Debug)]
struct CertificateFiles {
    cert: PathBuf,
    key: PathBuf,
}

#[derive(Debug)]
struct ReloadingCertificate {
    files: CertificateFiles,
    loaded: Mutex<Loaded>,
}

#[derive(Debug)]
struct Loaded {
    certificate: Arc<CertifiedKey>,
    read_at: Instant,
    /// Whether the log has said that the files cannot be used.
    has_warned: bool,
}

impl Tls {
    pub(crate) fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (Some(cert), Some(key)) = (self.tls_cert.clone(), self.tls_key.clone()) else { return Ok(None) };
        let files = CertificateFiles { cert, key };
        let loaded = Mutex::new(Loaded { certificate: files.read()?, read_at: Instant::now(), has_warned: false });
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config =
            config.with_no_client_auth().with_cert_resolver(Arc::new(ReloadingCertificate { files, loaded }));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Some(Arc::new(config).into()))
    }
}

impl CertificateFiles {
    fn read(&self) -> anyhow::Result<Arc<CertifiedKey>> {
        let Self { cert, key } = self;
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.with_context(|| format!("REACH_TLS_CERT: cannot read {}", cert.display()))?;
        // The cause may quote a line of the key.
        let key = PrivateKeyDer::from_pem_file(key)
            .ok()
            .with_context(|| format!("REACH_TLS_KEY: cannot read a private key from {}", key.display()))?;
        let certified = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider());
        Ok(Arc::new(certified.context("REACH_TLS_CERT does not hold a certificate for REACH_TLS_KEY")?))
    }
}

impl ResolvesServerCert for ReloadingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut loaded = self.loaded.lock();
        if loaded.read_at.elapsed() > RELOAD_INTERVAL {
            loaded.read_at = Instant::now();
            let read = self.files.read();
            match &read {
                Ok(certificate) if certificate.cert != loaded.certificate.cert => {
                    tracing::info!("a new certificate is in use");
                    loaded.certificate = certificate.clone();
                }
                // The two files may be halfway through being replaced.
                Err(error) if !loaded.has_warned => tracing::warn!("{error:#}; the last certificate stays in use"),
                _ => {}
            }
            loaded.has_warned = read.is_err();
        }
        Some(loaded.certificate.clone())
    }
}
