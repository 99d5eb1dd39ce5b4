//! Which reason a failure gives where several hold.

use redrive::{Call, Outcome, Policy, Reason, Safety, Tick};
use redrive_sim::Script;

use crate::scene::{LOST, REFUSED, STEADY, gave_up, ms, secs, started};

/// No retry is left, and no time for one.
const SPENT: Policy = STEADY.retries(0).deadline(ms(100));

fn long_hint(status: u16) -> Script {
    Script::new().status(status).header("retry-after", "3600")
}

#[test]
fn each_reason_wins_over_all_that_come_after_it() {
    let conflict = long_hint(500).body(r#"{"error":{"code":"idempotency_conflict"}}"#);
    let ladder = [
        (Script::new().cancelled(), SPENT, Safety::Once, Reason::Cancelled),
        (Script::new().rejected(), SPENT, Safety::Once, Reason::Rejected),
        (conflict.header("x-should-retry", "false"), SPENT, Safety::Once, Reason::KeyConflict),
        (long_hint(501), SPENT, Safety::Once, Reason::NotRetryable),
        (long_hint(503), SPENT, Safety::Once, Reason::UnsafeToRepeat),
        (long_hint(503), SPENT, Safety::Read, Reason::AttemptsExhausted),
        (long_hint(503), SPENT.retries(1), Safety::Read, Reason::HintTooLong),
        (Script::new().status(503), SPENT.retries(1), Safety::Read, Reason::Deadline),
    ];
    for (script, policy, safety, reason) in ladder {
        assert_eq!(script.run(&policy, safety).reason(), Some(reason));
    }
}

#[test]
fn a_failure_carries_the_hint_of_the_last_attempt_whatever_its_reason() {
    let hint = |script: Script| script.run(&STEADY, Safety::Read).failure().unwrap().hint();
    let hinted = || Script::new().status(429).header("retry-after", "2");
    assert_eq!(hint(hinted()), Some(secs(2)));
    assert_eq!(hint(hinted().status(400).header("retry-after", "7")), Some(secs(7)));
    assert_eq!(hint(hinted().status(400)), None);
}

#[test]
fn a_streamed_body_is_never_sent_twice() {
    let mut call = started(Call::new(&STEADY, Safety::Read, 0).not_replayable());
    let failure = gave_up(call.report(1, REFUSED, Tick(0)));
    assert_eq!((failure.reason(), failure.attempts()), (Reason::NotReplayable, 1));
}

#[test]
fn a_streamed_body_is_blamed_only_where_a_buffered_one_would_have_had_a_retry() {
    let reason = |policy: Policy, safety, outcome: Outcome| {
        let mut call = started(Call::new(&policy, safety, 0).not_replayable());
        gave_up(call.report(1, outcome, Tick(0))).reason()
    };
    let permanent = Outcome::permanent(redrive::Effect::Unknown);
    assert_eq!(reason(STEADY, Safety::Read, permanent), Reason::NotRetryable);
    assert_eq!(reason(STEADY, Safety::Once, LOST), Reason::UnsafeToRepeat);
    assert_eq!(reason(STEADY.retries(0), Safety::Read, LOST), Reason::AttemptsExhausted);
    assert_eq!(reason(STEADY, Safety::Read, LOST.with_hint(secs(3600))), Reason::NotReplayable);
}
