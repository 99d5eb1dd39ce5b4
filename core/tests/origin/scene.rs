//! The values that the scenarios are written in.

use std::time::Duration;

use redrive::{
    Action, Answer, Call, Effect, Jitter, Origin, Outcome, Policy, Reason, Safety, Tick,
};

/// The default without jitter, so that its waits are 300, 600, 1200 ms and so on.
pub(crate) const STEADY: Policy = Policy::DEFAULT.jitter(Jitter::None);
pub(crate) const FAILED: Outcome = Outcome::transient(Effect::Unknown);

pub(crate) const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub(crate) fn response(status: u16, headers: &[(&str, &str)]) -> Outcome {
    STEADY.classify(Safety::Read, &Answer::new(status, headers))
}

pub(crate) fn is_send(action: Action) -> bool {
    matches!(action, Action::Send { .. })
}

pub(crate) fn reason(action: Action) -> Option<Reason> {
    if let Action::GiveUp(failure) = action { Some(failure.reason()) } else { None }
}

/// A call whose first attempt left at `at`.
#[track_caller]
pub(crate) fn sent(origin: &Origin, policy: &Policy, at: u32) -> Call {
    let mut call = Call::new(policy, Safety::Read, at);
    assert!(is_send(origin.poll(&mut call, Tick(at))));
    call
}

/// A call whose first attempt left at `at`, and met `outcome` at once.
#[track_caller]
pub(crate) fn met(origin: &Origin, policy: &Policy, outcome: Outcome, at: u32) -> Call {
    let mut call = sent(origin, policy, at);
    let _ = origin.report(&mut call, 1, outcome, Tick(at));
    call
}

/// Runs a call from `start`, whose every attempt meets `outcome` at once. Gives its attempts, why
/// it gave up, and how long it took.
pub(crate) fn run(
    origin: &Origin,
    policy: &Policy,
    outcome: Outcome,
    start: u32,
) -> (u32, Reason, u32) {
    let (mut call, mut now) = (Call::new(policy, Safety::Read, 0), Tick(start));
    let mut action = origin.poll(&mut call, now);
    loop {
        action = match action {
            Action::Send { attempt, .. } => origin.report(&mut call, attempt, outcome, now),
            Action::Sleep(wait) => {
                now = now.after(wait);
                origin.poll(&mut call, now)
            }
            Action::GiveUp(failure) => {
                return (failure.attempts(), failure.reason(), now.since(Tick(start)).0);
            }
            Action::Done => panic!("it succeeded"),
        };
    }
}
