//! `DispatchService`: the router as the scheduler uses it.

use prost::Message;
use reach_auth::Caller;
use reach_host::{Answers, frames, kept_alive};
use reach_matching::Input;
use reach_proto::{
    Code, Error, Json,
    internal::{
        self, DispatchResponse, Order, OrderKind, Shape, ShapeAnswer, call_news::Kind as CallNews,
        dispatch_service_server::DispatchService,
    },
    json,
    names::Team,
    paging,
    time::timestamp,
    v1::{CallRequest, CallResponse, Span},
};
use tonic::{Request, Response, Status, Streaming};

use super::envelope;
use crate::{
    rules::{Ancestor, CallKey, CallRecord, Cancel, Interest, JournalSummary, KeyOrigin, run_tally_id},
    runtime::{Answer, ClientCalls, Intent, Prepared, Router},
    store::decode_ancestors,
};

#[tonic::async_trait]
impl DispatchService for Router {
    type DispatchStream = Answers<DispatchResponse>;

    async fn dispatch(
        &self,
        request: Request<Streaming<internal::DispatchRequest>>,
    ) -> Result<Response<Self::DispatchStream>, Status> {
        let router = self.clone();
        let answers = ClientCalls::new(self).serve(request.into_inner(), move |calls, batch| {
            for order in batch.orders {
                calls.open(order.id, interest_of(&order), router.clone().prepare_order(order));
            }
            batch.hang_ups.into_iter().for_each(|id| calls.hang_up(id));
        });
        Ok(Response::new(kept_alive(frames(answers, add_answer), DispatchResponse::default(), self.tasks.stopping())))
    }

    async fn start_call(&self, request: Request<internal::StartCallRequest>) -> Result<Response<CallResponse>, Status> {
        let order = Order { kind: OrderKind::Call.into(), ..request.into_inner().order.unwrap_or_default() };
        let mut calls = ClientCalls::new(self);
        calls.open(0, Interest::Stored, self.clone().prepare_order(order));
        Ok(Response::new(self.only_answer(calls).await?))
    }

    async fn take_graph_calls(
        &self,
        request: Request<internal::TakeGraphCallsRequest>,
    ) -> Result<Response<internal::TakeGraphCallsResponse>, Status> {
        let internal::TakeGraphCallsRequest { done, wait_ms } = request.into_inner();
        let calls = self.next_graph_calls(&done, paging::wait(wait_ms)?).await?;
        Ok(Response::new(internal::TakeGraphCallsResponse { calls }))
    }

    async fn tell_graph_call(
        &self,
        request: Request<internal::TellGraphCallRequest>,
    ) -> Result<Response<internal::TellGraphCallResponse>, Status> {
        let internal::TellGraphCallRequest { team, key, news } = request.into_inner();
        let news = Interest::Tell(CallNews::ChildRun(news.unwrap_or_default()).into());
        let is_waiting = match self.ask(CallKey::new(&Team::stored(&team), &key), news).await {
            Ok(call) => !call.deduplicated && !call.state().has_ended(),
            Err(error) if error.kind() == Code::NotFound => false,
            Err(error) => return Err(error.into()),
        };
        Ok(Response::new(internal::TellGraphCallResponse { is_waiting }))
    }

    async fn list_calls(
        &self,
        request: Request<internal::ListCallsRequest>,
    ) -> Result<Response<internal::ListCallsResponse>, Status> {
        let internal::ListCallsRequest { team, trace_id, limit } = request.into_inner();
        let calls = self.ledger.of_trace(&team, &trace_id, limit).await.map_err(Error::from)?;
        Ok(Response::new(internal::ListCallsResponse { calls: calls.into_iter().map(span).collect() }))
    }

    async fn get_run_usage(
        &self,
        request: Request<internal::GetRunUsageRequest>,
    ) -> Result<Response<internal::GetRunUsageResponse>, Status> {
        let run_ids = request.into_inner().run_ids;
        let tally_ids: Vec<_> = run_ids.iter().map(|id| run_tally_id(id)).collect();
        let tallies = self.ledger.tallies(tally_ids).await.map_err(Error::from)?;
        let usage_of = |id: String| tallies.get(&run_tally_id(&id))?.usage.field().map(|usage| (id, usage));
        Ok(Response::new(internal::GetRunUsageResponse { usage: run_ids.into_iter().filter_map(usage_of).collect() }))
    }

    async fn forget_runs(
        &self,
        request: Request<internal::ForgetRunsRequest>,
    ) -> Result<Response<internal::ForgetRunsResponse>, Status> {
        self.ledger.forget_runs(&request.get_ref().run_ids).await.map_err(Error::from)?;
        Ok(Response::new(internal::ForgetRunsResponse {}))
    }
}

