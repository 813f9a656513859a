use reach_bus::Bus;
use reach_proto::{
    Code, Error, Json,
    internal::{Address, Withdrawal},
    names::{Name, Team},
    v1::{InboxMessage, Receipt, Request, RequestStatus},
};
use reach_sql::{Batch, Db, testing::on_each_database};

use super::*;
use crate::{Settings, rules::Event};

async fn write_all(db: &Db, changes: Vec<(&str, Change)>) -> Vec<Result<Written, Error>> {
    let settings = Settings { request_retention_ms: 0, message_key_retention_ms: 86_400_000, max_unread_messages: 3 };
    let changes: Vec<_> = changes.into_iter().map(|(team, change)| (Team::stored(team), change)).collect();
    Writer::new(store_of(db), settings, Bus::default()).run(&changes).await.unwrap()
}

async fn write(db: &Db, change: Change) -> Result<Written, Error> {
    write_all(db, vec![("t", change)]).await.remove(0)
}

fn store_of(db: &Db) -> Store {
    Store { db: db.clone() }
}

fn answer(req_id: &str, status: RequestStatus) -> Change {
    let ana = Name::stored("ana");
    let event = Event::Responded {
        by: ana.clone(),
        addresses: vec![ana],
        status,
        payload: "{}".into(),
        answer_id: String::new(),
    };
    Change::Apply { req_id: req_id.into(), event }
}

