//! How much of a body is read within its attempt, and for how long.

use crate::http::headers::Headers;
use crate::http::text::{Text, is};

/// The most that is read of a failure's or a redirect's body, to classify it and to free its
/// connection, and for how many milliseconds.
pub(super) const ERROR_BYTES: u64 = 1 << 20;
pub(super) const ERROR_TIME: u32 = 1000;
/// A body up to this size is small.
pub(super) const SMALL_BYTES: u64 = 64 << 10;
/// The longest that a body with no declared length is read ahead, to find out whether it is small.
pub(super) const READ_AHEAD_TIME: u32 = 250;

/// How the body of a successful response is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Reading {
    /// As part of the attempt: under its timeout and the size limit, and retried if it breaks.
    Buffered,
    /// By the caller: the attempt ends at the head.
    Streamed,
    /// Buffered if it has at most 64 KiB, and otherwise streamed. One that declares no length is
    /// read ahead for up to 250 ms to find out, unless it is an event stream or gRPC.
    BufferedIfSmall,
}

/// Whether a response with these headers is an event stream or gRPC. Its reader wants each part as
/// it arrives, so it is never read ahead.
pub(super) fn is_live(headers: &(impl Headers + ?Sized)) -> bool {
    headers.pairs().any(|(name, value)| is(name, "content-type") && is_live_type(value))
}

fn is_live_type(value: &[u8]) -> bool {
    let mut text = Text(value.trim_ascii_start());
    // gRPC's type may go on, as in `application/grpc+proto` and `application/grpc-web`.
    text.word("text/event-stream").or_else(|| text.word("application/grpc")).is_some()
}
