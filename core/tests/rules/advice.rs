//! A user's own rule about a response.

use redrive::{Advice, Answer, Effect, Outcome, Policy, Reason, Safety};
use redrive_sim::{Run, Script};

use crate::scene::{LOST, NO_HEADERS, STEADY, secs, waits_ms};

const ALL: [Advice; 4] = [Advice::Retry, Advice::RetryAfter(secs(1)), Advice::Stop, Advice::Accept];

fn status(status: u16) -> Outcome {
    STEADY.classify(Safety::Read, &Answer::new(status, NO_HEADERS))
}

fn run(first: Outcome, safety: Safety) -> Run {
    Script::new().outcome(first).status(200).run(&STEADY, safety)
}

#[test]
fn advice_can_retry_what_the_rules_would_not() {
    for outcome in [status(404), status(401), status(200), Outcome::permanent(Effect::Unknown)] {
        assert_eq!(waits_ms(&run(outcome.advised(Advice::Retry), Safety::Read)), [300]);
    }
}

#[test]
fn advice_can_stop_what_the_rules_would_retry() {
    let run = run(status(503).advised(Advice::Stop), Safety::Read);
    assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::NotRetryable)));
}

#[test]
fn an_accepted_response_ends_the_call_well_and_keeps_its_effect() {
    let accepted = status(404).advised(Advice::Accept);
    assert!(accepted.is_success() && !status(404).is_success());
    let run = run(accepted, Safety::Once);
    assert_eq!((run.is_ok(), run.attempts(), run.effect()), (true, 1, Effect::NotApplied));
}

#[test]
fn an_advised_wait_counts_as_the_servers_hint() {
    let run = |wait| {
        let script = Script::new().outcome(status(404).advised(Advice::RetryAfter(wait)));
        script.status(200).run(&Policy::FRONTMAIL, Safety::Read)
    };
    assert_eq!(run(secs(20)).waits(), [secs(20)]);
    assert_eq!(run(secs(61)).reason(), Some(Reason::HintTooLong));
}

#[test]
fn advice_cannot_make_an_unsafe_call_repeat() {
    for outcome in [LOST, status(500), status(200)] {
        for advice in ALL {
            let run = run(outcome.advised(advice), Safety::Once);
            assert_eq!((run.attempts(), run.effect()), (1, outcome.effect()));
        }
    }
}

#[test]
fn advice_cannot_overrule_a_cancellation_a_rejection_or_a_key_conflict() {
    let body = br#"{"error":{"code":"idempotency_conflict"}}"#;
    let conflict = STEADY.classify(Safety::Keyed, &Answer::new(409, NO_HEADERS).body(body));
    for outcome in [Outcome::cancelled(Effect::Unknown), Outcome::REJECTED, conflict] {
        for advice in ALL {
            assert_eq!(outcome.advised(advice), outcome);
        }
    }
}
