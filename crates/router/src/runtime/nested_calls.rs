//! The task that is the caller of every nested call whose parent is on this router.

use std::{collections::HashMap, future::ready};

use reach_proto::v1::{CallEvent, call_event::Event as CallNews};
use tokio::sync::mpsc;

use super::{Answer, ClientCalls, Prepared, Router};
use crate::rules::{EntryNews, Event, Follower, Interest, Order, Recipient};

struct Open {
    follower: Follower,
    is_cancel: bool,
}

/// Carries out the rules' orders for nested calls, and reports their events. The orders are bounded by the journals.
pub async fn make_nested_calls(router: Router, mut orders: mpsc::UnboundedReceiver<Order>) -> anyhow::Result<()> {
    let mut calls = ClientCalls::new(&router);
    let mut open = HashMap::new();
    loop {
        tokio::select! {
            order = orders.recv() => match order {
                Some(order) => carry_out(order, &mut calls, &mut open),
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

fn carry_out(order: Order, calls: &mut ClientCalls, open: &mut HashMap<i64, Open>) {
    match order {
        Order::Call(follower, key, submission) => {
            calls.open(follower.id.0, Interest::Parent, ready(Ok(Prepared::Submit(key, submission))));
            open.insert(follower.id.0, Open { follower, is_cancel: false });
        }
        Order::Cancel(follower, key, cancel) => {
            calls.open(follower.id.0, Interest::Cancel(cancel), ready(Ok(Prepared::Ask(key))));
            open.insert(follower.id.0, Open { follower, is_cancel: true });
        }
        // A cancel is seen through, although nobody waits for its answer any more.
        Order::Leave(id) if open.get(&id.0).is_some_and(|open| open.is_cancel) => {}
        Order::Leave(id) => {
            calls.hang_up(id.0);
            open.remove(&id.0);
        }
        Order::Ask { .. } | Order::FollowRequest { .. } => unreachable!("`Requests` carries these out"),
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
