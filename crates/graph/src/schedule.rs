//! The times at which a saved graph runs.
//!
//! The cron line is matched against the wall clock of its zone, and each match runs once. One that the clock skips runs
//! when the clock jumps. One that the clock repeats runs the first time.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{
    Timestamp,
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};
use reach_json::{Faults, clip, did_you_mean};
use reach_proto::{time::Micros, v1};

const MAX_CRON_BYTES: usize = 1024;
const FIELD_NAMES: [&str; 6] = ["second", "minute", "hour", "day", "month", "weekday"];
const SECOND: i64 = 1_000_000;

/// A checked schedule.
#[derive(Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// Gives `None` if it has added a fault.
    pub fn compile(written: &v1::Schedule, faults: &mut Faults) -> Option<Self> {
        let cron = parse_cron(&written.cron).map_err(|fault| faults.add_missing("schedule.cron", fault));
        let zone = find_zone(&written.timezone).map_err(|fault| faults.add("schedule.timezone", fault));
        let schedule = Self { cron: cron.ok()?, zone: zone.ok()? };
        if schedule.next_after(Micros::ZERO).is_none() {
            faults.add("schedule.cron", "matches no day of any year");
            return None;
        }
        Some(schedule)
    }

    /// The first time that is later than `after`.
    pub fn next_after(&self, after: Micros) -> Option<Micros> {
        let after = Timestamp::from_second(after.0.div_euclid(SECOND)).ok()?;
        let wall_clock = self.zone.to_datetime(after);
        let next = match self.zone.to_ambiguous_timestamp(wall_clock).offset() {
            // The clock is repeating itself, and all of these times have had their run.
            AmbiguousOffset::Fold { before, after: now } if self.zone.to_offset(after) == now => {
                let set_back_at = self.zone.following(before.to_timestamp(wall_clock).ok()?).next()?.timestamp();
                self.cron.find_next_occurrence(&before.to_datetime(set_back_at), true)
            }
            _ => self.cron.find_next_occurrence(&wall_clock, false),
        };
        Some(Micros(self.first_instant(next.ok()?)?.as_microsecond()))
    }

    /// The last time that is no later than `until`. `known` is a time of the schedule that is no later either.
    pub fn latest(&self, mut known: Micros, until: Micros) -> Micros {
        // A search by halves, since an outage may have covered millions of times.
        let mut none_after = until;
        while known < none_after {
            let middle = known + Micros((none_after - known).0 / 2);
            match self.next_after(middle).filter(|next| *next <= until) {
                Some(next) => known = next,
                None => none_after = middle,
            }
        }
        known
    }

    /// When the wall clock first shows `time`, or jumps over it.
    fn first_instant(&self, time: DateTime) -> Option<Timestamp> {
        let candidates = self.zone.to_ambiguous_timestamp(time);
        let earlier = candidates.earlier().ok()?;
        match candidates.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            AmbiguousOffset::Fold { .. } | AmbiguousOffset::Unambiguous { .. } => Some(earlier),
        }
    }
}

fn parse_cron(text: &str) -> Result<Cron, String> {
    const FORM: &str = r#"write minute, hour, day, month and weekday, as in "0 2 * * *""#;
    if text.len() > MAX_CRON_BYTES {
        return Err(format!("is longer than {MAX_CRON_BYTES} bytes"));
    }
    let fields = text.split_whitespace().count();
    let is_nickname = fields == 1 && text.trim().starts_with('@');
    if !is_nickname && !(5..=6).contains(&fields) {
        return Err(format!("needs 5 fields, or 6 with seconds first, and has {fields}; {FORM}"));
    }
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true).build();
    parser.parse(text).map_err(|cause| {
        // The parser does not say which field it refuses, so each is tried by itself.
        let is_refused = |(place, field): &(usize, &str)| {
            let mut alone = vec!["*"; fields];
            alone[*place] = field;
            parser.parse(&alone.join(" ")).is_err()
        };
        let refused = text.split_whitespace().enumerate().find(is_refused).filter(|_| !is_nickname);
        let place = refused.map(|(place, _)| format!(", in its {}", FIELD_NAMES[place + FIELD_NAMES.len() - fields]));
        format!("{:?} is not a cron line{} ({cause}); {FORM}", clip(text, 100), place.unwrap_or_default())
    })
}

