//! The limits on what a handler emits, which both the hub and the SDK check.

/// The largest chunk, in bytes of JSON.
pub const MAX_CHUNK_BYTES: usize = 1 << 20;
/// The most chunks of one call.
pub const MAX_CHUNKS: usize = 1_000_000;
/// The most bytes of one call's chunks together.
pub const MAX_STREAM_BYTES: usize = 256 << 20;
