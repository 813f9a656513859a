//! `RouterService`: calls as users make them.

use std::sync::Arc;

use futures::Stream;
use prost::Message;
use reach_auth::Caller;
use reach_host::{Answers, frames, kept_alive};
use reach_proto::{
    Code, Error, paging,
    v1::{self, CallBatchResponse, CallEvent, CallResponse, call_event::Event, router_service_server::RouterService},
};
use tonic::{Request, Response, Status, Streaming};

use super::{envelope, explaining};
use crate::{
    rules::{
        CallKey, Cancel, Interest, Submission,
        derived_keys::{derived_key_refusal, is_derived},
    },
    runtime::{Answer, ClientCalls, Intent, Prepared, Router, WantedChunks},
    telemetry,
};

#[tonic::async_trait]
impl RouterService for Router {
    async fn route(&self, request: Request<v1::RouteRequest>) -> Result<Response<v1::RouteResponse>, Status> {
        Ok(Response::new(explaining::explain(self, Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn call(&self, request: Request<v1::CallRequest>) -> Result<Response<CallResponse>, Status> {
        let interest = interest_of(request.get_ref(), Interest::Outcome);
        let waits = interest == Interest::Outcome;
        let mut calls = ClientCalls::new(self);
        calls.open(0, interest, self.clone().prepare_call(Caller::of(&request)?, request.into_inner()));
        let response = self.only_answer(calls).await?;
        Ok(Response::new(if waits { response.into_result()? } else { response }))
    }

    type StreamCallStream = Answers<CallEvent>;

    async fn stream_call(&self, request: Request<v1::CallRequest>) -> Result<Response<Self::StreamCallStream>, Status> {
        let events = self.clone().stream(Caller::of(&request)?, request.into_inner());
        let keepalive = CallEvent { event: Some(Event::Keepalive(true)), ..CallEvent::default() };
        Ok(Response::new(kept_alive(events, keepalive, self.clone().stopping_alone())))
    }

    type CallBatchStream = Answers<CallBatchResponse>;

    async fn call_batch(
        &self,
        request: Request<Streaming<v1::CallBatchRequest>>,
    ) -> Result<Response<Self::CallBatchStream>, Status> {
        let router = self.clone();
        let caller = Caller::of(&request)?;
        let answers = ClientCalls::new(self).serve(request.into_inner(), move |calls, batch| {
            for v1::BatchCall { id, call, watch } in batch.calls {
                let call = call.unwrap_or_default();
                let interest = interest_of(&call, if watch { Interest::Events } else { Interest::Outcome });
                calls.open(id, interest, router.clone().prepare_call(caller.clone(), call));
            }
            batch.hang_ups.into_iter().for_each(|id| calls.hang_up(id));
        });
        Ok(Response::new(kept_alive(frames(answers, add_answer), CallBatchResponse::default(), self.tasks.stopping())))
    }

    async fn get_call(&self, request: Request<v1::GetCallRequest>) -> Result<Response<CallResponse>, Status> {
        let key = self.checked_key(&Caller::of(&request)?, &request.get_ref().idempotency_key)?;
        let wait = paging::wait(request.get_ref().wait_ms)?;
        if !wait.is_zero()
            && let Ok(Ok(ended)) = tokio::time::timeout(wait, self.find(&key, Interest::Ending)).await
        {
            return Ok(Response::new(self.with_details(&key, ended).await?));
        }
        let call = self.find(&key, Interest::State).await?;
        Ok(Response::new(self.with_details(&key, call).await?))
    }

    async fn cancel_call(&self, request: Request<v1::CancelCallRequest>) -> Result<Response<CallResponse>, Status> {
        let caller = Caller::of(&request)?;
        let key = self.checked_key(&caller, &request.get_ref().idempotency_key)?;
        let by = caller.name("")?;
        let cancel = Cancel {
            by: by.to_string(),
            own_only: self.is_agent(&caller, &key, &by),
            existing_only: is_derived(&key.text),
            ..Cancel::default()
        };
        match self.find(&key, Interest::Cancel(cancel)).await {
            Err(error) if error.kind() == Code::NotFound => Err(derived_key_refusal(&key).into()),
            ending => Ok(Response::new(self.with_details(&key, ending?).await?)),
        }
    }

    async fn send_to_call(
        &self,
        request: Request<v1::SendToCallRequest>,
    ) -> Result<Response<v1::SendToCallResponse>, Status> {
        let caller = Caller::of(&request)?;
        let request = request.into_inner();
        let key = self.checked_key(&caller, &request.key)?;
        let by = caller.name(&request.from)?;
        let message = self.message(&by, self.is_agent(&caller, &key, &by), request)?;
        Ok(Response::new(v1::SendToCallResponse { deduplicated: self.find(&key, message).await?.deduplicated }))
    }

    async fn get_journal(
        &self,
        request: Request<v1::GetJournalRequest>,
    ) -> Result<Response<v1::GetJournalResponse>, Status> {
        let key = self.checked_key(&Caller::of(&request)?, &request.get_ref().idempotency_key)?;
        let stored_key = CallKey::new(&key.team, &self.find(&key, Interest::State).await?.idempotency_key);
        Ok(Response::new(self.journal_page(&stored_key, request.get_ref()).await?))
    }

    type WatchCallStream = Answers<v1::WatchCallResponse>;

    async fn watch_call(
        &self,
        request: Request<v1::WatchCallRequest>,
    ) -> Result<Response<Self::WatchCallStream>, Status> {
        let key = self.checked_key(&Caller::of(&request)?, &request.get_ref().idempotency_key)?;
        let call = self.find(&key, Interest::State).await?;
        let stored_key = CallKey::new(&key.team, &call.idempotency_key);
        Ok(Response::new(self.watch(stored_key, &call, request.get_ref()).await?))
    }

    async fn create_watch_link(
        &self,
        request: Request<v1::CreateWatchLinkRequest>,
    ) -> Result<Response<v1::WatchLink>, Status> {
        let key = self.checked_key(&Caller::of(&request)?, &request.get_ref().idempotency_key)?;
        let call = self.find(&key, Interest::State).await?;
        Ok(Response::new(self.new_link(&key.team, call, request.get_ref()).await?))
    }

    type WatchByLinkStream = Answers<v1::WatchCallResponse>;

    async fn watch_by_link(
        &self,
        request: Request<v1::WatchByLinkRequest>,
    ) -> Result<Response<Self::WatchByLinkStream>, Status> {
        let v1::WatchByLinkRequest { link, after_id } = request.into_inner();
        Ok(Response::new(self.watch_by_checked_link(&link, after_id).await?))
    }

    async fn list_calls(
        &self,
        request: Request<v1::ListCallsRequest>,
    ) -> Result<Response<v1::ListCallsResponse>, Status> {
        Ok(Response::new(self.list_page(Caller::of(&request)?.team, request.into_inner()).await?))
    }

    async fn get_usage(&self, request: Request<v1::GetUsageRequest>) -> Result<Response<v1::GetUsageResponse>, Status> {
        Ok(Response::new(self.usage(&Caller::of(&request)?.team, request.get_ref()).await?))
    }
}

impl Router {
    /// The events of `StreamCall`. A refusal is its last event too.
    fn stream(self, caller: Caller, call: v1::CallRequest) -> impl Stream<Item = Result<CallEvent, Status>> {
        let v1::CallRequest { after_id, nested, skip_chunks, wait, .. } = call;
        let only_event = |event| CallEvent { event: Some(event), ..CallEvent::default() };
        async_stream::try_stream! {
            match self.clone().submission(caller, call).await {
                Err(refusal) => {
                    telemetry::call_refused(&refusal);
                    yield only_event(Event::Error(refusal));
                }
                Ok((key, submission)) if wait == Some(false) => {
                    let mut calls = ClientCalls::new(&self);
                    calls.open(0, Interest::Stored, std::future::ready(Ok(Prepared::Submit(key, submission))));
                    yield only_event(self.only_answer(calls).await.map_or_else(Event::Error, Event::Response));
                }
                Ok((key, submission)) => {
                    let chunks = (!skip_chunks).then(|| WantedChunks { key: key.clone(), after_id, with_nested_calls: nested });
                    for await event in self.callers_events(Prepared::Submit(key, submission), chunks) {
                        yield with_failure_as_error(event?);
                    }
                }
            }
        }
    }

    async fn prepare_call(self, caller: Caller, call: v1::CallRequest) -> Result<Prepared, Error> {
        let (key, submission) = self.submission(caller, call).await?;
        Ok(Prepared::Submit(key, submission))
    }

    /// Checks and routes a user's envelope.
    pub(super) async fn submission(
        self,
        caller: Caller,
        mut call: v1::CallRequest,
    ) -> Result<(CallKey, Arc<Submission>), Error> {
        let name = caller.name(&call.from)?;
        if let Some(rate_limits) = &self.rate_limits {
            rate_limits.admit(&caller.team, &name)?;
        }
        self.members.enrol_soon(&caller.team, &name);
        call.from = name.to_string();
        let (mut key, mut submission) = envelope::submission(&caller, &call, &self.limits)?;
        // The submission has its own copy.
        call.payload = None;
        if !call.idempotency_key.is_empty() {
            key = self.users_key(key).await?;
        }
        let intent = Intent { team: &caller.team, text: &call.intent, to: &call.to, routing: call.routing.as_ref() };
        self.choose(&intent, &mut submission, None).await;
        self.check_limits(&caller.team, &mut submission, call.wait == Some(false)).await;
        Ok((key, submission.into()))
    }

    fn is_agent(&self, caller: &Caller, key: &CallKey, name: &str) -> bool {
        match caller.is_operator() {
            Some(is_operator) => !is_operator,
            // Without tokens, whoever has a card is an agent.
            None => self.directory.read().entry(&key.agent(name)).is_some_and(|entry| entry.presence.has_card()),
        }
    }

    fn checked_key(&self, caller: &Caller, text: &str) -> Result<CallKey, Error> {
        if text.is_empty() {
            return Err(Code::InvalidArgument.error("`idempotency_key` is missing"));
        }
        self.limits.key(text)?;
        Ok(CallKey::new(&caller.team, text))
    }

    /// Asks about a key as a user gave it: the hub's own call if there is one, or else one that was kept apart from that.
    async fn find(&self, key: &CallKey, interest: Interest) -> Result<CallResponse, Error> {
        match self.ask(key.clone(), interest.clone()).await {
            Err(not_found) if not_found.kind() == Code::NotFound && is_derived(&key.text) => {
                let kept_apart = self.ask(key.kept_apart(), interest).await;
                kept_apart.map_err(|error| if error.kind() == Code::NotFound { not_found } else { error })
            }
            answer => answer,
        }
    }
}

fn interest_of(call: &v1::CallRequest, if_waiting: Interest) -> Interest {
    if call.wait == Some(false) { Interest::Stored } else { if_waiting }
}

fn add_answer(frame: &mut CallBatchResponse, answer: Answer) -> Result<usize, Status> {
    match answer {
        Answer::Event(event) => Ok(frame.events.push_mut(with_failure_as_error(event)).encoded_len()),
        Answer::Stored(id, call) => Ok(frame.events.push_mut(Answer::stored_event(id, *call)).encoded_len()),
        Answer::Broken(status) => Err(status),
        Answer::Shape(_) | Answer::Redirect(_) | Answer::Keepalive => Ok(0),
    }
}

/// A recorded failure reaches a caller as an error.
fn with_failure_as_error(mut event: CallEvent) -> CallEvent {
    event.event = event.event.map(|event| match event {
        Event::Response(response) => response.into_result().map_or_else(Event::Error, Event::Response),
        other => other,
    });
    event
}
