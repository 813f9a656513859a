//! Instants. Rules and stores count microseconds since 1970, and the wire has `Timestamp`.

use std::{
    ops::{Add, Sub},
    time::Duration,
};

use prost_types::Timestamp;

use crate::{Code, Error};

/// Microseconds since 1970, or a span of them. Sums and differences stop at the ends of the range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Micros(pub i64);

impl Micros {
    /// The start of 1970, or no time at all.
    pub const ZERO: Self = Self(0);
    /// Later than any real instant.
    pub const MAX: Self = Self(i64::MAX);

    /// A span of milliseconds.
    pub const fn from_millis(ms: i64) -> Self {
        Self(ms.saturating_mul(1000))
    }

    /// The whole milliseconds in it.
    pub const fn as_millis(self) -> i64 {
        self.0 / 1000
    }

    /// The span as a duration. A negative one is zero.
    pub fn to_duration(self) -> Duration {
        Duration::from_micros(self.0.try_into().unwrap_or(0))
    }
}

impl Add for Micros {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Micros {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// A span of milliseconds as a duration. A negative one is zero.
pub fn duration(ms: i64) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}

/// An instant for the wire.
pub fn timestamp(at: Micros) -> Timestamp {
    Timestamp { seconds: at.0.div_euclid(1_000_000), nanos: (at.0.rem_euclid(1_000_000) * 1000) as i32 }
}

/// An instant from the wire.
pub fn micros(at: Timestamp) -> Micros {
    Micros(at.seconds.saturating_mul(1_000_000)) + Micros(i64::from(at.nanos) / 1000)
}

/// Reads a `since`: a time in RFC 3339, or a span before `now` such as `90s`, `1h` or `7d`. Empty text is all time.
pub fn since(text: &str, now: Micros) -> Result<Micros, Error> {
    if text.is_empty() {
        return Ok(Micros::ZERO);
    }
    if let Ok(time) = text.parse::<jiff::Timestamp>() {
        return Ok(Micros(time.as_microsecond()));
    }
    let days_have_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    match text.parse::<jiff::Span>().and_then(|span| span.to_duration(days_have_24_hours)) {
        Ok(span) => Ok(now - Micros::from_millis(span.abs().as_millis() as i64)),
        Err(_) => Err(Code::InvalidArgument.error(format!(
            "`since` must be a span such as 30m, 1h or 7d, or a time such as 2026-01-31T08:00:00Z, and is {:?}",
            reach_json::clip(text, 100)
        ))),
    }
}

/// An instant as RFC 3339 in UTC, with microseconds.
pub fn rfc3339(at: Micros) -> String {
    format!("{:.6}", jiff::Timestamp::from_microsecond(at.0).unwrap_or_default())
}
