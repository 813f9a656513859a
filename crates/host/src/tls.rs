//! TLS at the hub's one address.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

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

impl Tls {
    pub(crate) fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.with_context(|| format!("REACH_TLS_CERT: cannot read {}", cert.display()))?;
        // The cause may quote a line of the key.
        let key = PrivateKeyDer::from_pem_file(key)
            .ok()
            .with_context(|| format!("REACH_TLS_KEY: cannot read a private key from {}", key.display()))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?;
        let config = config.with_no_client_auth().with_single_cert(chain, key);
        let mut config = config.context("REACH_TLS_CERT does not hold a certificate for REACH_TLS_KEY")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Some(Arc::new(config).into()))
    }
}