impl Router {
    async fn prepare_order(self, mut order: Order) -> Result<Prepared, Error> {
        let call = order.call.take().unwrap_or_default();
        let mut key = CallKey::new(&Team::stored(&order.team), &call.idempotency_key);
        if !order.private_key {
            key = self.users_key(key).await?;
        }
        match order.kind() {
            OrderKind::Call => self.prepare_node_call(key, order, call).await,
            OrderKind::Describe => Box::pin(self.describe(&key.team, &order, &call)).await.map(Prepared::Shape),
            OrderKind::Cancel => Ok(Prepared::Ask(key)),
            OrderKind::Unspecified => Err(Code::InvalidArgument.error("the order has no kind")),
        }
    }

    /// If the payload was bound for another shape than the skill has now, the answer is the present shape.
    async fn prepare_node_call(&self, key: CallKey, order: Order, mut call: CallRequest) -> Result<Prepared, Error> {
        let (_, mut submission) = envelope::submission(&Caller::hub(key.team.clone()), &call, &self.limits)?;
        // The submission has its own copy.
        call.payload = None;
        submission.record.submitted_by = order.submitted_by;
        if let Some(run_id) = submission.record.run_id().filter(|_| !order.lineage.is_empty()) {
            let journal = Box::pin(self.ledger.journal_of_node(run_id, &order.lineage)).await?;
            submission.record.journal = journal.map(JournalSummary::for_next_call);
        }
        submission.record.lineage = order.lineage;
        if let Some(tally_id) = submission.record.run_id().map(run_tally_id) {
            let run = Ancestor { tally_id, gets_chunks: false, budget: order.run_budget, turn_id: Vec::new() };
            let unreadable = |cause| Code::Internal.error(format!("the run's ancestors cannot be read: {cause}"));
            submission.record.ancestors = decode_ancestors(&order.ancestors).map_err(unreadable)?;
            submission.record.ancestors.push(run);
        }
        if order.private_key {
            submission.key_origin = KeyOrigin::Node;
        }
        if order.unless_joined.is_some() {
            submission.refusal = order.unless_joined;
            return Ok(Prepared::Submit(key, submission.into()));
        }
        let intent = intent_of(&key.team, &call);
        self.choose(&intent, &mut submission, order.route.clone()).await;
        let skill = order.route.as_ref().map_or(intent.text, |route| &route.skill);
        if let Some(bound_for) = order.shape_id
            && let Some(shape) = self.shape_of(&intent, skill)
            && shape.id != bound_for
        {
            return Ok(Prepared::Shape(ShapeAnswer { id: 0, shape: Some(shape), route: order.route }));
        }
        self.check_limits(&key.team, &mut submission, false).await;
        Ok(Prepared::Submit(key, submission.into()))
    }

    async fn describe(&self, team: &Team, order: &Order, call: &CallRequest) -> Result<ShapeAnswer, Error> {
        let intent = intent_of(team, call);
        if let Some(terms) = self.named_skill(&intent, None).await? {
            return Ok(ShapeAnswer { id: 0, shape: Some(terms.shape.clone()), route: None });
        }
        let own_fields = Json::given(&call.payload).unwrap_or("{}");
        let ranking = self.ranking(&intent, Input::Partial(own_fields, &order.offered));
        let route = self.counted_as_waiting(team, own_fields.len(), ranking).await?.eligible()?.into_iter().next();
        let shape = route.as_ref().and_then(|route| self.shape_of(&intent, &route.skill));
        Ok(ShapeAnswer { id: 0, shape, route })
    }

    fn shape_of(&self, intent: &Intent<'_>, skill: &str) -> Option<Shape> {
        self.directory.read().catalogue(intent.team).terms(skill, intent.to).map(|terms| terms.shape.clone())
    }
}

fn intent_of<'a>(team: &'a Team, call: &'a CallRequest) -> Intent<'a> {
    Intent { team, text: &call.intent, to: &call.to, routing: call.routing.as_ref() }
}

fn interest_of(order: &Order) -> Interest {
    match (order.kind(), &order.call) {
        (OrderKind::Cancel, Some(call)) => {
            Interest::Cancel(Cancel { by: call.from.clone(), unless_shared: !order.private_key, ..Cancel::default() })
        }
        _ => Interest::Events,
    }
}

fn add_answer(frame: &mut DispatchResponse, answer: Answer) -> Result<usize, Status> {
    match answer {
        Answer::Event(event) => Ok(frame.events.push_mut(event).encoded_len()),
        Answer::Shape(shape) => Ok(frame.shapes.push_mut(shape).encoded_len()),
        Answer::Broken(status) => Err(status),
        Answer::Stored(..) | Answer::Redirect(_) | Answer::Keepalive => Ok(0),
    }
}

fn span((key, record): (CallKey, CallRecord)) -> Span {
    Span {
        kind: "call".into(),
        id: key.text.to_string(),
        name: record.skill,
        state: json::choice("reach.v1.CallState", record.state.into()),
        from: record.from,
        to: record.agent_id,
        started_at: Some(timestamp(record.created_at)),
        finished_at: record.finished_at.map(timestamp),
        error: record.error,
        attempts: record.attempts,
        span_id: record.span_id,
        parent_span_id: record.parent_span_id,
        children: Vec::new(),
    }
}
