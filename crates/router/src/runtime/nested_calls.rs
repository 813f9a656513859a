//! The task that is the caller of every nested call whose parent is on this router.

use std::{collections::HashMap, future::ready};

use reach_proto::v1::{CallEvent, call_event::Event as CallNews};
use tokio::sync::mpsc;

use super::{Answer, ClientCalls, Prepared, Router};
use crate::rules::{EntryEffect, EntryNews, Event, Follower, Interest, Recipient};

struct Open {
    follower: Follower,
    is_cancel: bool,
}

/// Carries out the rules' effects for nested calls, and reports their events. The effects are bounded by the journals.
pub async fn make_nested_calls(
    router: Router,
    mut effects: mpsc::UnboundedReceiver<EntryEffect>,
) -> anyhow::Result<()> {
    let mut calls = ClientCalls::new(&router);
    let mut open = HashMap::new();
    loop {
        tokio::select! {
            effect = effects.recv() => match effect {
                Some(effect) => carry_out(effect, &mut calls, &mut open),
                None => return Ok(()),
            },
            answer = calls.next() => {
                if let Answer::Event(event) = answer {
                    report(&router, event, &mut open);
                }
            }
        }
    }
}

fn carry_out(effect: EntryEffect, calls: &mut ClientCalls, open: &mut HashMap<i64, Open>) {
    match effect {
        EntryEffect::Call(follower, key, submission) => {
            calls.open(follower.id.0, Interest::Parent, ready(Ok(Prepared::Submit(key, submission))));
            open.insert(follower.id.0, Open { follower, is_cancel: false });
        }
        EntryEffect::Cancel(follower, key, cancel) => {
            calls.open(follower.id.0, Interest::Cancel(cancel), ready(Ok(Prepared::Ask(key))));
            open.insert(follower.id.0, Open { follower, is_cancel: true });
        }
        // A cancel is seen through, although nobody waits for its answer any more.
        EntryEffect::Leave(id) if open.get(&id.0).is_some_and(|open| open.is_cancel) => {}
        EntryEffect::Leave(id) => {
            calls.hang_up(id.0);
            open.remove(&id.0);
        }
        EntryEffect::Ask { .. } | EntryEffect::FollowRequest { .. } => unreachable!("`Requests` carries these out"),
    }
}

fn report(router: &Router, event: CallEvent, open: &mut HashMap<i64, Open>) {
    let is_last = event.is_last();
    let (Some(Open { follower, is_cancel }), Some(news)) = (open.get(&event.id), event.event) else { return };
    let news = match news {
        CallNews::Response(response) if *is_cancel => EntryNews::Dropping(Ok(response)),
        CallNews::Error(error) if *is_cancel => EntryNews::Dropping(Err(error)),
        news => EntryNews::Call(news),
    };
    router.engine.send(Event::EntryChanged(follower.clone(), Box::new(news)));
    if is_last {
        open.remove(&event.id);
    }
}
