//! The values that the scenarios are written in.

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};
use redrive::{
    Action, Call, Effect, Failure, Jitter, Millis, Outcome, Policy, Safety, Tick, UnixTime,
};
use redrive_sim::Run;

/// The default without jitter, so that its waits are 300, 600, 1200 ms and so on.
pub(crate) const STEADY: Policy = Policy::DEFAULT.jitter(Jitter::None);
pub(crate) const POLICIES: [Policy; 3] = [Policy::DEFAULT, Policy::FRONTMAIL, Policy::OPENEMAIL];
pub(crate) const SAFETIES: [Safety; 4] =
    [Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once];

pub(crate) const LOST: Outcome = Outcome::transient(Effect::Unknown);
pub(crate) const REFUSED: Outcome = Outcome::transient(Effect::NotApplied);
pub(crate) const NO_HEADERS: &[(&str, &str)] = &[];

/// Friday, 15 January 2027, 08:00:00 GMT.
pub(crate) const NOW: UnixTime = UnixTime::from_secs(1_800_000_000);
pub(crate) const HOUR: u32 = 3_600_000;

pub(crate) const fn ms(millis: u32) -> Duration {
    Duration::from_millis(millis as u64)
}

pub(crate) const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

pub(crate) fn waits_ms(run: &Run) -> Vec<u32> {
    run.waits().into_iter().map(|wait| Millis::from(wait).0).collect()
}

pub(crate) const fn send(attempt: u32, timeout_ms: u32) -> Action {
    Action::Send { attempt, timeout: Millis(timeout_ms) }
}

pub(crate) const fn sleep(millis: u32) -> Action {
    Action::Sleep(Millis(millis))
}

/// A call whose first attempt left at tick 0.
#[track_caller]
pub(crate) fn in_flight(policy: &Policy, safety: Safety) -> Call {
    started(Call::new(policy, safety, 0))
}

#[track_caller]
pub(crate) fn started(mut call: Call) -> Call {
    assert!(matches!(call.poll(Tick(0)), Action::Send { attempt: 1, .. }));
    call
}

/// A call whose first attempt met `outcome` at tick 0, and that waits for its second.
#[track_caller]
pub(crate) fn waiting(policy: &Policy, safety: Safety, outcome: Outcome) -> Call {
    let mut call = in_flight(policy, safety);
    assert!(matches!(call.report(1, outcome, Tick(0)), Action::Sleep(_)));
    call
}

#[track_caller]
pub(crate) fn gave_up(action: Action) -> Failure {
    match action {
        Action::GiveUp(failure) => failure,
        other => panic!("expected the call to give up, but it said {other:?}"),
    }
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