fn find_zone(name: &str) -> Result<TimeZone, String> {
    if name.is_empty() {
        return Ok(TimeZone::UTC);
    }
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let name = clip(name, 100);
        let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let advice = did_you_mean(&name, known.iter().map(String::as_str));
        format!("{name:?} is not a time zone's IANA name, such as Europe/Oslo{advice}")
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn schedule(cron: &str, timezone: &str) -> Result<Schedule, String> {
        let mut faults = Faults::default();
        let written = v1::Schedule { cron: cron.into(), timezone: timezone.into(), ..Default::default() };
        Schedule::compile(&written, &mut faults).ok_or_else(|| faults.to_string())
    }

    #[test]
    fn a_fault_names_its_field() {
        for (cron, field) in [("0 25 * * *", "its hour"), ("61 0 2 * * *", "its second"), ("0 2 * * X", "its weekday")]
        {
            let fault = schedule(cron, "").unwrap_err();
            assert!(fault.contains(field), "{fault}");
        }
    }

    fn at(text: &str) -> Micros {
        Micros(text.parse::<Timestamp>().unwrap().as_microsecond())
    }

    fn check_times(cron: &str, after: &str, expected: &[&str]) {
        let schedule = schedule(cron, "europe/oslo").unwrap();
        let times = std::iter::successors(Some(at(after)), |time| schedule.next_after(*time));
        let times: Vec<_> = times.skip(1).take(expected.len()).collect();
        assert_eq!(times, Vec::from_iter(expected.iter().map(|text| at(text))), "{cron} after {after}");
    }

    #[test]
    fn a_time_that_the_clock_skips_runs_once_when_it_jumps() {
        let expected = ["2027-03-27T02:30+01", "2027-03-28T03:00+02", "2027-03-29T02:30+02"];
        check_times("30 2 * * *", "2027-03-27T00:00Z", &expected);
        check_times("*/30 * * * *", "2027-03-28T01:30+01", &["2027-03-28T03:00+02", "2027-03-28T03:30+02"]);
    }

    #[test]
    fn a_time_that_the_clock_repeats_runs_the_first_time() {
        check_times("30 2 * * *", "2027-10-30T12:00Z", &["2027-10-31T02:30+02", "2027-11-01T02:30+01"]);
        check_times("30 2 * * *", "2027-10-31T02:10+01", &["2027-11-01T02:30+01"]);
        check_times("* * * * * *", "2027-10-31T02:59:58.5+02", &["2027-10-31T02:59:59+02", "2027-10-31T03:00+01"]);
    }

    #[test]
    fn a_bad_line_or_zone_is_refused_with_the_cause() {
        let cases = [
            ("0 2 * *", "", "needs 5 fields"),
            ("", "", "needs 5 fields"),
            ("0 25 * * *", "", "not a cron line"),
            ("*/0 * * * *", "", "not a cron line"),
            ("0 0 30 2 *", "", "matches no day"),
            ("@daily", "Europe/Olso", "did you mean `Europe/Oslo`"),
        ];
        for (cron, zone, expected) in cases {
            let fault = schedule(cron, zone).unwrap_err();
            assert!(fault.contains(expected), "{fault}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_latest_time_is_the_one_that_stepping_ends_at(
            cron in prop::sample::select(vec!["*/20 * * * *", "30 2 * * *", "7 0,45 1-3 * * *"]),
            start in prop::sample::select(vec!["2027-03-27T20:00Z", "2027-10-30T20:00Z"]),
            outage_ms in 0..100_000_000i64,
        ) {
            let schedule = schedule(cron, "Europe/Oslo").unwrap();
            let first = schedule.next_after(at(start)).unwrap();
            let until = first + Micros::from_millis(outage_ms);
            let stepped = std::iter::successors(Some(first), |time| schedule.next_after(*time));
            prop_assert_eq!(Some(schedule.latest(first, until)), stepped.take_while(|time| *time <= until).last());
        }
    }
}
