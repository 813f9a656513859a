//! TLS from one service to another.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, ServerName, pem::PemObject},
    },
};

/// The authority that signs the services' certificates. Its file is read for each connection, so it may be replaced.
#[derive(Clone)]
pub struct Authority {
    path: PathBuf,
    /// What the file held when it could last be read.
    roots: Arc<Mutex<RootCertStore>>,
}

impl Authority {
    /// Checks that the PEM file can be read now.
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let roots = Arc::new(Mutex::new(read_roots(&path)?));
        Ok(Self { path, roots })
    }

    /// Connects to `address`, which must have a certificate for `name`.
    pub(crate) async fn connect(
        &self,
        address: SocketAddr,
        name: &str,
    ) -> anyhow::Result<TokioIo<TlsStream<TcpStream>>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let mut config = config.with_root_certificates(self.current_roots()).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let server_name = ServerName::try_from(name.trim_matches(['[', ']']).to_owned())?;
        let secured = TlsConnector::from(Arc::new(config)).connect(server_name, stream).await;
        // The cause is in the message, since errors are shown by their root cause alone.
        secured.map(TokioIo::new).map_err(|cause| anyhow::anyhow!("TLS with {name} failed: {cause}"))
    }

    fn current_roots(&self) -> RootCertStore {
        let mut roots = self.roots.lock();
        match read_roots(&self.path) {
            Ok(read) => *roots = read,
            Err(error) => tracing::warn!("{error:#}; the last authority stays in use"),
        }
        roots.clone()
    }
}

fn read_roots(path: &std::path::Path) -> anyhow::Result<RootCertStore> {
    let cannot = || format!("REACH_TLS_CA: cannot read certificates from {}", path.display());
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path).with_context(cannot)? {
        roots.add(certificate.with_context(cannot)?).with_context(cannot)?;
    }
    ensure!(!roots.is_empty(), cannot());
    Ok(roots)
}
