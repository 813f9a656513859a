//! Puts a page of calls together: from the routers' memories, and from the rows of calls that are unloaded or have ended.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use reach_proto::{
    Error,
    internal::ListLoadedCallsRequest,
    names::Team,
    v1::{CallResponse, ListCallsRequest, ListCallsResponse},
};

use super::Router;
use crate::rules::{CallFilter, CallKey, CallRecord, ListPosition};

impl Router {
    pub async fn list_page(&self, team: Team, request: ListCallsRequest) -> Result<ListCallsResponse, Error> {
        let filter = CallFilter::new(team, &request, self.ledger.db.now())?;
        // Memory comes first, so that a call which ends meanwhile is found in the table.
        let mut loaded = Vec::new();
        let mut rows = Vec::new();
        if !filter.state.has_ended() {
            let (of_peers, unreachable) = self.loaded_on_peers(&filter.team, request).await;
            loaded = [self.loaded_here(filter.clone()).await, of_peers].concat();
            rows = self.ledger.calls_of_routers(&filter, &unreachable).await?;
            rows.retain(|(key, record)| filter.matches(key, record, record.state));
        }
        let listed = self.ledger.listed_calls(&filter).await?;
        rows.extend(listed.calls);

        // A row that no longer matches keeps its place here, so that the next page starts after it.
        let mut calls: BTreeMap<_, _> = loaded.into_iter().map(|call| (ListPosition::of(&call), Some(call))).collect();
        for (key, record) in &rows {
            let position = ListPosition { created_at: record.created_at, key: key.text.to_string() };
            if record.state.has_ended() || !calls.contains_key(&position) {
                calls.insert(position, self.shown_if_listed(key, record, &filter));
            }
        }
        // Older calls are for the next page, since others may lie between them that the search has not come to.
        let end_of_search = listed.searched_since.map(|created_at| ListPosition { created_at, key: String::new() });
        calls.retain(|position, _| Some(position) > end_of_search.as_ref());
        let last_of_page = calls.keys().rev().nth(filter.page_size - 1).filter(|_| calls.len() > filter.page_size);
        let next_page_token = last_of_page.or(end_of_search.as_ref()).map(ListPosition::token).unwrap_or_default();
        let mut calls: Vec<_> = calls.into_values().rev().take(filter.page_size).flatten().collect();
        self.add_usage(&filter.team, &mut calls, rows.into_iter().collect()).await?;
        Ok(ListCallsResponse { calls, next_page_token })
    }

    pub async fn loaded_here(&self, filter: CallFilter) -> Vec<CallResponse> {
        self.engine.ask(move |rules| rules.list(&filter)).await.unwrap_or_default()
    }

    /// Also gives the routers that did not answer.
    async fn loaded_on_peers(&self, team: &Team, request: ListCallsRequest) -> (Vec<CallResponse>, Vec<String>) {
        let request = ListLoadedCallsRequest { team: team.to_string(), request: Some(request) };
        let peers = self.engine.ask(|rules| rules.live_peers()).await.unwrap_or_default();
        let answers = join_all(peers.iter().map(|peer| self.peers.list_loaded_calls(peer, request.clone()))).await;
        let unreachable = peers.iter().zip(&answers).filter(|(_, answer)| answer.is_none());
        let unreachable = unreachable.map(|(peer, _)| peer.to_string()).collect();
        (answers.into_iter().flatten().flatten().collect(), unreachable)
    }

    fn shown_if_listed(&self, key: &CallKey, record: &CallRecord, filter: &CallFilter) -> Option<CallResponse> {
        let now = self.ledger.db.now();
        let is_listed = filter.matches(key, record, record.state) && !record.has_expired(now);
        let reason = || self.directory.read().why_unserved(&key.team, record).or_else(|| record.waiting_reason(now));
        is_listed.then(|| CallResponse { reason: reason().unwrap_or_default(), ..record.listed(key) })
    }

    async fn add_usage(
        &self,
        team: &Team,
        calls: &mut [CallResponse],
        mut records: HashMap<CallKey, CallRecord>,
    ) -> Result<(), Error> {
        let key = |call: &CallResponse| CallKey::new(team, &call.idempotency_key);
        let unread = calls.iter().filter(|call| call.attempts > 0 && !records.contains_key(&key(call)));
        let unread: Vec<_> = unread.map(|call| call.idempotency_key.as_str()).collect();
        records.extend(self.ledger.records(team, &unread).await?);
        let tally_id = |call: &CallResponse| {
            records.get(&key(call)).filter(|record| record.may_have_tally()).map(CallRecord::tally_id)
        };
        let tallies = self.ledger.tallies(Vec::from_iter(calls.iter().filter_map(tally_id))).await?;
        for call in calls {
            call.usage = tally_id(call).and_then(|id| tallies.get(&id)?.usage.field());
        }
        Ok(())
    }
}
