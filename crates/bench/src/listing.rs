//! How long a page of the list of calls takes in a full store.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use reach_bench::{SLOTS, timed};
use reach_sdk::{
    Client,
    v1::{CallState, ListCallsRequest},
};

use crate::{hub::Hub, show};

const SKILLS: [&str; 2] = ["search", "write"];
const PAGES: usize = 5;

pub async fn run(hub: &Hub, stored: usize) -> anyhow::Result<()> {
    let _searcher = hub.agent("listing", "searcher", [SKILLS[0].into()]).await?;
    let _writer = hub.agent("listing", "writer", [SKILLS[1].into()]).await?;
    let client = hub.client("listing", "lead")?;
    let calls = stream::iter(0..stored).map(|number| {
        let call = client.call(SKILLS[number % 2], &());
        // The oldest call is the only one with its label.
        let customer = if number == 0 { "first" } else { "others" };
        match number % 10 {
            0 => call.label("customer", customer).response(),
            1 => call.label("size", "large").response(),
            _ => call.response(),
        }
    });
    calls.buffer_unordered(SLOTS as usize).try_for_each(async |_| Ok(())).await?;

    let all = ListCallsRequest::default;
    let label = |label: &str| ListCallsRequest { label: vec![label.to_owned()], ..all() };
    let filters = [
        ("all", all()),
        ("a state that none has", ListCallsRequest { state: CallState::Failed.into(), ..all() }),
        ("a skill", ListCallsRequest { skill: SKILLS[0].into(), ..all() }),
        ("an agent, in the last hour", ListCallsRequest { agent_id: "writer".into(), since: "1h".into(), ..all() }),
        ("a caller that has made none", ListCallsRequest { from: "nobody".into(), ..all() }),
        ("a common label", label("customer=others")),
        ("the oldest one's label", label("customer=first")),
        ("a label with the other skill", ListCallsRequest { skill: SKILLS[1].into(), ..label("customer=others") }),
        (
            "two labels that never meet",
            ListCallsRequest { label: vec!["customer=others".into(), "size=large".into()], ..all() },
        ),
        (
            "an agent with the other's skill",
            ListCallsRequest { agent_id: "writer".into(), skill: SKILLS[0].into(), ..all() },
        ),
    ];
    for (name, request) in filters {
        let took = slowest_page(&client, request).await?;
        show(&format!("a page of {stored} calls: {name}"), format!("{:.1} ms", took.as_secs_f64() * 1000.0));
    }
    Ok(())
}

async fn slowest_page(client: &Client, mut request: ListCallsRequest) -> anyhow::Result<Duration> {
    let mut slowest = Duration::ZERO;
    for _ in 0..PAGES {
        let took = timed(async {
            request.page_token = client.send(request.clone()).await?.next_page_token;
            anyhow::Ok(())
        });
        slowest = slowest.max(took.await?);
    }
    Ok(slowest)
}
