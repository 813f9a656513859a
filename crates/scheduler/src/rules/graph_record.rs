//! A saved graph without its nodes, and what the passing of time does to its schedule.
//!
//! A scheduled time is first stored as `starting_time`, under the row's revision, so one decision is made about it. Its
//! run is then made under a key for that time, by as many schedulers as happen to try.

use reach_graph::Schedule;
use reach_json::Faults;
use reach_proto::{
    Error,
    names::Name,
    time::{Micros, timestamp},
    v1::{self, GraphVersion, Overlap, SavedGraph, ScheduleSkip, Skill},
};

const KEPT_SKIPS: usize = 20;
/// No scheduler that is alive takes this long to make a run.
const OUTAGE: Micros = Micros::from_millis(60_000);
/// Whoever changes a graph tells the registry at once. After this long, any scheduler does.
const OFFER_DELAY: Micros = Micros::from_millis(1000);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphRecord {
    /// Grows with each write.
    pub revision: i64,
    pub latest: Option<GraphVersion>,
    /// Absent once it is removed.
    pub skill: Option<Skill>,
    /// The registry has the skill as it is here.
    pub is_offered: bool,
    /// The names that each of its runs calls.
    pub certain_intents: Vec<String>,
    pub schedule: Option<v1::Schedule>,
    pub is_paused: bool,
    /// The first scheduled time about which nothing has been decided.
    pub next_time: Option<Micros>,
    /// The scheduled time whose run is being made.
    pub starting_time: Option<Micros>,
    pub last_run_id: String,
    /// The newest first.
    pub skips: Vec<ScheduleSkip>,
}

impl GraphRecord {
    pub fn version(&self) -> i32 {
        self.latest.as_ref().map_or(0, |latest| latest.version)
    }

    /// Takes a new version. A schedule whose times are the same keeps its place, so a time that is due is not lost.
    pub fn save(&mut self, skill: Skill, schedule: Option<v1::Schedule>, by: &str, now: Micros) {
        let times =
            |schedule: &Option<v1::Schedule>| schedule.clone().map(|schedule| (schedule.cron, schedule.timezone));
        let has_new_times = times(&self.schedule) != times(&schedule);
        let version = self.version() + 1;
        self.latest = Some(GraphVersion { version, saved_by: by.to_owned(), saved_at: Some(timestamp(now)) });
        self.is_offered &= self.skill.as_ref() == Some(&skill);
        self.skill = Some(skill);
        self.schedule = schedule;
        if has_new_times {
            self.count_from(now);
        }
    }

    /// The times that pass during a pause are not made up for.
    pub fn set_paused(&mut self, is_paused: bool, now: Micros) {
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            self.count_from(now);
        }
    }

    pub fn remove(&mut self) {
        *self = Self { revision: self.revision, latest: self.latest.take(), ..Self::default() };
    }

    /// When a scheduler next has something to do for it.
    pub fn due_at(&self, now: Micros) -> Option<Micros> {
        let offering = (!self.is_offered).then_some(now + OFFER_DELAY);
        [self.starting_time, self.next_time, offering].into_iter().flatten().min()
    }

    /// Its `starting_time`, if the hub went away just then and a later time is due by now. Unless that time's run was
    /// made, it is a missed time like the others.
    pub fn starting_time_before_outage(&self, now: Micros) -> Option<Micros> {
        self.starting_time.filter(|time| now - *time > OUTAGE && self.next_time.is_some_and(|next| next <= now))
    }

    pub fn has_reached_a_time(&self, now: Micros) -> bool {
        self.starting_time.is_none() && self.next_time.is_some_and(|time| time <= now)
    }

    /// Decides about every scheduled time up to `now`, once it [has reached one](Self::has_reached_a_time).
    pub fn decide_times(&mut self, is_last_run_going: bool, now: Micros) {
        let (Some(schedule), Some(first)) = (self.compiled_schedule(), self.next_time.take()) else { return };
        let latest = schedule.latest(first, now);
        if first < latest {
            let before_latest = schedule.latest(first, latest - Micros(1));
            self.skip(first, before_latest, "no scheduler was there in time, and a later time was due too".to_owned());
        }
        let allows_overlap = self.schedule.as_ref().is_some_and(|schedule| schedule.overlap() == Overlap::Allow);
        if is_last_run_going && !allows_overlap {
            self.skip_for_overlap(latest);
        } else {
            self.starting_time = Some(latest);
        }
        self.next_time = schedule.next_after(latest);
    }

    /// Takes the id of the run for its `starting_time`, or why there can be none.
    pub fn finish_starting(&mut self, run_id: Result<String, Error>) {
        let Some(time) = self.starting_time.take() else { return };
        match run_id {
            Ok(run_id) => self.last_run_id = run_id,
            Err(error) => {
                self.skip(time, time, format!("its run was refused: {}", reach_json::clip(&error.message, 1000)))
            }
        }
    }

    /// As users see it, with this many of its next times.
    pub fn shown(&self, name: &str, next_times: usize) -> SavedGraph {
        let skill = self.skill.clone().unwrap_or_default();
        let latest = self.latest.clone().unwrap_or_default();
        let schedule = if next_times > 1 { self.compiled_schedule() } else { None };
        let times = std::iter::successors(self.next_time, |time| schedule.as_ref()?.next_after(*time));
        SavedGraph {
            graph_name: name.to_owned(),
            version: latest.version,
            description: skill.description,
            examples: skill.examples,
            input_schema: skill.input_schema,
            schedule: self.schedule.clone(),
            paused: self.is_paused,
            next_times: times.take(next_times).map(timestamp).collect(),
            skips: self.skips.clone(),
            last_run_id: self.last_run_id.clone(),
            runs_as: Name::of_graph(name).to_string(),
            saved_by: latest.saved_by,
            saved_at: latest.saved_at,
            ..SavedGraph::default()
        }
    }

    fn count_from(&mut self, now: Micros) {
        self.next_time = self.compiled_schedule().filter(|_| !self.is_paused).and_then(|times| times.next_after(now));
    }

    fn compiled_schedule(&self) -> Option<Schedule> {
        Schedule::compile(self.schedule.as_ref()?, &mut Faults::default())
    }

    /// Times that one run holds up share one entry.
    fn skip_for_overlap(&mut self, time: Micros) {
        let reason = format!("the run {} had not ended", self.last_run_id);
        match self.skips.first_mut().filter(|newest| newest.reason == reason) {
            Some(newest) => newest.last_time = Some(timestamp(time)),
            None => self.skip(time, time, reason),
        }
    }

    fn skip(&mut self, first: Micros, last: Micros, reason: String) {
        self.skips
            .insert(0, ScheduleSkip { first_time: Some(timestamp(first)), last_time: Some(timestamp(last)), reason });
        self.skips.truncate(KEPT_SKIPS);
    }
}

