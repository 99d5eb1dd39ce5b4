//! Keeping a connection up for ever, on tokio.

use std::fmt::{Debug, Display};

use redrive_std::{Outcome, ReconnectOptions, reconnect_async};

use crate::timer::Tokio;

/// Calls `connect` and runs `session` on its connection, again and again, with a backoff between.
///
/// There is no limit on attempts, and none on how long a session lasts. A `connect` that passes the
/// policy's attempt timeout is dropped, and tried again. The backoff starts anew only after a
/// session that lasted a minute. `classify` says what an error of either function means, as in
/// [`retry_if`](crate::retry_if).
///
/// The loop ends with `Ok` when a session returns that, or when it is cancelled. So a session whose
/// server hung up must return an error.
///
/// # Errors
/// The first error that `classify` says is not worth another try.
pub fn reconnect<S, E, C: Into<Outcome>, Connecting, Session>(
    options: impl Into<ReconnectOptions>,
    connect: impl FnMut() -> Connecting,
    session: impl FnMut(S) -> Session,
    classify: impl FnMut(&E) -> C,
) -> impl Future<Output = Result<(), E>>
where
    E: Debug + Display + 'static,
    Connecting: Future<Output = Result<S, E>>,
    Session: Future<Output = Result<(), E>>,
{
    reconnect_async(Tokio, options.into(), connect, session, classify)
}
