use reach_proto::{
    Code,
    ids::{ConnectionId, Epoch},
    internal::Presence,
    time::Micros,
    v1::{Card, Hello, StopReason},
};

use super::*;

fn at(second: i64) -> Micros {
    Micros::from_millis(second * 1000)
}

fn lost() -> Event {
    Event::Lost { connection: ConnectionId(1), last_heard: Micros::ZERO }
}

fn connect(process: &str, epoch: i64, role: &str) -> Event {
    let card = Card { agent_id: "a".into(), role: role.into(), ..Card::default() };
    let hello = Hello { card: Some(card), process_id: process.into(), epoch, ..Hello::default() };
    Event::Connected(Connected { hello, router_id: "r".into(), via_gateway: true, heartbeat_timeout_ms: 15_000 })
}

/// Applies events at these seconds, and gives the record and the last step.
fn play(events: Vec<(i64, Event)>) -> (Option<AgentRecord>, Step) {
    (1..).zip(events).fold((None, Step::Ignore), |(record, _), (revision, (second, event))| {
        let next = step(record.as_ref(), &event, at(second), revision, &Policy::FOR_TESTS);
        match &next {
            Step::Store(record) => (Some((**record).clone()), next),
            Step::Delete => (None, next),
            Step::Ignore | Step::Refuse(_) => (record, next),
        }
    })
}

fn goodbye() -> Event {
    Event::Reported { epoch: Epoch(1), presence: Presence::Shutdown }
}