#[cfg(test)]
mod tests {
    use reach_proto::time::{micros, since};

    use super::*;

    fn at(text: &str) -> Micros {
        since(text, Micros::ZERO).unwrap()
    }

    fn saved(cron: &str, overlap: Overlap, now: &str) -> GraphRecord {
        let schedule = v1::Schedule { cron: cron.into(), timezone: "Europe/Oslo".into(), overlap: overlap.into() };
        let mut record = GraphRecord::default();
        record.save(Skill::default(), Some(schedule), "lead", at(now));
        record
    }

    /// Looks at the record once a minute, and gives the times whose runs it has started.
    fn live_through(record: &mut GraphRecord, from: &str, until: &str, is_last_run_going: bool) -> Vec<Micros> {
        let mut started = Vec::new();
        for now in (at(from).0..=at(until).0).step_by(60_000_000).map(Micros) {
            if record.has_reached_a_time(now) {
                record.decide_times(is_last_run_going, now);
                started.extend(record.starting_time);
                record.finish_starting(Ok("earlier".into()));
            }
        }
        started
    }

    fn skipped(record: &GraphRecord) -> Vec<[Micros; 2]> {
        record.skips.iter().map(|skip| [skip.first_time, skip.last_time].map(|time| micros(time.unwrap()))).collect()
    }

    #[test]
    fn a_nightly_graph_runs_once_a_night_through_both_changes_of_summer_time() {
        let mut record = saved("30 2 * * *", Overlap::Skip, "2027-03-27T12:00Z");
        let started = live_through(&mut record, "2027-03-27T12:00Z", "2027-11-01T12:00Z", false);
        assert_eq!((started.len(), skipped(&record)), (219, Vec::new()));
        assert_eq!(started[..2], [at("2027-03-28T03:00+02"), at("2027-03-29T02:30+02")]);
        assert_eq!(started[217..], [at("2027-10-31T02:30+02"), at("2027-11-01T02:30+01")]);
    }

    #[test]
    fn after_an_outage_only_the_latest_time_runs_and_the_others_are_recorded() {
        let mut record = saved("0 * * * *", Overlap::Skip, "2027-01-01T00:30Z");
        let started = live_through(&mut record, "2027-01-03T05:20Z", "2027-01-03T06:00Z", false);
        assert_eq!(started, [at("2027-01-03T05:00Z"), at("2027-01-03T06:00Z")]);
        assert_eq!(skipped(&record), [[at("2027-01-01T01:00Z"), at("2027-01-03T04:00Z")]]);
    }

    #[test]
    fn a_time_is_skipped_while_the_last_run_goes_on_unless_overlap_is_allowed() {
        for (overlap, runs, skips) in [(Overlap::Unspecified, 0, 1), (Overlap::Allow, 3, 0)] {
            let mut record = saved("0 * * * *", overlap, "2027-01-01T00:30Z");
            live_through(&mut record, "2027-01-01T00:30Z", "2027-01-01T01:30Z", false);
            assert_eq!(live_through(&mut record, "2027-01-01T01:30Z", "2027-01-01T04:30Z", true).len(), runs);
            assert_eq!(skipped(&record), vec![[at("2027-01-01T02:00Z"), at("2027-01-01T04:00Z")]; skips]);
        }
    }

    #[test]
    fn a_pause_is_not_made_up_for_and_outlasts_a_new_version() {
        let mut record = saved("0 * * * *", Overlap::Skip, "2027-01-01T00:30Z");
        record.set_paused(true, at("2027-01-01T00:40Z"));
        let new_times = v1::Schedule { cron: "5 * * * *".into(), ..Default::default() };
        record.save(Skill::default(), Some(new_times), "lead", at("2027-01-01T00:50Z"));
        assert_eq!(live_through(&mut record, "2027-01-01T00:50Z", "2027-01-01T03:30Z", false), []);
        record.set_paused(false, at("2027-01-01T03:30Z"));
        assert_eq!(
            live_through(&mut record, "2027-01-01T03:30Z", "2027-01-01T04:30Z", false),
            [at("2027-01-01T04:05Z")]
        );
    }
}
