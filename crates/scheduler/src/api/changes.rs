//! `WatchChanges`: tells a page which parts of its team to read again.

use std::time::Duration;

use futures::{FutureExt, Stream, future::select_all};
use reach_bus::{Bus, RE_READ};
use reach_proto::{
    names::Team,
    topics::{self, Part},
    v1::WatchChangesResponse,
};
use tonic::Status;

/// The least time between two messages.
const PAUSE: Duration = Duration::from_millis(500);

pub fn watch(bus: Bus, team: &Team) -> impl Stream<Item = Result<WatchChangesResponse, Status>> + use<> {
    let mut subscriptions = Part::ALL.map(|part| bus.subscribe(&topics::changes(team, part)));
    async_stream::stream! {
        let mut changed = Part::ALL.to_vec();
        loop {
            let was_cut_off = bus.is_cut_off();
            if !changed.is_empty() {
                yield Ok(WatchChangesResponse { changed: changed.iter().map(|part| part.name().to_owned()).collect() });
                tokio::time::sleep(PAUSE).await;
            }
            let first = select_all(subscriptions.iter_mut().map(|news| Box::pin(news.heard()))).map(|(_, at, _)| at);
            let first = tokio::time::timeout(RE_READ, first).await.ok();
            // Without Redis, a change in another process is not heard of.
            let may_have_missed = was_cut_off || bus.is_cut_off();
            changed.clear();
            for (at, news) in subscriptions.iter_mut().enumerate() {
                if news.heard().now_or_never().is_some() || first == Some(at) || may_have_missed {
                    changed.push(Part::ALL[at]);
                }
            }
        }
    }
}
