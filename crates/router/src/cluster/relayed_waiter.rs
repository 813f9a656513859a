//! A waiter and its submission, as they go from one router to another.

use reach_matching::Payload;
use reach_proto::{
    Code, Error,
    internal::{self, RelayedSubmission, RelayedWaiter},
};

use crate::{
    rules::{CallKey, Cancel, Interest, KeyOrigin, Submission, Waiter},
    store::{decode_record, encode_record},
};

pub fn new(key: &CallKey, submission: Option<&Submission>, waiter: &Waiter) -> RelayedWaiter {
    let interest = match &waiter.interest {
        Interest::Outcome => internal::Interest::Outcome,
        Interest::Events => internal::Interest::Events,
        Interest::State => internal::Interest::State,
        Interest::Ending => internal::Interest::Ending,
        Interest::Watch => internal::Interest::Watch,
        Interest::Cancel(_) => internal::Interest::Cancel,
        Interest::Stored => internal::Interest::Stored,
        Interest::Parent => internal::Interest::Parent,
        Interest::Tell(_) => internal::Interest::Tell,
    };
    let news = match &waiter.interest {
        Interest::Tell(news) => Some(internal::CallNews { kind: Some((**news).clone()) }),
        _ => None,
    };
    let cancel = match &waiter.interest {
        Interest::Cancel(cancel) => cancel.clone(),
        _ => Cancel::default(),
    };
    RelayedWaiter {
        id: waiter.id.0,
        team: key.team.to_string(),
        key: key.text.to_string(),
        interest: interest.into(),
        by: cancel.by,
        own_only: cancel.own_only,
        existing_only: cancel.existing_only,
        unless_shared: cancel.unless_shared,
        for_parent: cancel.for_parent,
        unstarted_only: cancel.unstarted_only,
        parent_has_ended: cancel.parent_has_ended,
        news,
        searching: waiter.is_searching,
        submission: submission.map(relayed_submission),
    }
}

pub fn interest_of(waiter: &RelayedWaiter) -> Interest {
    match waiter.interest() {
        internal::Interest::Outcome => Interest::Outcome,
        internal::Interest::Events => Interest::Events,
        internal::Interest::State | internal::Interest::Unspecified => Interest::State,
        internal::Interest::Ending => Interest::Ending,
        internal::Interest::Watch => Interest::Watch,
        internal::Interest::Cancel => Interest::Cancel(Cancel {
            by: waiter.by.clone(),
            own_only: waiter.own_only,
            existing_only: waiter.existing_only,
            unless_shared: waiter.unless_shared,
            for_parent: waiter.for_parent.clone(),
            unstarted_only: waiter.unstarted_only,
            parent_has_ended: waiter.parent_has_ended,
        }),
        internal::Interest::Stored => Interest::Stored,
        internal::Interest::Parent => Interest::Parent,
        internal::Interest::Tell => {
            let news = waiter.news.as_ref().and_then(|news| news.kind.clone());
            news.map_or(Interest::State, |news| Interest::Tell(news.into()))
        }
    }
}

fn relayed_submission(submission: &Submission) -> RelayedSubmission {
    RelayedSubmission {
        record: encode_record(&submission.record),
        payload: submission.payload.text().to_owned(),
        placement: Some(submission.placement.clone()),
        refusal: submission.refusal.clone(),
        pool: submission.needs_bids,
        derived_key: submission.key_origin == KeyOrigin::Parent,
        private_key: submission.key_origin == KeyOrigin::Node,
        parent: submission.parent.as_deref().cloned(),
        entry_key: submission.entry_key.clone(),
    }
}

pub fn submission_of(relayed: RelayedSubmission) -> Result<Submission, Error> {
    let key_origin = match relayed {
        RelayedSubmission { private_key: true, .. } => KeyOrigin::Node,
        RelayedSubmission { derived_key: true, .. } => KeyOrigin::Parent,
        _ => KeyOrigin::Caller,
    };
    Ok(Submission {
        record: decode_record(&relayed.record).map_err(|cause| Code::InvalidArgument.error(cause.to_string()))?,
        payload: Payload::new(&relayed.payload),
        placement: relayed.placement.unwrap_or_default(),
        refusal: relayed.refusal,
        needs_bids: relayed.pool,
        key_origin,
        parent: relayed.parent.map(Box::new),
        entry_key: relayed.entry_key,
    })
}
