//! How an agent leaves: it drains, cleans up, approves the shutdown requests that it accepted, and says goodbye.

use std::time::Duration;

use futures::future::BoxFuture;
use reach_proto::{Code, Error};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc::UnboundedReceiver,
    time::timeout,
};

use super::{hooks, shared::SharedAgent};

/// How long a leaving agent waits for the hub to take each approval, and then its goodbye.
const LAST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(3);

/// The user's `on_shutdown` hook.
pub(super) type CleanUp = Box<dyn FnOnce() -> BoxFuture<'static, ()> + Send>;

/// Waits for `stop` or an accepted shutdown request, and then leaves.
pub(super) async fn leave_when_asked(
    agent: &SharedAgent,
    stop: impl Future<Output = ()>,
    accepted_shutdowns: &mut UnboundedReceiver<String>,
    clean_up: Option<CleanUp>,
) {
    let first_request = tokio::select! {
        () = stop => None,
        req_id = accepted_shutdowns.recv() => req_id,
    };
    drain(agent).await;
    if let Some(clean_up) = clean_up {
        clean_up().await;
    }

    // The approvals come first, since the goodbye would expire their requests.
    if let Some(req_id) = first_request {
        approve(agent, &req_id).await;
    }
    while let Ok(req_id) = accepted_shutdowns.try_recv() {
        approve(agent, &req_id).await;
    }
    agent.held.lock().say_goodbye();
    // The hub answers by ending the stream, and the caller then drops this future.
    tokio::time::sleep(LAST_MESSAGE_TIMEOUT).await;
}

async fn drain(agent: &SharedAgent) {
    tracing::info!("{} is finishing its calls", agent.card.agent_id);
    agent.held.lock().begin_drain();
    agent.held.draining.cancel();
    let drained = timeout(agent.client.config().drain_timeout, agent.drained.cancelled()).await;
    if drained.is_err() {
        tracing::warn!("{} leaves calls unfinished after its drain_timeout_ms", agent.card.agent_id);
        agent.held.lock().drop_unfinished();
    }
}

async fn approve(agent: &SharedAgent, req_id: &str) {
    let _ = timeout(LAST_MESSAGE_TIMEOUT, hooks::answer(&agent.client, req_id, Ok(()))).await;
}

/// Catches SIGTERM and SIGINT from now on. The future completes at the first of them.
pub(super) fn termination_signal() -> Result<impl Future<Output = ()>, Error> {
    let mut terminate = catch_signal(SignalKind::terminate())?;
    let mut interrupt = catch_signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn catch_signal(kind: SignalKind) -> Result<Signal, Error> {
    signal(kind).map_err(|cause| Code::Unavailable.error(format!("cannot catch signals: {cause}")))
}
