//! `AgentService`: one agent's stream, from its `hello` to its end.

use std::time::Duration;

use futures::{Stream, StreamExt, stream::FuturesUnordered};
use reach_auth::Caller;
use reach_host::{Answers, frames, kept_alive};
use reach_proto::{
    Code, Error, headers,
    internal::{Presence, RegisterRequest},
    v1::{ConnectRequest, ConnectResponse, Stop, StopReason, agent_service_server::AgentService},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, Streaming};

use super::agent_frames;
use crate::{
    rules::ToAgent,
    runtime::{AgentConnection, AgentOutbox, LastHeard, Outgoing, Router},
};

const HELLO_TIMEOUT: Duration = Duration::from_secs(60);
const RECONNECT: Outgoing = Outgoing::FromRules(ToAgent::Reconnect);

#[tonic::async_trait]
impl AgentService for Router {
    type ConnectStream = Answers<ConnectResponse>;

    async fn connect(
        &self,
        request: Request<Streaming<ConnectRequest>>,
    ) -> Result<Response<Self::ConnectStream>, Status> {
        let router = self.clone();
        let caller = Caller::of(&request)?;
        let via_gateway = request.metadata().contains_key(headers::VIA);
        let last_heard = request.extensions().get::<LastHeard>().cloned().unwrap_or_default();
        let mut incoming = request.into_inner();
        // The answer starts before `hello` is read, because some clients send nothing until it has.
        let answers = async_stream::try_stream! {
            let first = tokio::time::timeout(HELLO_TIMEOUT, incoming.message()).await.unwrap_or(Ok(None))?;
            let mut first = first.unwrap_or_default();
            let hello = first.hello.take().ok_or_else(|| Code::InvalidArgument.error("the first frame must hold `hello`"))?;
            let team = caller.team.to_string();
            let registration = RegisterRequest { team, hello: Some(hello), router_id: router.id.to_string(), via_gateway };
            let (outbox, outgoing) = AgentOutbox::new();
            let opening = AgentConnection::open(router, &caller, registration, last_heard.clone(), outbox);
            let (greeting, connection) = last_heard.not_counting(Box::pin(opening)).await?;
            let _serving = connection.map(|connection| AbortOnDropHandle::new(tokio::spawn(serve(connection, first, incoming))));
            yield greeting;
            for await frame in frames(outgoing, agent_frames::add_outgoing) {
                let frame = frame?;
                let is_last = frame.reconnect || frame.stop.is_some();
                yield frame;
                if is_last {
                    break;
                }
            }
        };
        // The stream says `reconnect` by itself when the router stops.
        Ok(Response::new(kept_alive(answers, ConnectResponse::default(), std::future::pending())))
    }
}

/// `first` is what came with `hello`.
async fn serve(connection: AgentConnection, first: ConnectRequest, rest: Streaming<ConnectRequest>) {
    let first = futures::stream::iter((first != ConnectRequest::default()).then_some(Ok(first)));
    let push_until_stopping = async {
        tokio::select! {
            () = connection.push_requests() => {}
            () = connection.router.tasks.stopping() => {}
        }
    };
    // In here it has a waker of its own, and is not polled again for every heartbeat.
    let mut pushing = FuturesUnordered::from_iter([push_until_stopping]);
    let last_message = tokio::select! {
        last_message = read_frames(&connection, first.chain(rest)) => last_message.unwrap_or_else(Outgoing::Fail),
        _ = pushing.next() => RECONNECT,
    };
    connection.outbox.push(last_message);
}

/// Hands frames to the rules, and gives the message that ends the stream.
async fn read_frames(
    connection: &AgentConnection,
    mut incoming: impl Stream<Item = Result<ConnectRequest, Status>> + Unpin,
) -> Result<Outgoing, Error> {
    while let Some(mut frame) = incoming.next().await.transpose()? {
        if frame == ConnectRequest::default() {
            connection.outbox.push(Outgoing::Heartbeat);
            continue;
        }
        if frame.hello.is_some() {
            return Err(Code::InvalidArgument.error("only the first frame may hold `hello`"));
        }
        if frame.drain {
            // This comes first, so that an agent that has been told `drained` is no longer listed as idle.
            connection.tell_registry(Presence::Draining).await?;
        }
        let reports = agent_frames::take_reports(&mut frame, connection);
        connection.pass_to_rules(reports, frame.bids, frame.drain);
        if let Some(goodbye) = frame.goodbye {
            connection.detach();
            connection.tell_registry(if goodbye.shutdown { Presence::Shutdown } else { Presence::Offline }).await?;
            return Ok(Outgoing::FromRules(ToAgent::Stop(Stop::new(StopReason::Goodbye))));
        }
        if frame.confirm != 0 {
            if connection.may_be_lost() {
                return Ok(RECONNECT);
            }
            connection.outbox.push(Outgoing::Confirmed(frame.confirm));
        }
    }
    Ok(RECONNECT)
}
