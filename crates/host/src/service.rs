//! A service as a value: its routes, and whether it is ready.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
    routing::get,
};
use reach_auth::Keys;
use reach_clients::{Channel, with_service_token};
use reach_proto::{Code, DESCRIPTORS};
use reach_telemetry::metrics::{self, UNLABELLED};
use tokio::sync::watch;
use tonic::{Status, body::Body, server::NamedService, service::Routes};
use tonic_health::ServingStatus;
use tower::ServiceExt;
use tracing::Instrument;

use crate::{Rpc, Tasks, error_response, guard::guarded, in_process::drive_watches};

/// Whether a service has finished starting. Until then, its requests wait briefly and then get `UNAVAILABLE`.
#[derive(Clone, Default)]
pub struct Readiness(watch::Sender<bool>);

/// How long a request waits for a service that is starting.
const START_TIMEOUT: Duration = Duration::from_secs(2);

impl Readiness {
    /// The service has started.
    pub fn set(&self) {
        self.0.send_replace(true);
    }

    /// Completes once the service has started.
    pub async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|ready| *ready).await;
    }

    /// Whether the service has started.
    pub fn get(&self) -> bool {
        *self.0.borrow()
    }

    /// A function that says why the process is not ready, if it is not.
    fn why_not_ready(&self, tasks: &Tasks) -> impl Fn() -> Option<&'static str> + Clone + use<> {
        let readiness = self.clone();
        let tasks = tasks.clone();
        move || {
            if !readiness.get() || tasks.leaving().is_cancelled() {
                return Some("not ready\n");
            }
            (!tasks.has_disk_space()).then_some("not ready: the database's disk is full\n")
        }
    }
}

/// How soon gRPC's health service hears of a full disk.
const DISK_CHECK_INTERVAL: std::time::Duration = std::time::Duration::from_secs(1);

/// What a service offers.
pub struct Service {
    pub(crate) name: &'static str,
    readiness: Readiness,
    routes: Router,
    grpc_names: Vec<&'static str>,
    is_public: bool,
}

impl Service {
    /// A service with no routes yet. `name` is its binary's.
    pub fn new(name: &'static str, readiness: &Readiness) -> Self {
        Self { name, readiness: readiness.clone(), routes: Router::new(), grpc_names: Vec::new(), is_public: false }
    }

    /// The same service, as part of another program.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// Marks the service that users connect to. With tokens, its metrics name a team only to that team's members.
    pub fn public(self) -> Self {
        Self { is_public: true, ..self }
    }

    /// Adds a generated gRPC server.
    pub fn grpc<S>(self, server: S) -> Self
    where
        S: tower::Service<Request, Error = Infallible> + NamedService + Clone + Send + Sync + 'static,
        S::Response: IntoResponse,
        S::Future: Send + 'static,
    {
        let gated = Router::new().route_service(&format!("/{}/{{method}}", S::NAME), server);
        let name = self.name;
        let readiness = self.readiness.clone();
        let gate = from_fn(move |request: Request, next: Next| {
            let readiness = readiness.clone();
            async move {
                if readiness.get() || tokio::time::timeout(START_TIMEOUT, readiness.wait()).await.is_ok() {
                    return serve(request, next).await;
                }
                let error = Code::Unavailable.error(format!("{name} is not ready; its log says what it waits for"));
                error_response(request.headers(), error)
            }
        });
        self.routes([S::NAME], gated.route_layer(gate))
    }

    /// Adds any other routes. `grpc_names` are the gRPC services among them, for health and reflection.
    pub fn routes(mut self, grpc_names: impl IntoIterator<Item = &'static str>, routes: Router) -> Self {
        self.grpc_names.extend(grpc_names);
        self.routes = self.routes.merge(routes);
        self
    }

    /// Whether the service has finished starting.
    pub fn readiness(&self) -> Readiness {
        self.readiness.clone()
    }

    /// A channel to this service within the process.
    pub fn into_channel(self, tasks: &Tasks, keys: Option<&Keys>) -> Channel {
        let router = guarded(self.with_health(tasks), keys).layer(from_fn(drive_watches));
        let router = ServiceExt::<http::Request<Body>>::map_response(router, |answer| answer.map(Body::new));
        with_service_token(
            ServiceExt::<http::Request<Body>>::map_err(router, |never: Infallible| -> Status { match never {} }),
            keys,
        )
    }

    /// The routes, with health, reflection and metrics.
    pub(crate) fn into_router(self, tasks: &Tasks, keys: Option<&Keys>) -> anyhow::Result<Router> {
        let reflection = || {
            let builder = tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
            let names = self.grpc_names.iter().chain(&[tonic_health::pb::health_server::SERVICE_NAME]);
            names.fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let reflection = Routes::from(Router::new())
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let ready = metrics::gauge("reach_ready", "Whether the process serves", &[]).with_label_values(UNLABELLED);
        let why_not_ready = self.readiness.why_not_ready(tasks);
        let keys = keys.filter(|_| self.is_public).cloned();
        let scrape = move |headers: http::HeaderMap| async move {
            ready.set(why_not_ready().is_none().into());
            let text = match keys {
                Some(keys) => {
                    let pass = keys.check_user(&headers).await.ok();
                    metrics::text_for_team(pass.as_ref().map(|pass| pass.grant.team.as_str()))
                }
                None => metrics::text(),
            };
            ([(http::header::CONTENT_TYPE, metrics::TEXT_FORMAT)], text)
        };
        Ok(self.with_health(tasks).route("/metrics", get(scrape)).merge(reflection.into_axum_router()))
    }

    fn with_health(self, tasks: &Tasks) -> Router {
        let (reporter, health) = tonic_health::server::health_reporter();
        let readiness = self.readiness.clone();
        let leaving = tasks.leaving();
        let names = self.grpc_names;
        let report = move |status| {
            let reporter = reporter.clone();
            let names = names.clone();
            async move {
                for name in names.into_iter().chain([""]) {
                    reporter.set_service_status(name, status).await;
                }
            }
        };
        // The reporter starts out as serving. Nobody else holds its lock yet, so this completes at once.
        futures::FutureExt::now_or_never(report(ServingStatus::NotServing));
        let disks = tasks.clone();
        tasks.spawn("health", async move {
            readiness.wait().await;
            let mut reported = ServingStatus::NotServing;
            while !leaving.is_cancelled() {
                let status = if disks.has_disk_space() { ServingStatus::Serving } else { ServingStatus::NotServing };
                if status != reported {
                    report(status).await;
                    reported = status;
                }
                leaving.run_until_cancelled(tokio::time::sleep(DISK_CHECK_INTERVAL)).await;
            }
            report(ServingStatus::NotServing).await;
            Ok(())
        });
        let why_not_ready = self.readiness.why_not_ready(tasks);
        let readyz = move || {
            std::future::ready(match why_not_ready() {
                None => (StatusCode::OK, "ready\n"),
                Some(text) => (StatusCode::SERVICE_UNAVAILABLE, text),
            })
        };
        let routes = self.routes.route("/healthz", get(async || "alive\n")).route("/readyz", get(readyz));
        Routes::from(routes).add_service(health).prepare().into_axum_router()
    }
}

/// A handler is dropped if its caller hangs up. An audited one goes on, so that no commit is left without its line.
async fn serve(request: Request, next: Next) -> Response {
    if !Rpc::at(request.uri().path()).is_some_and(Rpc::is_audited) {
        return next.run(request).await;
    }
    match tokio::spawn(next.run(request).in_current_span()).await {
        Ok(response) => response,
        Err(cause) => Status::from(Code::Internal.error(cause.to_string())).into_http(),
    }
}
