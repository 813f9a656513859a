use reach_bus::Bus;
use reach_proto::{
    internal::RenewRequest,
    names::{Name, Team},
    time::Micros,
    v1::{Card, Hello},
};
use reach_sql::{Batch, Db, testing::on_each_database};

use super::*;
use crate::rules::{Connected, Event, Policy};

fn join(team: &str, agent: &str) -> Write {
    let card = Card { agent_id: agent.into(), role: "a\0b".into(), ..Card::default() };
    let hello = Hello { card: Some(card), process_id: "p".into(), ..Hello::default() };
    let event =
        Event::Connected(Connected { hello, router_id: "r".into(), via_gateway: false, heartbeat_timeout_ms: 15_000 });
    Write { team: Team::stored(team), agent: Name::stored(agent), event }
}

fn writer(db: &Db) -> Writer {
    let policy = Policy { card_retention: Micros::ZERO, ..Policy::FOR_TESTS };
    Writer { store: Store { db: db.clone() }, policy, bus: Bus::default() }
}

fn names(agents: &[StoredAgent]) -> Vec<&str> {
    agents.iter().map(|stored| &*stored.agent).collect()
}

#[tokio::test]
async fn teams_are_apart_and_a_reader_that_missed_a_deletion_gets_a_snapshot() {
    on_each_database(&SCHEMA, async |db| {
        let writer = writer(&db);
        let store = Store { db: db.clone() };
        let team = Team::stored("t");
        writer.run(&[join("t", "b"), join("other", "x"), join("t", "a")]).await.unwrap();
        let listed = store.list(&team, "", 10).await.unwrap();
        assert_eq!((names(&listed), listed[0].record.card.as_ref().unwrap().role.as_str()), (vec!["a", "b"], "a\0b"));
        assert_eq!(names(&store.list(&team, "a", 10).await.unwrap()), ["b"]);
        assert_eq!(names(&store.changes(None, 1).await.unwrap().agents), ["x", "a"]);

        writer.run(&[Write { event: Event::Removed { by: "lead".into() }, ..join("t", "b") }]).await.unwrap();
        let changes = store.changes(Some(&team), 3).await.unwrap();
        assert_eq!((changes.snapshot, changes.revision, names(&changes.agents)), (false, 4, vec!["b"]));
        writer.run(&store.due().await.unwrap()).await.unwrap();
        let changes = store.changes(Some(&team), 3).await.unwrap();
        assert_eq!((changes.snapshot, names(&changes.agents)), (true, vec!["a"]));
        assert!(!store.changes(Some(&team), 4).await.unwrap().snapshot);
    })
    .await;
}

#[tokio::test]
async fn a_resuming_reader_skips_nothing_while_two_replicas_write() {
    on_each_database(&SCHEMA, async |db| {
        let write = async |replica: &str| {
            for number in 0..30 {
                writer(&db).run(&[join("t", &format!("{replica}{number}"))]).await.unwrap();
            }
        };
        let read = async {
            let mut seen = Vec::new();
            let mut after = 0;
            while after < 60 {
                let changes = (Store { db: db.clone() }).changes(None, after).await.unwrap();
                seen.extend(changes.agents.iter().map(|stored| stored.record.revision));
                after = changes.revision;
            }
            seen
        };
        assert_eq!(tokio::join!(write("a"), write("b"), read).2, (1..=60).collect::<Vec<_>>());
    })
    .await;
}

#[tokio::test]
async fn a_lease_keeps_its_start_unless_it_lapsed() {
    on_each_database(&SCHEMA, async |db| {
        let store = Store { db: db.clone() };
        let holder = RenewRequest { holder_id: "r".into(), ..Default::default() };
        let since = async |renew_ms| store.renew(&holder, renew_ms).await.unwrap().all[0].since;
        let first = since(60_000).await;
        assert_eq!(since(60_000).await, first);
        assert!(since(0).await > first);
        writer(&db).run(&[join("t", "a")]).await.unwrap();
        assert_eq!(names(&store.agents_of_lost_routers(db.now()).await.unwrap()), ["a"]);
        assert!(store.agents_of_lost_routers(first).await.unwrap().is_empty());
    })
    .await;
}

#[tokio::test]
async fn members_are_lead_the_agents_and_the_added_names_of_one_team() {
    on_each_database(&SCHEMA, async |db| {
        let store = Store { db: db.clone() };
        let team = Team::stored("t");
        writer(&db).run(&[join("t", "b"), join("other", "x")]).await.unwrap();
        for name in ["zoe", "b", "zoe"] {
            store.add_member(&team, &Name::stored(name)).await.unwrap();
        }
        let members = store.members(&team, "", 10).await.unwrap();
        let members: Vec<_> = members.iter().map(|(name, record)| (&**name, record.is_some())).collect();
        assert_eq!(members, [("b", true), ("lead", false), ("zoe", false)]);
        assert_eq!(store.members(&team, "lead", 10).await.unwrap().len(), 1);
        assert_eq!(store.last_use(&Team::stored("other"), &Name::stored("zoe")).await.unwrap(), None);
    })
    .await;
}
