use std::sync::Arc;

use reach_graph::Job;
use reach_proto::{
    names::Team,
    paging::PAGE_BYTES,
    time::{Micros, timestamp},
    v1::{Run, RunEvent},
};
use reach_sql::{Batch, testing::on_each_database};

use super::*;

fn commit(run_id: &str, seq: i64, reason: &str) -> Commit {
    let mut commit = Commit::new(&run_id.into());
    commit.add(&RunEvent { seq, reason: reason.into(), ..Default::default() });
    commit
}

fn creation(run_id: &str) -> Commit {
    let team = Team::stored("t");
    let creation = Creation {
        team,
        key: RunKey::Given("k\0".into()),
        fingerprint: [1; 16],
        parent_span_id: String::new(),
        graph: vec![],
    };
    let summary = Run { run_id: run_id.into(), ..Default::default() };
    Commit { summary: Some(summary), creation: Some(creation), ..commit(run_id, 1, "") }
}

fn unloading(unloads_before: i64, wake_at: Option<Micros>) -> Commit {
    let unloading = Unloading { unloads_before, wake_at, last_progress_at: Micros(7) };
    Commit { unloading: Some(unloading), ..Commit::new(&"a".into()) }
}

fn writer(store: &Store, owner: &str) -> Writer {
    Writer { store: store.clone(), owner: owner.into(), retention: Micros(1) }
}

#[tokio::test]
async fn a_run_has_one_log_and_one_owner_and_goes_when_its_time_has_passed() {
    on_each_database(&SCHEMA, async |db| {
        let store = Store::new(db, Default::default());
        let team = Team::stored("t");
        let old = writer(&store, "old");
        for _ in 0..2 {
            let outcomes = old.run(&[creation("a"), creation("b")]).await.unwrap();
            let has_one_run =
                matches!(&outcomes[..], [Committed::Done, Committed::Duplicate { first, .. }] if first.run_id == "a");
            assert!(has_one_run, "{outcomes:?}");
        }
        let large: Arc<str> = "0".repeat(PAGE_BYTES + 1).into();
        let outputs =
            [(0, None), (0, Some(0)), (1, Some(0)), (2, None)].map(|(node, item)| (Job { node, item }, large.clone()));
        let with_outputs = Commit { outputs: outputs.into(), ..commit("a", 2, "mine") };
        assert_eq!(old.run(&[with_outputs]).await.unwrap(), [Committed::Done]);
        assert_eq!(old.run(&[commit("a", 2, "theirs")]).await.unwrap(), [Committed::Overtaken]);
        assert_eq!(store.events_after("a", 1).await.unwrap().events[0].reason, "mine");
        assert_eq!(store.outputs("a").await.unwrap().len(), 3, "the items of a collected fan-out are not needed");
        let page = store.page_of_outputs("a", 0..3).await.unwrap();
        assert_eq!((page.outputs.len(), page.nodes), (1, 0..2));

        let new = writer(&store, "new");
        store.take_over(&old.owner, Micros::ZERO).await.unwrap();
        store.take_over(&new.owner, Micros::ZERO).await.unwrap();
        assert_eq!(store.owned_by(&new.owner).await.unwrap(), []);
        store.cancel("a", "ana").await.unwrap();
        store.take_over(&new.owner, Micros::MAX).await.unwrap();
        assert_eq!(store.owned_by(&new.owner).await.unwrap()[0].cancelled_by.as_deref(), Some("ana"));
        assert_eq!(old.run(&[commit("a", 3, "too late")]).await.unwrap(), [Committed::Overtaken]);

        let ended = Run { run_id: "a".into(), finished_at: Some(timestamp(Micros(1))), ..Default::default() };
        new.run(&[Commit { summary: Some(ended.clone()), ..commit("a", 3, "") }]).await.unwrap();
        let labels = Default::default();
        let all = RunFilter { team: &team, state: 0, graph_name: "", labels, since: Micros::ZERO, before: "z" };
        assert_eq!(store.list(&all, 10).await.unwrap(), [ended]);
        assert_eq!(store.summary(&Team::stored("another"), "a").await.unwrap(), None);
        store.wake_now(&["a"]).await.unwrap();
        assert_eq!(store.next_wake_time().await.unwrap(), None, "an ended run is never woken");

        store.delete_expired(&store.expired_runs().await.unwrap()).await.unwrap();
        assert_eq!(store.summary(&team, "a").await.unwrap(), None);
        assert_eq!(store.events_after("a", 0).await.unwrap().events, []);
    })
    .await;
}

#[tokio::test]
async fn an_unloaded_run_is_nobodys_until_it_is_due_and_no_wake_up_is_lost() {
    on_each_database(&SCHEMA, async |db| {
        let store = Store::new(db, Default::default());
        let writer = writer(&store, "one");
        let claim = async || store.claim_due(&writer.owner, 10).await.unwrap();
        writer.run(&[creation("a")]).await.unwrap();

        writer.run(&[unloading(0, Some(Micros::MAX))]).await.unwrap();
        store.take_over(&"two".into(), Micros::MAX).await.unwrap();
        assert_eq!(store.owned_by(&"two".into()).await.unwrap(), []);
        assert_eq!(claim().await, []);
        assert_eq!(writer.run(&[commit("a", 2, "")]).await.unwrap(), [Committed::Overtaken]);

        store.wake_now(&["a"]).await.unwrap();
        assert_eq!(claim().await[0].last_progress_at, Some(Micros(7)));
        writer.run(&[unloading(0, None)]).await.unwrap();
        assert_eq!(store.unloads(&"a".into(), &writer.owner).await.unwrap(), Some(1), "a resend changes nothing");

        store.cancel("a", "ana").await.unwrap();
        assert_eq!(claim().await, [], "it has an owner");
        writer.run(&[unloading(1, None)]).await.unwrap();
        assert_eq!(claim().await[0].cancelled_by.as_deref(), Some("ana"), "it was cancelled while it was leaving");
    })
    .await;
}
