//! `RelayService`: the router as the other routers use it.

use std::{future::ready, sync::Arc};

use futures::StreamExt;
use prost::Message;
use reach_host::{Answers, frames, kept_alive};
use reach_proto::{
    Code, Error,
    internal::{
        ListLoadedCallsRequest, ListLoadedCallsResponse, RelayRequest, RelayResponse, RelayedOffer, RelayedWaiter,
        SlotReport, notice::Kind as Notice, relay_service_server::RelayService,
    },
    names::Team,
};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    cluster::{ROUTER_HEADER, interest_of, submission_of},
    rules::{AgentId, CallFilter, CallKey, Event, Recipient},
    runtime::{Answer, ClientCalls, Prepared, Router},
};

#[expect(clippy::large_enum_variant, reason = "nearly every message is an answer")]
enum ToPeer {
    Answer(Answer),
    Slots(SlotReport),
}

#[tonic::async_trait]
impl RelayService for Router {
    type RelayStream = Answers<RelayResponse>;

    async fn relay(&self, request: Request<Streaming<RelayRequest>>) -> Result<Response<Self::RelayStream>, Status> {
        let is_for_this_router = request.metadata().get(ROUTER_HEADER).is_some_and(|id| *id == *self.id);
        if self.tasks.is_stopping() || !is_for_this_router {
            return Err(Code::Unavailable.error("another router answers there, or it is stopping").into());
        }
        let router = self.clone();
        let answers = ClientCalls::of_peer(self).serve(request.into_inner(), move |calls, batch| {
            for notice in batch.notices.into_iter().filter_map(|notice| notice.kind) {
                take_notice(&router, calls, notice);
            }
        });
        // The slot reports never end, so the end of the answers has to end the stream.
        let end = futures::stream::iter([Answer::Broken(Status::cancelled("the stream has ended"))]);
        let messages = futures::stream::select(
            answers.chain(end).map(ToPeer::Answer),
            self.engine.slot_reports().map(ToPeer::Slots),
        );
        Ok(Response::new(kept_alive(frames(messages, add_message), RelayResponse::default(), self.tasks.stopping())))
    }

    async fn list_loaded_calls(
        &self,
        request: Request<ListLoadedCallsRequest>,
    ) -> Result<Response<ListLoadedCallsResponse>, Status> {
        let ListLoadedCallsRequest { team, request } = request.into_inner();
        let filter = CallFilter::new(Team::stored(&team), &request.unwrap_or_default(), self.ledger.db.now())?;
        Ok(Response::new(ListLoadedCallsResponse { calls: self.loaded_here(filter).await }))
    }
}

fn take_notice(router: &Router, calls: &mut ClientCalls, notice: Notice) {
    match notice {
        Notice::Open(waiter) => calls.open(waiter.id, interest_of(&waiter), ready(prepared(waiter))),
        Notice::HangUp(id) => calls.hang_up(id),
        Notice::Changed(change) => router.engine.send(Event::RowChanged(change)),
        Notice::Bid(bid) => router.engine.send(Event::Bid(bid)),
        Notice::Offer(RelayedOffer { team, agent_id, offer }) => {
            router.engine.send(Event::Offered(AgentId::stored(&team, &agent_id), offer.unwrap_or_default()));
        }
    }
}

fn prepared(waiter: RelayedWaiter) -> Result<Prepared, Error> {
    let key = CallKey::new(&Team::stored(&waiter.team), &waiter.key);
    Ok(match waiter.submission {
        Some(submission) => Prepared::Submit(key, Arc::new(submission_of(submission)?)),
        None if waiter.searching => Prepared::Search(key),
        None => Prepared::Ask(key),
    })
}

fn add_message(frame: &mut RelayResponse, message: ToPeer) -> Result<usize, Status> {
    match message {
        ToPeer::Answer(Answer::Event(event)) => Ok(frame.events.push_mut(event).encoded_len()),
        ToPeer::Answer(Answer::Stored(id, call)) => {
            Ok(frame.events.push_mut(Answer::stored_event(id, *call)).encoded_len())
        }
        ToPeer::Answer(Answer::Redirect(redirect)) => Ok(frame.redirects.push_mut(*redirect).encoded_len()),
        ToPeer::Answer(Answer::Broken(status)) => Err(status),
        ToPeer::Answer(Answer::Shape(_) | Answer::Keepalive) => Ok(0),
        ToPeer::Slots(report) => Ok(frame.slots.push_mut(report).encoded_len()),
    }
}