fn ask(id: &str, key: &str, lapse_ms: i64) -> Change {
    let request = Request {
        req_id: id.into(),
        r#type: "plan".into(),
        from: "bob".into(),
        to: "ana".into(),
        payload: Some(Json::new(r#""a\u0000b""#)),
        status: RequestStatus::Pending.into(),
        ..Request::default()
    };
    let key = RequestKey::Hub(key.into());
    let lapse_ms = (lapse_ms != 0).then_some(lapse_ms);
    Change::Create(Box::new(NewRequest { request, key, fingerprint: [0; 16], lapse_ms, owner: None, is_urgent: false }))
}

fn message(key: &str, content: u8) -> Change {
    let receipts = vec![Receipt { to: "ana".into(), ..Receipt::default() }];
    Change::Send(Box::new(NewMessage {
        message: InboxMessage::default(),
        receipts,
        key: key.into(),
        fingerprint: [content; 16],
    }))
}

async fn inbox(db: &Db, member: &str) -> Vec<InboxMessage> {
    store_of(db).inbox(&Team::stored("t"), &[Name::stored(member)], 0, 10).await.unwrap().items
}

#[tokio::test]
async fn a_key_asks_once_and_an_answer_is_told_once() {
    on_each_database(&SCHEMA, async |db| {
        let store = store_of(&db);
        let team = Team::stored("t");
        write(&db, ask("one", "k\0", 0)).await.unwrap();
        assert_eq!(write(&db, ask("two", "k\0", 0)).await.unwrap().into_request().req_id, "one");
        for _ in 0..2 {
            write(&db, answer("one", RequestStatus::Approved)).await.unwrap();
        }
        assert_eq!(inbox(&db, "ana").await, []);
        let told: Vec<_> = inbox(&db, "bob").await.iter().map(|m| (m.r#type.clone(), m.status())).collect();
        assert_eq!(told, [("plan_response".to_owned(), RequestStatus::Approved)]);
        assert_eq!(
            write(&db, ask("three", "k\0", -1)).await.unwrap().into_request().req_id,
            "three",
            "the answer has lapsed"
        );
        let page = store.list(&team, &Filter::default(), Order::Newest, i64::MAX, 1).await.unwrap();
        assert_eq!((page.items[0].req_id.as_str(), page.more), ("three", true));
        assert!(store.get(&Team::stored("other"), "one").await.unwrap().is_none());

        assert_eq!(store.due().await.unwrap(), [(team.clone(), "one".to_owned())]);
        write(&db, Change::Apply { req_id: "one".into(), event: Event::TimePassed }).await.unwrap();
        assert!(store.get(&team, "one").await.unwrap().is_none());
    })
    .await;
}

#[tokio::test]
async fn an_inbox_is_bounded_and_a_key_outlasts_its_message() {
    on_each_database(&SCHEMA, async |db| {
        for key in ["a", "b", "a", "c"] {
            write(&db, message(key, 0)).await.unwrap();
        }
        assert_eq!(write(&db, message("a", 1)).await.unwrap_err().kind(), Code::KeyConflict);
        assert_eq!(write(&db, message("d", 0)).await.unwrap_err().kind(), Code::LimitExceeded);
        let acknowledge = Change::Acknowledge { members: vec![Name::stored("ana")], ids: vec![1, 1, 99] };
        assert!(matches!(write(&db, acknowledge).await, Ok(Written::Acknowledged(1))));
        for key in ["a", "d"] {
            write(&db, message(key, 0)).await.unwrap();
        }
        assert_eq!(inbox(&db, "ana").await.iter().map(|m| m.id.as_str()).collect::<Vec<_>>(), ["2", "3", "4"]);
    })
    .await;
}

#[tokio::test]
async fn a_withdrawal_ends_its_owners_requests_and_refuses_late_ones() {
    on_each_database(&SCHEMA, async |db| {
        let store = store_of(&db);
        let team = Team::stored("t");
        write(&db, ask("mine", "run/0/1", 0)).await.unwrap();
        write(&db, ask("other", "run/01/1", 0)).await.unwrap();
        let ending = Withdrawal::new("t", "run/0/".into(), db.now());
        write(&db, Change::Withdraw(vec![ending.clone(), ending])).await.unwrap();
        for (req_id, status) in [("mine", RequestStatus::Cancelled), ("other", RequestStatus::Pending)] {
            assert_eq!(store.get(&team, req_id).await.unwrap().unwrap().status(), status);
        }
        assert_eq!(write(&db, ask("late", "run/0/2", 0)).await.unwrap_err().kind(), Code::Cancelled);
        write(&db, ask("retried", "run/1/1", 0)).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn changes_that_share_a_batch_see_each_other_and_each_team_has_its_own_numbers() {
    on_each_database(&SCHEMA, async |db| {
        let mut batch = vec![("t", ask("one", "k", 0)), ("u", ask("elsewhere", "k", 0)), ("t", ask("again", "k", 0))];
        batch.extend(["two", "three", "too many"].map(|id| ("t", ask(id, id, 0))));
        batch.extend([RequestStatus::Approved, RequestStatus::Rejected].map(|status| ("t", answer("one", status))));
        let outcome =
            |written: Result<Written, Error>| written.map_or_else(|error| error.code, |ok| ok.into_request().req_id);
        let outcomes: Vec<_> = write_all(&db, batch).await.into_iter().map(outcome).collect();
        assert_eq!(outcomes, ["one", "elsewhere", "one", "two", "three", "LIMIT_EXCEEDED", "one", "ALREADY_RESOLVED"]);
        assert_eq!(inbox(&db, "ana").await.iter().map(|m| m.id.as_str()).collect::<Vec<_>>(), ["2", "3"]);
        let page = store_of(&db).list(&Team::stored("u"), &Filter::default(), Order::Changed, 0, 10).await.unwrap();
        assert_eq!(page.cursor, 1);

        let members = [("t", "ana"), ("t", "bob"), ("v", "ana")]
            .map(|(team, name)| Address { team: team.into(), name: name.into() });
        assert_eq!(store_of(&db).addressees_among(&members).await.unwrap(), members[..1]);
    })
    .await;
}

#[tokio::test]
async fn an_ending_is_kept_for_each_follower_until_it_is_taken_even_past_the_requests_deletion() {
    on_each_database(&SCHEMA, async |db| {
        let store = store_of(&db);
        let Change::Create(mut new) = ask("one", "run/0/1", 0) else { unreachable!() };
        new.request.from = "run:1".into();
        write(&db, Change::Create(new)).await.unwrap();
        let follow =
            |follower: &str| Change::Follow { req_id: "one".into(), follower: follower.into(), label: "mine".into() };
        for follower in ["runs", "runs", "router"] {
            write(&db, follow(follower)).await.unwrap();
        }
        assert_eq!(store.endings("runs").await.unwrap(), []);

        write(&db, answer("one", RequestStatus::Approved)).await.unwrap();
        write(&db, follow("late")).await.unwrap();
        write(&db, Change::Apply { req_id: "one".into(), event: Event::TimePassed }).await.unwrap();
        store.clone().delete_expired().await.unwrap();
        let endings = store.endings("runs").await.unwrap();
        assert_eq!(
            endings.iter().map(|ending| (&*ending.req_id, &*ending.label)).collect::<Vec<_>>(),
            [("one", "mine")]
        );
        store.delete_endings("runs", &endings).await.unwrap();
        for (follower, left) in [("runs", 0), ("router", 1), ("late", 0)] {
            assert_eq!(store.endings(follower).await.unwrap().len(), left, "{follower}");
        }
    })
    .await;
}
