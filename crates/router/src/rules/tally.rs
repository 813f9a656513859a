//! The counts and sums of a call's output, and what each piece of output does to them.
//!
//! A tally is stored apart from its call's row, since nested calls add to it from any router. The store locks it, applies
//! the changes with these rules, and writes it back. A run has a tally too, with usage alone.

use std::collections::BTreeMap;

use reach_proto::{
    Error, Json,
    ids::AttemptId,
    labels::Labels,
    output::{MAX_CHUNKS, MAX_STREAM_BYTES},
    usage::Amounts,
};

/// No journal's id starts so, since those start with the time.
const RUN_PREFIX: &str = "run:";
const MAX_USAGE_NAMES: usize = 256;
const MAX_UNSETTLED_STEPS: usize = 10_000;
/// For how many replaced attempts a resent report of usage is known as such.
const REMEMBERED_ATTEMPTS: usize = 16;

/// For a call, the id of its journal. So its stream and its usage go wherever that goes, as into a run's retry.
pub type TallyId = Vec<u8>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// With all that is beneath it.
    pub usage: Amounts,
    pub own_usage: Amounts,
    /// Of its stream, which has the chunks of nested calls too.
    pub last_event_id: i64,
    /// Of its own handlers, over all attempts.
    pub chunks: i64,
    pub chunk_bytes: i64,
    /// The latest output that is stored. What an agent sends again is known by this.
    pub attempt_id: AttemptId,
    pub last_number: i64,
    /// An attempt skips its output outside steps until it has seen as much as is stored.
    pub stored_outside_steps: Option<OutsideSteps>,
    pub seen_outside_steps: Option<OutsideSteps>,
    pub unsettled_steps: Vec<UnsettledStep>,
    pub earlier_attempts: Vec<EarlierAttempt>,
    /// Its call has ended before some nested calls. Their chunks reach neither its stream nor those above it.
    pub is_closed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EarlierAttempt {
    pub attempt_id: AttemptId,
    pub last_number: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OutsideSteps {
    pub chunks: i64,
    pub usages: i64,
}

/// A step that has emitted chunks, and may yet run again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnsettledStep {
    pub id: String,
    pub chunks: i64,
    /// That try replays its failure, and any other runs it again.
    pub failed_in_try: AttemptId,
}

/// A call or a run that a call is beneath.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ancestor {
    pub tally_id: TallyId,
    /// A run has no stream, and that of a call which had ended when this one was made takes no more.
    pub gets_chunks: bool,
    pub budget: Option<Json>,
    /// The turn that it holds, or empty.
    pub turn_id: Vec<u8>,
}

/// One `emit` or `usage` of a handler.
#[derive(Clone, Debug)]
pub struct OutputItem {
    pub number: i64,
    /// Empty outside steps.
    pub step_id: String,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// Valid JSON.
    Chunk(String),
    Usage(Amounts),
}

#[derive(Debug)]
pub enum OutputChange {
    Item(AttemptId, OutputItem),
    /// Usage of an attempt that was cancelled or replaced.
    LateUsage(AttemptId, OutputItem),
    /// The call ends while nested calls are open, or goes on after such an end.
    SetClosed(bool),
    /// The step with this id is replayed from now on, so its chunks stand.
    StepSettled(String),
    /// The step with this id has failed in this try.
    StepFailed(String, AttemptId),
    /// The handler is to run again, in this try. No change follows this in one write.
    Rerun {
        try_id: AttemptId,
        is_durable: bool,
    },
}

/// The output of one call that commits together.
#[derive(Debug)]
pub struct OutputWrite {
    pub tally_id: TallyId,
    pub ancestors: Vec<Ancestor>,
    pub skill: String,
    pub agent_id: String,
    pub labels: Labels,
    pub changes: Vec<OutputChange>,
}

/// What a write means for the call's stream, and for its ancestors.
#[derive(Debug, Default)]
pub struct Applied<'a> {
    /// Each with its step's id.
    pub chunks: Vec<(&'a str, &'a str)>,
    pub usage: Amounts,
    /// How many chunks no longer stand, by their step's id.
    pub voided: BTreeMap<String, i64>,
}

