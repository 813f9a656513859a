//! The headers that say who calls, and in which trace.

use http::HeaderValue;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The caller's name, percent-encoded if it is not ASCII.
pub const NAME: &str = "reach-as";
/// The caller's team, likewise.
pub const TEAM: &str = "reach-team";
/// With this a gateway marks what it passes on.
pub const VIA: &str = "reach-via-gateway";
/// The caller's trace and span.
pub const TRACE: &str = "traceparent";

/// A name as [`NAME`] and [`TEAM`] hold it.
pub fn value(name: &str) -> HeaderValue {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
    utf8_percent_encode(name, ESCAPED).to_string().try_into().expect("percent-encoded text is visible ASCII")
}
