//! How much of a body a driver reads on its own account, and for how long.

use super::headers::Headers;
use super::text::{Text, is};
use crate::time::Millis;

/// The most that is read of a failed response's body, to classify it and free its connection.
pub const ERROR_BYTES: usize = 1 << 20;
/// The longest that a failed response's body is waited for.
pub const ERROR_TIME: Millis = Millis(1000);
/// A successful response's body is read within its attempt up to this size, so that one which
/// breaks is retried like a lost connection.
pub const SMALL_BYTES: usize = 64 << 10;
/// The longest that a body with no declared length is read ahead.
pub const READ_AHEAD_TIME: Millis = Millis(250);

/// Whether a response with these headers is an event stream or gRPC. Its reader wants each part as
/// it arrives, so it is never read ahead.
pub fn is_live(headers: &(impl Headers + ?Sized)) -> bool {
    headers.pairs().any(|(name, value)| is(name, "content-type") && is_live_type(value))
}

fn is_live_type(value: &[u8]) -> bool {
    let mut text = Text(value.trim_ascii_start());
    // gRPC's type may go on, as in `application/grpc+proto` and `application/grpc-web`.
    text.word("text/event-stream").or_else(|| text.word("application/grpc")).is_some()
}