pub fn run_tally_id(run_id: &str) -> TallyId {
    format!("{RUN_PREFIX}{run_id}").into_bytes()
}

impl Ancestor {
    pub fn run_id(&self) -> Option<&str> {
        str::from_utf8(self.tally_id.strip_prefix(RUN_PREFIX.as_bytes())?).ok()
    }

    pub fn is_run(&self) -> bool {
        self.tally_id.starts_with(RUN_PREFIX.as_bytes())
    }
}

impl Tally {
    /// Applies its own call's changes. The caller adds the usage to `usage`, as for each ancestor.
    pub fn apply<'a>(&mut self, changes: &'a [OutputChange]) -> Applied<'a> {
        let mut applied = Applied::default();
        for change in changes {
            match change {
                OutputChange::Item(attempt_id, item) => self.take_item(attempt_id, item, &mut applied),
                OutputChange::LateUsage(attempt_id, item) => self.take_late_usage(attempt_id, item, &mut applied),
                OutputChange::SetClosed(is_closed) => self.is_closed = *is_closed,
                OutputChange::StepSettled(id) => self.unsettled_steps.retain(|step| !is_within(&step.id, id)),
                OutputChange::StepFailed(id, try_id) => {
                    for step in self.unsettled_steps.iter_mut().filter(|step| is_within(&step.id, id)) {
                        step.failed_in_try = try_id.clone();
                    }
                }
                OutputChange::Rerun { try_id, is_durable } => applied.voided.extend(self.rerun(try_id, *is_durable)),
            }
        }
        self.own_usage.add(&applied.usage);
        applied
    }

    pub fn check_limits(&self) -> Result<(), Error> {
        let limits = [
            (self.chunks as usize, MAX_CHUNKS, "chunks", "max_chunks"),
            (self.chunk_bytes as usize, MAX_STREAM_BYTES, "bytes of chunks", "max_stream_bytes"),
            (self.own_usage.names(), MAX_USAGE_NAMES, "names in its usage", "max_usage_names"),
            (self.unsettled_steps.len(), MAX_UNSETTLED_STEPS, "unfinished steps with chunks", "max_unfinished_steps"),
        ];
        match limits.into_iter().find(|(count, max, ..)| count > max) {
            Some((_, max, what, name)) => Err(Error::limit(format!("the call has more than {max} {what}"), name, max)),
            None => Ok(()),
        }
    }

    fn take_item<'a>(&mut self, attempt_id: &AttemptId, item: &'a OutputItem, applied: &mut Applied<'a>) {
        if self.attempt_id != *attempt_id {
            let earlier = std::mem::replace(&mut self.attempt_id, attempt_id.clone());
            if !earlier.is_empty() {
                self.remember(earlier, self.last_number);
            }
            self.last_number = 0;
            self.seen_outside_steps = None;
        }
        if item.number <= self.last_number {
            return;
        }
        self.last_number = item.number;
        if item.step_id.is_empty() && !self.is_new_outside_steps(&item.content) {
            return;
        }
        match &item.content {
            Content::Usage(amounts) => applied.usage.add(amounts),
            Content::Chunk(data) => {
                self.chunks += 1;
                self.chunk_bytes += data.len() as i64;
                self.count_chunk_of_step(&item.step_id);
                applied.chunks.push((&item.step_id, data));
            }
        }
    }

    fn take_late_usage<'a>(&mut self, attempt_id: &AttemptId, item: &'a OutputItem, applied: &mut Applied<'a>) {
        if self.attempt_id == *attempt_id {
            // `rerun` clears this count for a handler with no steps, so that its next attempt skips no usage.
            // A late report of the replaced attempt must leave it cleared.
            let was_count_cleared = self.stored_outside_steps.is_none() && self.seen_outside_steps.is_some();
            self.take_item(attempt_id, item, applied);
            if was_count_cleared {
                self.stored_outside_steps = None;
            }
            return;
        }
        let earlier = self.earlier_attempts.iter().find(|earlier| earlier.attempt_id == *attempt_id);
        if let Content::Usage(amounts) = &item.content
            && earlier.is_none_or(|earlier| earlier.last_number < item.number)
        {
            applied.usage.add(amounts);
            self.remember(attempt_id.clone(), item.number);
        }
    }

    fn remember(&mut self, attempt_id: AttemptId, last_number: i64) {
        self.earlier_attempts.retain(|earlier| earlier.attempt_id != attempt_id);
        self.earlier_attempts.insert(0, EarlierAttempt { attempt_id, last_number });
        self.earlier_attempts.truncate(REMEMBERED_ATTEMPTS);
    }

    /// Counts a piece of output, and says whether no earlier attempt has got as far.
    fn is_new_outside_steps(&mut self, content: &Content) -> bool {
        let seen = self.seen_outside_steps.get_or_insert_default();
        let stored = self.stored_outside_steps.get_or_insert_default();
        let (seen, stored) = match content {
            Content::Chunk(_) => (&mut seen.chunks, &mut stored.chunks),
            Content::Usage(_) => (&mut seen.usages, &mut stored.usages),
        };
        *seen += 1;
        let is_new = *seen > *stored;
        *stored = (*stored).max(*seen);
        is_new
    }

    fn count_chunk_of_step(&mut self, step_id: &str) {
        match self.unsettled_steps.iter_mut().rfind(|step| step.id == step_id) {
            Some(step) => step.chunks += 1,
            None if step_id.is_empty() => {}
            None => {
                self.unsettled_steps.push(UnsettledStep { id: step_id.to_owned(), chunks: 1, ..Default::default() })
            }
        }
    }

    /// Forgets the chunks that the next attempt will emit again, and gives their counts.
    fn rerun(&mut self, try_id: &AttemptId, is_durable: bool) -> BTreeMap<String, i64> {
        let runs_again = |step: &mut UnsettledStep| try_id.is_empty() || step.failed_in_try != *try_id;
        let steps = self.unsettled_steps.extract_if(.., runs_again);
        let mut voided: BTreeMap<_, _> = steps.map(|step| (step.id, step.chunks)).collect();
        if !is_durable && let Some(outside) = self.stored_outside_steps.take().filter(|outside| outside.chunks > 0) {
            voided.insert(String::new(), outside.chunks);
        }
        voided
    }
}

