//! A call whose loop the caller owns.

use std::time::Duration;

use redrive::{Action, Call, Failure, Millis, Outcome, Policy, Safety, Tick};

use crate::entropy::random_seed;
use crate::timer::Instant;

/// The decisions of one call, for a loop of your own, blocking or async. Make it just before the
/// first attempt, and tell it of each one that fails.
///
/// Unlike [`Policy::waits`], it keeps to the call's safety, the server's hints and the deadline. It
/// shares no budget with other calls.
///
/// ```
/// use redrive_std::{Policy, Safety, Steps};
///
/// let mut steps = Steps::new(&Policy::DEFAULT, Safety::Read);
/// let manifest = loop {
///     match std::fs::read_to_string("Cargo.toml") {
///         Ok(text) => break text,
///         Err(error) => match steps.failed(error.kind() != std::io::ErrorKind::NotFound) {
///             Ok(wait) => std::thread::sleep(wait),
///             Err(_) => return Err(error),
///         },
///     }
/// };
/// # Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Steps {
    call: Call,
    timeout: Millis,
    /// When the attempt that is under way was due.
    due: Tick,
    /// When the wait before it was given out, and how long that was.
    waited: (Instant, Millis),
}

impl Steps {
    /// A call whose first attempt begins now.
    pub fn new(policy: &Policy, safety: Safety) -> Self {
        let mut call = Call::new(policy, safety, random_seed()).without_backstop();
        let timeout = match call.poll(Tick(0)) {
            Action::Send { timeout, .. } => timeout,
            _ => Millis(0),
        };
        Self { call, timeout, due: Tick(0), waited: (Instant::now(), Millis(0)) }
    }

    /// Takes in why the attempt failed, and gives the wait before the next. `outcome` is a `bool`
    /// for whether to try again, or an [`Outcome`], which also gives the effect and any hint.
    ///
    /// # Errors
    /// If no attempt may follow. The failure says why, and what the call may have done.
    pub fn failed(&mut self, outcome: impl Into<Outcome>) -> Result<Duration, Failure> {
        // A wait counts in full even if it was on a clock that a test has paused.
        let (since, wait) = self.waited;
        let now = self.due.after(since.elapsed().saturating_sub(wait.into()).into());
        let mut action = self.call.report(self.call.attempts(), outcome.into().of_an_error(), now);
        let mut wait = Millis(0);
        loop {
            match action {
                Action::Sleep(more) => {
                    wait.0 = wait.0.saturating_add(more.0);
                    action = self.call.poll(now.after(wait));
                }
                Action::Send { timeout, .. } => {
                    (self.timeout, self.due) = (timeout, now.after(wait));
                    self.waited = (Instant::now(), wait);
                    return Ok(wait.into());
                }
                Action::GiveUp(failure) => return Err(failure),
                Action::Done => unreachable!("only failures are reported"),
            }
        }
    }

    /// The number of the attempt that is under way or comes next, from 1.
    pub fn attempt(&self) -> u32 {
        self.call.attempts()
    }

    /// How long that attempt may take. It is for your loop to keep to that. With no timeout and no
    /// deadline, it is 49 days.
    pub fn timeout(&self) -> Duration {
        self.timeout.into()
    }
}
