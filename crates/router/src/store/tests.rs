use reach_proto::{Json, internal::Withdrawal, names::Team, time::Micros, v1::CallState};
use reach_sql::{Batch, testing::on_each_database};

use super::*;
use crate::rules::{
    AgentId, CallKey, CallRecord, CallRow, ConditionalClaim, EntryOutcome, EntryRecord, EntryWrite, JournalAccess,
    JournalAnswer, JournalSummary, OpenAttempt, SideWrites, Turn,
};

fn key(text: &str) -> CallKey {
    CallKey::new(&Team::stored("t"), text)
}

fn row(record: CallRecord) -> Box<CallRow> {
    let record = CallRecord { agent_id: "a".into(), trace_id: "1".into(), ..record };
    Box::new(CallRow { version: 1, record, body: "\"\0\"".into(), usage: None })
}

fn running(attempt_id: &str) -> Box<CallRow> {
    row(CallRecord { attempt_id: attempt_id.into(), ..CallRecord::default() })
}

#[tokio::test]
async fn a_key_has_one_history_and_a_resent_write_knows_its_own_work() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        let withdrawing = |owner: &str| SideWrites {
            withdrawals: vec![Withdrawal::new("t", owner.into(), Micros::ZERO)],
            ..SideWrites::default()
        };
        let first = [Access::Write(key("k\0"), running("mine"), withdrawing("winner")), Access::Read(key("none"))];
        for _ in 0..2 {
            assert_eq!(ledger.run(&first).await.unwrap(), [Accessed::Written(None), Accessed::Found(None)]);
        }
        let expired = row(CallRecord { expires_at: Some(Micros(1)), ..CallRecord::default() });
        let rivals = [
            Access::Write(key("k\0"), running("theirs"), withdrawing("loser")),
            Access::Write(key("old"), expired, SideWrites::default()),
        ];
        assert_eq!(
            ledger.run(&rivals).await.unwrap(),
            [Accessed::Found(Some(running("mine"))), Accessed::Written(None)]
        );

        let owed = ledger.db.fetch("SELECT owner FROM call_withdrawals", vec![]).await.unwrap();
        assert_eq!(owed.iter().map(|row| row.get::<&str>(0).unwrap()).collect::<Vec<_>>(), ["winner"]);
        let open = ledger.open_attempts(&AgentId::stored("t", "a")).await.unwrap();
        assert_eq!(open, [OpenAttempt { id: "mine".into(), call: key("k\0"), row_version: 1 }]);
        assert_eq!(ledger.loaded_calls().await.unwrap(), [(key("k\0"), "".into())]);

        ledger.clone().delete_expired().await.unwrap();
        assert_eq!(ledger.of_trace("t", "1", 10).await.unwrap().len(), 1);
        assert_eq!(ledger.of_trace("another", "1", 10).await.unwrap().len(), 0);
    })
    .await;
}

#[tokio::test]
async fn an_unloaded_call_is_found_by_its_wake_time_and_by_nothing_else() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        assert_eq!(ledger.next_wake_time().await.unwrap(), None);
        let unload = |text, wake_at| {
            Access::Write(
                key(text),
                row(CallRecord { wake_at: Some(wake_at), ..CallRecord::default() }),
                SideWrites::default(),
            )
        };
        ledger.run(&[unload("later", Micros::MAX), unload("due", Micros(5))]).await.unwrap();

        assert_eq!(ledger.due_to_wake().await.unwrap(), [key("due")]);
        assert_eq!(ledger.next_wake_time().await.unwrap(), Some(Micros(5)));
        assert_eq!(ledger.loaded_calls().await.unwrap(), []);
        assert_eq!(ledger.open_attempts(&AgentId::stored("t", "a")).await.unwrap(), []);
    })
    .await;
}

fn journal(id: &[u8]) -> Option<JournalSummary> {
    Some(JournalSummary { id: id.to_vec(), ..JournalSummary::default() })
}

fn entry(number: usize, revision: i64, result: Option<&str>) -> EntryWrite {
    let outcome = result.map(|text| EntryOutcome::of_result(Some(Json::new(text))).into());
    EntryWrite { number, record: EntryRecord { revision, ..EntryRecord::default() }, outcome }
}

fn with_first_entry(text: &str, record: CallRecord) -> Access {
    Access::Write(key(text), row(record), SideWrites { entries: vec![entry(0, 1, Some("1"))], ..SideWrites::default() })
}

