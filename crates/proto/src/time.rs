//! Instants. Rules and stores count microseconds since 1970; the wire has `Timestamp`.

use std::time::Duration;

use prost_types::Timestamp;

/// Microseconds since 1970, or a span of them.
pub type Micros = i64;

/// A span of milliseconds, in microseconds.
pub fn millis(ms: i64) -> Micros {
    ms.saturating_mul(1000)
}

/// A span of milliseconds as a duration. A negative one is zero.
pub fn duration(ms: i64) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}

/// An instant for the wire.
pub fn timestamp(at: Micros) -> Timestamp {
    Timestamp { seconds: at.div_euclid(1_000_000), nanos: (at.rem_euclid(1_000_000) * 1000) as i32 }
}

/// An instant from the wire.
pub fn micros(at: Timestamp) -> Micros {
    at.seconds.saturating_mul(1_000_000).saturating_add(i64::from(at.nanos) / 1000)
}

/// An instant as RFC 3339 in UTC, with microseconds.
pub fn rfc3339(at: Micros) -> String {
    format!("{:.6}", jiff::Timestamp::from_microsecond(at).unwrap_or_default())
}
