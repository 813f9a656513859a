//! The task that owns the rules. It gives them events and the time, and reports on the use of slots.

use std::{pin::pin, time::Duration};

use prost::Message;
use reach_bus::Bus;
use reach_proto::{internal::SlotReport, time::Micros, topics};
use reach_sql::Db;
use tokio::{sync::mpsc, time::Instant};

use super::{effects::Effects, engine_handle::ToEngine};
use crate::rules::{Dispatcher, Event};

/// How soon a change in the use of slots is published.
const SLOT_CHANGES_DELAY: Micros = Micros::from_millis(50);
/// Other routers need it sooner, since their calls wait on it.
const SLOT_CHANGES_DELAY_FOR_PEERS: Micros = Micros::from_millis(5);
const BUSY_SLOTS_INTERVAL: Micros = Micros::from_millis(1000);
/// A task that wakes this much too late was frozen.
const FROZEN_AFTER: Micros = Micros::from_millis(250);
const MAX_MESSAGES_AT_ONCE: usize = 1024;

pub struct Engine {
    rules: Dispatcher,
    effects: Effects,
    db: Db,
    bus: Bus,
    /// One for each stream from another router.
    slot_watchers: Vec<mpsc::UnboundedSender<SlotReport>>,
    report_changes_at: Micros,
    report_busy_at: Micros,
}

impl Engine {
    pub fn new(rules: Dispatcher, effects: Effects, db: Db, bus: Bus) -> Self {
        let slot_watchers = Vec::new();
        Self { rules, effects, db, bus, slot_watchers, report_changes_at: Micros::ZERO, report_busy_at: Micros::ZERO }
    }

    pub async fn run(mut self, mut messages: mpsc::UnboundedReceiver<ToEngine>) -> anyhow::Result<()> {
        let mut batch = Vec::new();
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let mut timer_at = Micros::ZERO;
        loop {
            let planned_at = timer_at;
            tokio::select! {
                _ = messages.recv_many(&mut batch, MAX_MESSAGES_AT_ONCE) => {}
                () = &mut timer => timer_at = Micros::MAX,
            }
            let now = self.db.now();
            if now - planned_at > FROZEN_AFTER {
                self.rules.handle(Event::WasFrozen, now);
            }
            for message in batch.drain(..) {
                self.take(message, now);
            }
            self.rules.handle(Event::TimePassed, now);
            self.effects.carry_out(self.rules.take_effects());
            self.report_slots_if_due(now);
            for team in self.rules.take_changed_teams() {
                self.bus.wake_soon(topics::changes(&team, topics::Part::Calls));
            }

            // Moving a timer costs more than waking early, so it is only ever moved forward.
            let due_at = self.next_due();
            if due_at < timer_at {
                timer_at = due_at;
                timer.as_mut().reset(Instant::now() + (due_at - now).to_duration());
            }
        }
    }

    fn take(&mut self, message: ToEngine, now: Micros) {
        match message {
            ToEngine::Event(event) => self.rules.handle(event, now),
            ToEngine::Events(events) => events.into_iter().for_each(|event| self.rules.handle(event, now)),
            ToEngine::Question(question) => question(&self.rules),
            ToEngine::WatchSlots(watcher) => {
                if watcher.send(self.rules.report_all_slots()).is_ok() {
                    self.slot_watchers.push(watcher);
                }
            }
        }
    }

    fn report_slots_if_due(&mut self, now: Micros) {
        let report = if now >= self.report_busy_at {
            self.report_busy_at = now + BUSY_SLOTS_INTERVAL;
            self.rules.report_busy_slots()
        } else if now >= self.report_changes_at && self.rules.has_unreported_slots() {
            self.rules.report_changed_slots()
        } else {
            return;
        };
        if !report.agents.is_empty() {
            let delay = if self.slot_watchers.is_empty() { SLOT_CHANGES_DELAY } else { SLOT_CHANGES_DELAY_FOR_PEERS };
            self.report_changes_at = now + delay;
            self.bus.publish(topics::SLOTS, report.encode_to_vec());
        }
        self.slot_watchers.retain(|watcher| watcher.send(report.clone()).is_ok());
    }

    fn next_due(&self) -> Micros {
        let report_at = if self.rules.has_unreported_slots() { self.report_changes_at } else { self.report_busy_at };
        self.rules.next_timer().map_or(report_at, |timer| timer.min(report_at))
    }
}
