//! Calls that are stopped from this side: cancelled, or blocked locally.

use redrive::{Call, Effect, Failure, Reason, Safety, Tick};
use redrive_sim::Script;

use crate::scene::{LOST, POLICIES, REFUSED, SAFETIES, STEADY, gave_up, in_flight, secs, waiting};

fn facts(failure: Failure) -> (Reason, u32, Effect) {
    (failure.reason(), failure.attempts(), failure.effect())
}

#[test]
fn a_call_cancelled_before_it_starts_sends_nothing() {
    let mut call = Call::new(&STEADY, Safety::Once, 0);
    let cancelled = call.cancel();
    assert_eq!(facts(gave_up(cancelled)), (Reason::Cancelled, 0, Effect::NotApplied));
    assert_eq!(call.poll(Tick(0)), cancelled);
}

#[test]
fn cancelling_in_flight_leaves_the_effect_unknown_whatever_is_reported_later() {
    let mut call = in_flight(&STEADY, Safety::Once);
    let cancelled = call.cancel();
    assert_eq!(facts(gave_up(cancelled)), (Reason::Cancelled, 1, Effect::Unknown));
    assert_eq!(call.report(1, REFUSED, Tick(0)), cancelled);
    assert_eq!(call.effect(), Effect::Unknown);
}

#[test]
fn cancelling_in_a_wait_keeps_the_effect_and_the_hint() {
    for outcome in [REFUSED, LOST] {
        let failure = gave_up(waiting(&STEADY, Safety::Read, outcome.with_hint(secs(9))).cancel());
        assert_eq!(facts(failure), (Reason::Cancelled, 1, outcome.effect()));
        assert_eq!(failure.hint(), Some(secs(9)));
    }
}

#[test]
fn a_cancelled_attempt_is_never_retried() {
    for policy in POLICIES {
        for safety in SAFETIES {
            let run = Script::new().cancelled().status(200).run(&policy, safety);
            assert_eq!(facts(run.failure().unwrap()), (Reason::Cancelled, 1, Effect::Unknown));
        }
    }
}

#[test]
fn a_local_rejection_is_not_an_attempt_and_is_never_retried() {
    for policy in POLICIES {
        for safety in SAFETIES {
            let run = Script::new().rejected().status(200).run(&policy, safety);
            assert_eq!(facts(run.failure().unwrap()), (Reason::Rejected, 0, Effect::NotApplied));
        }
    }
}

#[test]
fn a_rejected_retry_keeps_what_the_earlier_attempts_did() {
    let script = Script::new().status(503).header("retry-after", "1").rejected();
    let failure = script.run(&STEADY, Safety::Keyed).failure().unwrap();
    assert_eq!(facts(failure), (Reason::Rejected, 1, Effect::Unknown));
    assert_eq!(failure.hint(), Some(secs(1)));
}