impl OutputWrite {
    pub fn bytes(&self) -> usize {
        let bytes = |change: &OutputChange| match change {
            OutputChange::Item(_, OutputItem { content: Content::Chunk(data), .. }) => data.len(),
            _ => 0,
        };
        self.changes.iter().map(bytes).sum::<usize>() * (1 + self.ancestors.len())
    }
}

/// Whether a step is `outer`, or is inside it.
fn is_within(step_id: &str, outer: &str) -> bool {
    step_id.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const CHUNKS: i64 = 8;

    /// An attempt's chunks from `first` to `last`. Each one's data is its number.
    fn frame(attempt: usize, step_id: &str, first: i64, last: i64) -> Vec<OutputChange> {
        let item =
            |number: i64| OutputItem { number, step_id: step_id.into(), content: Content::Chunk(number.to_string()) };
        (first..=last).map(|number| OutputChange::Item(attempt.to_string().as_str().into(), item(number))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each attempt but the last is cut off after some chunks, and each sends its chunks again from some point.
        #[test]
        fn what_stands_after_any_reruns_and_resends_is_one_whole_run(
            cuts in vec((0..=CHUNKS, 1..=CHUNKS), 0..6), is_durable: bool, is_in_step: bool
        ) {
            let step_id = if is_in_step { "model" } else { "" };
            let mut tally = Tally::default();
            let mut standing = Vec::new();
            for (attempt, (last, resent_from)) in cuts.into_iter().chain([(CHUNKS, 1)]).enumerate() {
                let rerun = [OutputChange::Rerun { try_id: AttemptId::default(), is_durable }];
                let voided: i64 = tally.apply(&rerun).voided.values().sum();
                standing.truncate(standing.len() - voided as usize);
                for changes in [frame(attempt, step_id, 1, last), frame(attempt, step_id, resent_from, last)] {
                    standing.extend(tally.apply(&changes).chunks.iter().map(|(_, data)| data.parse::<i64>().unwrap()));
                }
            }
            prop_assert_eq!(standing, Vec::from_iter(1..=CHUNKS));
        }
    }
}
