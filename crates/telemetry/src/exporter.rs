//! The exporter of spans that the `OTEL_*` variables describe.

use std::time::Duration;

use anyhow::Context;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig},
};

/// The cause is left out, since it may quote a URL or a header that holds a password.
const UNUSABLE: &str = "OTEL_EXPORTER_OTLP_ENDPOINT, or a setting beside it, cannot be used";

pub(crate) fn is_wanted() -> bool {
    if variable_is("OTEL_SDK_DISABLED", "true") || variable_is("OTEL_TRACES_EXPORTER", "none") {
        return false;
    }
    setting("ENDPOINT").is_some() || variable_is("OTEL_TRACES_EXPORTER", "otlp")
}

pub(crate) fn build() -> anyhow::Result<SpanExporter> {
    // The library does not read this variable.
    let authority = setting("CERTIFICATE").map(std::fs::read).transpose();
    let authority = authority.context("the file in OTEL_EXPORTER_OTLP_CERTIFICATE cannot be read")?;
    match setting("PROTOCOL").map(|protocol| protocol.to_ascii_lowercase()).as_deref() {
        Some("grpc") => over_grpc(authority),
        None | Some("http/protobuf") => over_http(Protocol::HttpBinary, authority),
        Some("http/json") => over_http(Protocol::HttpJson, authority),
        Some(_) => anyhow::bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc, http/protobuf or http/json"),
    }
}

/// `authority` has the certificates, in PEM, that are trusted beside the system's.
fn over_grpc(authority: Option<Vec<u8>>) -> anyhow::Result<SpanExporter> {
    let mut exporter = SpanExporter::builder().with_tonic().with_protocol(Protocol::Grpc);
    if setting("ENDPOINT").is_some_and(|url| url.starts_with("https:")) {
        let tls = ClientTlsConfig::new().with_native_roots().ca_certificates(authority.map(Certificate::from_pem));
        exporter = exporter.with_tls_config(tls);
    }
    exporter.build().ok().context(UNUSABLE)
}

fn over_http(protocol: Protocol, authority: Option<Vec<u8>>) -> anyhow::Result<SpanExporter> {
    let mut exporter = SpanExporter::builder().with_http().with_protocol(protocol);
    if let Some(authority) = authority {
        let client = client_that_trusts(&authority).context("OTEL_EXPORTER_OTLP_CERTIFICATE cannot be used")?;
        exporter = exporter.with_http_client(client);
    }
    exporter.build().ok().context(UNUSABLE)
}

fn client_that_trusts(authority: &[u8]) -> reqwest::Result<reqwest::blocking::Client> {
    let timeout = setting("TIMEOUT").and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
    let client = reqwest::blocking::Client::builder()
        .timeout(timeout.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT))
        .tls_certs_merge(reqwest::Certificate::from_pem_bundle(authority)?);
    // A blocking client must not be built on a thread of the runtime.
    std::thread::spawn(|| client.build()).join().expect("building a client does not panic")
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn variable_is(name: &str, value: &str) -> bool {
    variable(name).is_some_and(|given| given.eq_ignore_ascii_case(value))
}

/// A setting of the exporter. The variable for traces overrides the general one.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}
