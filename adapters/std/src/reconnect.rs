//! Keeping a connection up for ever.

use std::fmt::{Debug, Display};
use std::future::{pending, ready};
use std::pin::pin;
use std::time::Duration;

use redrive::{Effect, Millis, Outcome, Policy, Reconnect, TimeLimit};

use crate::blocking::Blocking;
use crate::cause::{CallerError, Interruption};
use crate::timer::{Timer, within};
use crate::{Cancel, Retry, Retrying};

/// The settings of a reconnect loop. A [`Policy`] or a [`Retry`] converts into them.
///
/// The policy gives the waits, and the time that connecting may take. Its retries and deadline do
/// not apply. A [`Retry`]'s `on_retry` hooks are told of each wait.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReconnectOptions {
    retry: Retry,
    healthy_after: Option<Duration>,
    cancel: Option<Cancel>,
}

impl ReconnectOptions {
    /// Reconnects by `retry`, which may be just a policy such as [`Policy::RECONNECT`].
    pub fn new(retry: impl Into<Retry>) -> Self {
        Self { retry: retry.into(), healthy_after: None, cancel: None }
    }

    /// How long a session must last for the waits to start anew: a minute unless set.
    pub fn healthy_after(mut self, time: Duration) -> Self {
        self.healthy_after = Some(time);
        self
    }

    /// Lets `cancel` end the loop. It ends a wait at once, and drops a future that is running.
    pub fn cancel(mut self, cancel: Cancel) -> Self {
        self.cancel = Some(cancel);
        self
    }
}

impl From<Policy> for ReconnectOptions {
    fn from(policy: Policy) -> Self {
        Self::new(policy)
    }
}

impl From<Retry> for ReconnectOptions {
    fn from(retry: Retry) -> Self {
        Self::new(retry)
    }
}

/// Calls `connect` and runs `session` on its connection, again and again, with a backoff between.
///
/// There is no limit on attempts, and none on how long a session lasts. The backoff starts anew
/// only after a session that lasted a minute, so a server that accepts and then closes gets few
/// connections. `classify` says what an error of either function means, as in
/// [`retry_if`](crate::retry_if).
///
/// The loop ends with `Ok` when a session returns that, or when it is cancelled. So a session whose
/// server hung up must return an error.
///
/// # Errors
/// The first error that `classify` says is not worth another try.
pub fn reconnect<S, E: Debug + Display + 'static, C: Into<Outcome>>(
    options: impl Into<ReconnectOptions>,
    mut connect: impl FnMut() -> Result<S, E>,
    mut session: impl FnMut(S) -> Result<(), E>,
    classify: impl FnMut(&E) -> C,
) -> Result<(), E> {
    let (connect, session) = (|| ready(connect()), |connection| ready(session(connection)));
    Blocking::run(reconnect_async(Blocking, options.into(), connect, session, classify))
}

/// As [`reconnect`], for async functions on any executor, given its [`Timer`]. A `connect` that
/// passes the policy's attempt timeout is dropped, and tried again.
///
/// # Errors
/// The first error that `classify` says is not worth another try.
pub async fn reconnect_async<T: Timer, S, E, C: Into<Outcome>, Connecting, Session>(
    _timer: T,
    options: impl Into<ReconnectOptions>,
    mut connect: impl FnMut() -> Connecting,
    mut session: impl FnMut(S) -> Session,
    mut classify: impl FnMut(&E) -> C,
) -> Result<(), E>
where
    E: Debug + Display + 'static,
    Connecting: Future<Output = Result<S, E>>,
    Session: Future<Output = Result<(), E>>,
{
    let ReconnectOptions { retry, healthy_after, cancel } = options.into();
    let (config, cancel) = (&*retry.0, cancel.as_ref());
    let mut backoff = Reconnect::new(&config.policy, config.next_seed());
    if let Some(time) = healthy_after {
        backoff = backoff.healthy_after(time);
    }
    let (is_cancelled, mut attempt) = (|| cancel.is_some_and(Cancel::is_cancelled), 0u32);
    while !is_cancelled() {
        attempt = attempt.saturating_add(1);
        let timeout = backoff.connect_timeout();
        let until = timeout.map(|timeout| T::now() + timeout.into());
        let connected = within::<T, _>(pin!(connect()), until, cancel).await;
        let (ended, lasted) = match connected {
            Some(Ok(connection)) => {
                let began = T::now();
                let ended = within::<T, _>(pin!(session(connection)), None, cancel).await;
                (ended, T::now().saturating_duration_since(began).into())
            }
            Some(Err(error)) => (Some(Err(error)), Millis(0)),
            None => (None, Millis(0)),
        };
        let tell = |outcome: Outcome, error: &(dyn std::error::Error + 'static), wait: Millis| {
            let (hint, effect, wait) = (outcome.hint(), outcome.effect(), wait.into());
            let event = Retrying {
                attempt,
                #[cfg(feature = "http")]
                status: None,
                error: Some(error),
                hint,
                wait,
                effect,
            };
            config.tell_of(&event);
            wait
        };
        let wait = match ended {
            _ if is_cancelled() => break,
            Some(Ok(())) => break,
            Some(Err(error)) => {
                let outcome = classify(&error).into();
                let Some(wait) = backoff.ended(outcome, lasted) else { return Err(error) };
                tell(outcome, CallerError(error).as_error(), wait)
            }
            None => {
                let interruption = Interruption::TimedOut(TimeLimit::AttemptTimeout(
                    timeout.unwrap_or(Millis::MAX),
                ));
                let outcome = Outcome::timed_out(Effect::Unknown);
                tell(outcome, &interruption, backoff.ended(outcome, lasted).unwrap_or_default())
            }
        };
        within::<T, _>(pending::<()>(), Some(T::now() + wait), cancel).await;
    }
    Ok(())
}