#[tokio::test]
async fn entries_are_stored_only_under_the_rows_version_and_a_late_write_changes_nothing() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        let record = CallRecord { journal: journal(b"j"), ..CallRecord::default() };
        ledger.run(&[with_first_entry("k", record.clone())]).await.unwrap();
        let write = async |row_version, entry| {
            let access = JournalAccess::Write { row_version, entries: vec![entry], tallies: None };
            ledger.run(&[Access::Journal(key("k"), b"j".into(), access)]).await.unwrap().remove(0)
        };
        let written = Accessed::Journal(JournalAnswer::Written(None));

        assert_eq!(write(1, entry(1, 3, Some("3"))).await, written);
        assert_eq!(write(1, entry(1, 2, Some("2"))).await, written);
        assert_eq!(write(1, entry(0, 4, None)).await, written);
        assert_eq!(write(0, entry(2, 5, Some("5"))).await, Accessed::Found(Some(row(record))));

        let entries = ledger.entries_of(&[b"j"]).await.unwrap().remove(&b"j"[..]).unwrap();
        assert_eq!(entries.iter().map(|entry| entry.revision).collect::<Vec<_>>(), [4, 3]);
        let outcomes = ledger.outcomes(&[(b"j", 0), (b"j", 1)]).await.unwrap();
        let result = |number| outcomes[&(b"j".to_vec(), number)].result.clone().unwrap().text;
        assert_eq!([result(0), result(1)], ["1", "3"]);
    })
    .await;
}

#[tokio::test]
async fn a_failed_nodes_journal_and_nested_calls_stay_until_its_run_is_forgotten() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        let expired = CallRecord { expires_at: Some(Micros(1)), state: CallState::Failed, ..CallRecord::default() };
        let node = CallRecord { from: "run:r".into(), journal: journal(b"node"), ..expired.clone() };
        let nested = CallRecord { journal: journal(b"nested"), parent_journal: b"node".into(), ..expired.clone() };
        let plain = CallRecord { journal: journal(b"plain"), ..expired };
        let writes =
            [with_first_entry("node", node), with_first_entry("nested", nested), with_first_entry("plain", plain)];
        ledger.run(&writes).await.unwrap();
        let left = async || {
            ledger.clone().delete_expired().await.unwrap();
            let mut ids: Vec<_> =
                ledger.entries_of(&[b"nested", b"node", b"plain"]).await.unwrap().into_keys().collect();
            ids.sort();
            (ids, ledger.of_trace("t", "1", 10).await.unwrap().len())
        };

        assert_eq!(left().await, (vec![b"nested".to_vec(), b"node".to_vec()], 1));
        assert_eq!(ledger.journal_of_node("r", "node").await.unwrap(), journal(b"node"));

        ledger.forget_runs(&["r".into()]).await.unwrap();
        ledger.db.execute("UPDATE calls SET expires_at = 1", vec![]).await.unwrap();
        assert_eq!(left().await, (vec![], 0));
    })
    .await;
}

#[tokio::test]
async fn each_backlog_is_listed_once_and_gives_its_oldest_calls_first() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        let record = |skill: &str, created_at| CallRecord {
            skill: skill.into(),
            created_at: Micros(created_at),
            wake_at: Some(Micros::MAX),
            is_in_backlog: true,
            ..CallRecord::default()
        };
        let calls = [("late", "a", 9), ("early", "a", 1), ("other", "b/c", 5)];
        let writes =
            calls.map(|(text, skill, at)| Access::Write(key(text), row(record(skill, at)), SideWrites::default()));
        ledger.run(&writes).await.unwrap();

        let backlogs = ledger.backlogs().await.unwrap();
        assert_eq!(backlogs.iter().map(|backlog| backlog.to_and_skill().1).collect::<Vec<_>>(), ["a", "b/c"]);
        assert_eq!(ledger.oldest_in_backlog(&backlogs[0]).await.unwrap(), [key("early"), key("late")]);
        assert_eq!(ledger.count_open_calls().await.unwrap(), 3);
    })
    .await;
}

/// Only a write that is known to be its own gets a receipt, and only a receipt says that a budget is spent.
#[tokio::test]
async fn a_resent_conditional_claim_knows_its_own_work_though_its_queue_is_now_full() {
    on_each_database(&SCHEMA, async |db| {
        let ledger = Ledger::new(db, Default::default());
        for (name, per) in [("rate", Some(Micros::from_millis(60_000))), ("concurrency", None)] {
            let claim = |call: &str| {
                let turn = Turn { queue: name.into(), rank: call.into(), limit: 1, per, ..Turn::default() };
                let claim = ConditionalClaim { turn, row_if_refused: *row(CallRecord::default()) };
                let side = SideWrites { conditional_claim: Some(Box::new(claim)), ..SideWrites::default() };
                [Access::Write(key(&format!("{name} {call}")), running(call), side)]
            };
            for (call, is_refused) in [("first", false), ("first", false), ("second", true)] {
                let answers = ledger.run(&claim(call)).await.unwrap();
                let [Accessed::Written(receipt)] = &answers[..] else { panic!("{name} {call}: {answers:?}") };
                assert_eq!(
                    receipt.as_ref().is_some_and(|receipt| receipt.is_claim_refused),
                    is_refused,
                    "{name} {call}"
                );
            }
        }
    })
    .await;
}