#[test]
fn only_the_newest_process_may_connect() {
    let cases = [
        ("a lost welcome", connect("p", 0, ""), connect("p", 0, ""), Ok(1)),
        ("a return after loss", lost(), connect("p", 1, ""), Ok(1)),
        ("a new process", connect("p", 1, ""), connect("q", 0, ""), Ok(2)),
        ("an evicted process", connect("q", 0, ""), connect("p", 1, ""), Err(StopReason::Evicted)),
        ("a removed process", Event::Removed { by: "lead".into() }, connect("p", 1, ""), Err(StopReason::Removed)),
        ("a successor of one removed", Event::Removed { by: "lead".into() }, connect("q", 0, ""), Ok(2)),
        ("a process that has left", goodbye(), connect("p", 1, ""), Err(StopReason::Goodbye)),
    ];
    for (name, between, last, expected) in cases {
        let found = match play(vec![(0, connect("p", 0, "")), (1, between), (2, last)]) {
            (_, Step::Store(record)) => Ok(record.epoch.0),
            (_, Step::Refuse(stop)) => Err(stop.reason()),
            other => panic!("{name}: {other:?}"),
        };
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn news_of_an_older_stream_or_process_changes_nothing() {
    for stale in [lost(), goodbye()] {
        assert_eq!(play(vec![(0, connect("p", 0, "")), (1, connect("q", 0, "")), (2, stale)]).1, Step::Ignore);
    }
}

#[test]
fn a_hello_that_a_later_one_of_its_process_has_overtaken_is_not_registered() {
    let numbered = |process, stream_number| {
        let Event::Connected(mut connected) = connect(process, 0, "") else { unreachable!("it connects") };
        connected.hello.stream_number = stream_number;
        Event::Connected(connected)
    };
    let is_registered = |last| matches!(play(vec![(0, numbered("p", 5)), (1, last)]).1, Step::Store(_));
    assert!(!is_registered(numbered("p", 4)));
    assert!(is_registered(numbered("p", 5)), "a router may send it again");
    assert!(is_registered(numbered("p", 6)));
    assert!(is_registered(numbered("q", 1)));
}

#[test]
fn watchers_hear_of_a_departure_only_if_it_lasts() {
    let cases = [
        (
            "a quick return",
            vec![(1, goodbye()), (9, connect("q", 0, "")), (20, Event::TimePassed)],
            Presence::Online,
            1,
        ),
        ("a return with another card", vec![(1, goodbye()), (2, connect("q", 0, "new"))], Presence::Online, 3),
        ("within the window", vec![(1, goodbye()), (10, Event::TimePassed)], Presence::Online, 1),
        ("past the window", vec![(1, goodbye()), (11, Event::TimePassed)], Presence::Shutdown, 3),
        ("a long silence", vec![(15, lost())], Presence::Offline, 2),
        ("a removal", vec![(1, Event::Removed { by: "lead".into() })], Presence::Removed, 2),
    ];
    for (name, mut events, presence, revision) in cases {
        events.insert(0, (0, connect("p", 0, "")));
        let record = play(events).0.unwrap();
        assert_eq!((record.announced, record.announced_revision), (presence, revision), "{name}");
    }
}

#[test]
fn a_card_is_forgotten_after_its_retention_and_its_record_after_another() {
    let until = |seconds: &[i64]| {
        let later = seconds.iter().map(|second| (*second, Event::TimePassed));
        play([(0, connect("p", 0, "")), (0, goodbye())].into_iter().chain(later).collect())
            .0
            .map(|record| record.card.is_some())
    };
    assert_eq!(until(&[10, 599]), Some(true));
    assert_eq!(until(&[10, 600]), Some(false));
    assert_eq!(until(&[10, 600, 1200]), None);
}

#[test]
fn an_outage_of_routers_or_gateways_restarts_the_window() {
    let cases = [
        ("no outage", 15, vec![(false, -9, 15), (true, -9, 14)], true),
        ("too soon", 14, vec![(false, -9, 14), (true, -9, 14)], false),
        ("the gateway is down", 60, vec![(false, -9, 60), (true, -9, 5)], false),
        ("the gateway is just back", 44, vec![(false, -9, 44), (true, -9, 5), (true, 30, 44)], false),
        ("the router is just back", 44, vec![(false, -9, 5), (false, 30, 44), (true, -9, 44)], false),
        ("a whole window after the outage", 45, vec![(false, 30, 45), (true, 30, 45)], true),
    ];
    for (name, now, leases, lost) in cases {
        let lease = |(gateway, since, until): (bool, i64, i64)| Lease {
            holder_id: String::new(),
            url: String::new(),
            holder: if gateway { Holder::Gateway } else { Holder::Router },
            since: at(since),
            renewed_at: at(until),
        };
        let leases = Leases { all: leases.into_iter().map(lease).collect(), now: at(now), renew_ms: 1000 };
        assert_eq!(leases.is_agent_lost(Micros::ZERO, 15_000, true), lost, "{name}");
    }
}

#[test]
fn a_hello_past_a_limit_or_with_a_short_timeout_is_refused() {
    let check = |skills: usize, role: usize, interval, timeout| {
        let skills = (0..skills).map(|n| reach_proto::v1::Skill { name: format!("s{n}"), ..Default::default() });
        let card = Card { agent_id: "a".into(), role: "r".repeat(role), skills: skills.collect(), ..Card::default() };
        let hello = Hello {
            card: Some(card),
            process_id: "p".into(),
            heartbeat_interval_ms: interval,
            heartbeat_timeout_ms: timeout,
            ..Hello::default()
        };
        check_hello(&hello, &Policy::FOR_TESTS).map_err(|error| error.kind())
    };
    assert_eq!(check(2, 0, None, None), Ok(Heartbeat { interval_ms: 5_000, timeout_ms: 15_000 }));
    assert_eq!(check(0, 0, Some(10_000), None), Ok(Heartbeat { interval_ms: 10_000, timeout_ms: 30_000 }));
    assert_eq!(check(0, 0, Some(100), Some(299)), Err(Code::InvalidArgument));
    assert_eq!(check(3, 0, None, None), Err(Code::LimitExceeded));
    assert_eq!(check(0, 1000, None, None), Err(Code::LimitExceeded));
}
