//! Reading a call's journal, and sending messages to its handler.

use std::sync::Arc;

use reach_host::run_sized;
use reach_json::Fingerprinter;
use reach_proto::{
    Code, Error, Json,
    internal::{CallMessage, call_news::Kind as CallNews},
    paging,
    v1::{self, CallResponse, GetJournalRequest, GetJournalResponse, SendToCallRequest},
};

use crate::{
    rules::{CallKey, CallRecord, EntryState, Interest},
    runtime::{Router, new_serial},
};

impl Router {
    /// `by` may send only to its own calls if it `is_agent`.
    pub(super) fn message(&self, by: &str, is_agent: bool, request: SendToCallRequest) -> Result<Interest, Error> {
        if Json::given(&request.data).is_none() {
            return Err(
                Code::InvalidArgument.error("`data` is missing or null, which a handler would take for a timeout")
            );
        }
        self.limits.key(&request.idempotency_key)?;
        let data = self.limits.value("the message", &request.data)?;
        let has_key = !request.idempotency_key.is_empty();
        let message = CallMessage {
            by: by.to_owned(),
            own_only: is_agent,
            // A message may be sent on from router to router, so it needs a key anyway.
            key: if has_key { request.idempotency_key.clone() } else { format!("\0{}", new_serial()) },
            fingerprint: run_sized(data.len(), || Fingerprinter::default().json(data).finish()).into(),
            data: data.to_owned(),
        };
        Ok(Interest::Tell(Arc::new(CallNews::Message(message))))
    }

    /// `key` is the one under which the call is stored.
    pub(super) async fn journal_page(
        &self,
        key: &CallKey,
        request: &GetJournalRequest,
    ) -> Result<GetJournalResponse, Error> {
        let size = paging::page_size(request.page_size)?;
        let first = match request.page_token.as_str() {
            "" => 0,
            token => token.parse::<u32>().map_err(|_| paging::bad_token())? as usize,
        };
        let record = self.record(key).await?;
        let page = self.ledger.journal_page(record.journal_id(), first, size).await?;
        let mut entries = Vec::new();
        for (entry, outcome) in page.entries {
            let mut shown = entry.shown(outcome);
            shown.replayed =
                entry.state != EntryState::Cancelled && entry.is_replayed(&record.try_id, record.journal_generation());
            if entry.state == EntryState::Open && record.state.has_ended() {
                shown.set_state(v1::EntryState::Cancelled);
            }
            entries.push(shown);
        }
        Ok(GetJournalResponse { entries, next_page_token: page.next.map(|next| next.to_string()).unwrap_or_default() })
    }

    /// Adds what only a question about one call gets: its latest usage and, once it has ended, its unreceived messages.
    pub(super) async fn with_details(&self, asked: &CallKey, mut call: CallResponse) -> Result<CallResponse, Error> {
        let record = self.record(&CallKey::new(&asked.team, &call.idempotency_key)).await?;
        if record.may_have_tally() && record.trace_id == call.trace_id {
            call.usage = self.ledger.tally(record.tally_id()).await?.usage.field();
        }
        if call.state().has_ended() {
            call.unreceived = self.ledger.unreceived_messages(&record).await?;
        }
        Ok(call)
    }

    /// A call that waits for its first attempt may have no row, and then has no journal either.
    pub(super) async fn record(&self, key: &CallKey) -> Result<CallRecord, Error> {
        Ok(self.ledger.records(&key.team, &[&key.text]).await?.remove(key).unwrap_or_default())
    }
}
