//! The events of a call's stream, and how chunks that no longer stand are taken out of it.
//!
//! A stream only grows. It has the chunks of its call and of all nested calls, and serves two kinds of reader: with those
//! of nested calls, and without. A reset drops everything after one chunk, and what still stands is then added again.

use std::collections::BTreeMap;

use reach_proto::{Json, v1};

use super::TallyId;

/// Exactly one of `chunk` and `reset` is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamEvent {
    /// From 1, with no gaps.
    pub id: i64,
    pub chunk: Option<StreamChunk>,
    pub reset: Option<StreamReset>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamChunk {
    /// The call that emitted it.
    pub source: TallyId,
    pub step_id: String,
    /// Both are empty for a chunk of the stream's own call.
    pub skill: String,
    pub key: String,
    pub data: String,
    /// For a chunk of the stream's own call: its id for readers without nested calls. It is older than the event's if
    /// the chunk was only added again after a nested call's reset, which those readers do not see.
    pub own_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StreamReset {
    pub after: i64,
    /// Absent if only nested calls have lost chunks.
    pub own_after: Option<i64>,
}

/// An event as a reader gets it.
#[derive(Debug, PartialEq)]
pub enum ShownEvent {
    Chunk(v1::Chunk),
    Reset(v1::Reset),
}

impl StreamEvent {
    pub fn of_chunk(id: i64, chunk: StreamChunk) -> Self {
        Self { id, chunk: Some(chunk), reset: None }
    }

    pub fn shown(self, with_nested_calls: bool) -> Option<ShownEvent> {
        if let Some(reset) = self.reset {
            let after = if with_nested_calls { reset.after } else { reset.own_after? };
            return Some(ShownEvent::Reset(v1::Reset { after }));
        }
        let chunk = self.chunk.filter(|chunk| with_nested_calls || chunk.own_id == Some(self.id))?;
        let data = Some(Json::new(chunk.data));
        Some(ShownEvent::Chunk(v1::Chunk { data, skill: chunk.skill, idempotency_key: chunk.key }))
    }
}

/// Works out a reset from a stream's events, which it is given from the last one back, and no further than it needs.
#[derive(Default)]
pub struct Resetting {
    /// How many chunks are yet to be found, by their call and step.
    wanted: BTreeMap<(TallyId, String), i64>,
    /// An earlier reset has dropped every chunk after this one.
    dropped_after: Option<i64>,
    /// The chunks that stand, from the last one back.
    standing: Vec<(i64, StreamChunk)>,
    /// How many of those come after the first chunk to go, and after the first of the stream's own call.
    cut: Option<usize>,
    own_cut: Option<usize>,
}

impl Resetting {
    pub fn void(&mut self, source: &TallyId, counts: &BTreeMap<String, i64>) {
        self.wanted.extend(counts.iter().map(|(step_id, count)| ((source.clone(), step_id.clone()), *count)));
    }

    pub fn needs_earlier_events(&self) -> bool {
        !self.wanted.is_empty() || self.cut == Some(self.standing.len()) || self.lacks_own_chunk_before_cut()
    }

    pub fn take_earlier(&mut self, event: StreamEvent) {
        if self.dropped_after.is_some_and(|after| event.id > after) {
            return;
        }
        let Some(chunk) = event.chunk else {
            self.dropped_after = event.reset.map(|reset| reset.after);
            return;
        };
        let origin = (chunk.source.clone(), chunk.step_id.clone());
        let Some(count) = self.wanted.get_mut(&origin) else {
            // Before the cut, only the last chunk and the last one of the stream's own call are of any use.
            let is_of_use = !self.wanted.is_empty() || self.cut == Some(self.standing.len()) || chunk.own_id.is_some();
            self.standing.extend(is_of_use.then_some((event.id, chunk)));
            return;
        };
        *count -= 1;
        if *count == 0 {
            self.wanted.remove(&origin);
        }
        self.cut = Some(self.standing.len());
        if chunk.own_id.is_some() {
            self.own_cut = self.cut;
        }
    }

    /// The events to add after the one with `last_id`.
    pub fn events(mut self, last_id: i64) -> Vec<StreamEvent> {
        let Some(cut) = self.cut else { return Vec::new() };
        let after = self.standing.get(cut).map_or(0, |(id, _)| *id);
        let own_after = self.own_cut.map(|own_cut| self.last_own_id_before(own_cut).unwrap_or(0));
        let reset = StreamEvent { id: last_id + 1, chunk: None, reset: Some(StreamReset { after, own_after }) };
        let mut events = vec![reset];
        self.standing.truncate(cut);
        for (id, (_, mut chunk)) in (last_id + 2..).zip(self.standing.into_iter().rev()) {
            if own_after.is_some_and(|own_after| chunk.own_id > Some(own_after)) {
                chunk.own_id = Some(id);
            }
            events.push(StreamEvent::of_chunk(id, chunk));
        }
        events
    }

    fn lacks_own_chunk_before_cut(&self) -> bool {
        self.own_cut.is_some_and(|own_cut| self.last_own_id_before(own_cut).is_none())
    }

    fn last_own_id_before(&self, cut: usize) -> Option<i64> {
        self.standing[cut..].iter().find_map(|(_, chunk)| chunk.own_id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// What a reader holds after all events. Each reset must name the last chunk that the reader keeps.
    fn read(events: &[StreamEvent], with_nested_calls: bool) -> Vec<String> {
        let mut held = Vec::<(i64, String)>::new();
        for event in events {
            match event.clone().shown(with_nested_calls) {
                Some(ShownEvent::Chunk(chunk)) => held.push((event.id, chunk.data.unwrap().text)),
                Some(ShownEvent::Reset(v1::Reset { after })) => {
                    let before = held.len();
                    held.retain(|(id, _)| *id <= after);
                    assert!(held.len() < before, "a reset dropped nothing");
                    assert_eq!(held.last().map_or(0, |(id, _)| *id), after);
                }
                None => {}
            }
        }
        held.into_iter().map(|(_, data)| data).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Source 0 is the stream's own call. A move emits a chunk from one step, or voids the chunks of several.
        #[test]
        fn both_kinds_of_reader_hold_just_the_chunks_that_stand(
            moves in vec((prop::bool::weighted(0.75), vec((0..3u8, 0..3u8), 1..3)), 0..120)
        ) {
            let mut events = Vec::new();
            let mut standing = Vec::new();
            for (emits, steps) in moves {
                let id = events.len() as i64 + 1;
                if emits {
                    let (source, step) = steps[0];
                    let chunk = StreamChunk {
                        source: vec![source],
                        step_id: step.to_string(),
                        data: id.to_string(),
                        own_id: (source == 0).then_some(id),
                        ..StreamChunk::default()
                    };
                    events.push(StreamEvent::of_chunk(id, chunk));
                    standing.push((steps[0], id.to_string()));
                    continue;
                }
                let mut resetting = Resetting::default();
                for (source, step) in steps {
                    let count = standing.extract_if(.., |(origin, _)| *origin == (source, step)).count() as i64;
                    resetting.void(&vec![source], &(count > 0).then(|| (step.to_string(), count)).into_iter().collect());
                }
                for event in events.iter().rev() {
                    if resetting.needs_earlier_events() {
                        resetting.take_earlier(event.clone());
                    }
                }
                events.extend(resetting.events(id - 1));
            }
            let all: Vec<_> = standing.iter().map(|(_, data)| data.clone()).collect();
            let own: Vec<_> = standing.iter().filter(|((source, _), _)| *source == 0).map(|(_, data)| data.clone()).collect();
            prop_assert_eq!(read(&events, true), all);
            prop_assert_eq!(read(&events, false), own);
        }
    }
}
