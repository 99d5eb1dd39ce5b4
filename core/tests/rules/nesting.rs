//! A retrying call inside another's attempt.

use redrive::{Advice, Effect, Failure, Outcome, Reason, Safety};
use redrive_sim::{Run, Script};

use crate::scene::{LOST, REFUSED, STEADY, secs};

fn inner(script: Script) -> Failure {
    script.run(&STEADY.retries(2), Safety::Read).failure().unwrap()
}

fn outer(first: Outcome, safety: Safety) -> Run {
    Script::new().outcome(first).status(200).run(&STEADY, safety)
}

#[test]
fn two_loops_do_not_multiply() {
    let exhausted = inner(Script::new().lost());
    for outcome in [LOST.around(&exhausted), exhausted.into()] {
        let run = outer(outcome.advised(Advice::Retry), Safety::Read);
        assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::AttemptsExhausted)));
    }
}

#[test]
fn an_inner_call_that_retried_before_a_final_error_is_not_run_again() {
    let run = outer(LOST.around(&inner(Script::new().lost().status(404))), Safety::Read);
    assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::NotRetryable)));
}

#[test]
fn an_inner_call_that_saw_no_cause_to_retry_leaves_the_decision_to_the_outer() {
    assert!(outer(REFUSED.around(&inner(Script::new().status(404))), Safety::Once).is_ok());
}

#[test]
fn an_inner_call_with_its_retries_off_leaves_them_to_the_outer_which_waits_its_hint() {
    let script = Script::new().status(429).header("retry-after", "20");
    let single = script.run(&STEADY.retries(0), Safety::Read).failure().unwrap();
    let shorter = REFUSED.with_hint(secs(1));
    for outcome in [REFUSED.around(&single), shorter.around(&single), single.into()] {
        assert!(outcome.is_transient());
        assert!(outer(outcome, Safety::Once).waits()[0] >= secs(20));
    }
    assert!(!Outcome::from(inner(script)).is_transient());
}

#[test]
fn the_inner_effect_is_not_lost() {
    let run = outer(REFUSED.around(&inner(Script::new().status(501))), Safety::Once);
    assert_eq!((run.reason(), run.effect()), (Some(Reason::UnsafeToRepeat), Effect::Unknown));
}

#[test]
fn an_inner_call_that_was_applied_proves_only_a_part_of_the_outer_attempt() {
    let applied = inner(Script::new().truncated());
    assert_eq!(REFUSED.around(&applied).effect(), Effect::Unknown);
    assert_eq!(Outcome::from(applied).effect(), Effect::Applied);
}

#[test]
fn the_inner_hint_reaches_the_caller() {
    let told_to_wait = inner(Script::new().status(429).header("retry-after", "3600"));
    for outcome in [REFUSED.around(&told_to_wait), told_to_wait.into()] {
        let failure = outer(outcome, Safety::Read).failure().unwrap();
        assert_eq!((failure.reason(), failure.hint()), (Reason::HintTooLong, Some(secs(3600))));
    }
    let unhinted = inner(Script::new().lost());
    assert_eq!(LOST.with_hint(secs(2)).around(&unhinted).hint(), Some(secs(2)));
}

#[test]
fn the_outer_limit_is_not_blamed_for_a_hint_that_it_would_have_accepted() {
    let script = Script::new().status(429).header("retry-after", "60");
    let impatient = script.run(&STEADY.max_hint(secs(5)), Safety::Read).failure().unwrap();
    let message = outer(impatient.into(), Safety::Read).failure().unwrap().to_string();
    assert!(message.ends_with("a wait of 60 s, which is more than the call has left"), "{message}");
}

#[test]
fn an_outer_attempt_that_succeeded_was_cancelled_or_was_blocked_stays_so() {
    let exhausted = inner(Script::new().lost());
    for outcome in [Outcome::SUCCESS, Outcome::cancelled(Effect::Unknown), Outcome::REJECTED] {
        assert_eq!(outcome.around(&exhausted), outcome);
    }
}

#[test]
fn an_attempt_that_wrote_outside_its_key_is_not_repeated() {
    let run = |outcome: Outcome| {
        let run = Script::new()
            .outcome(outcome.unrepeatable())
            .run(&redrive::Policy::DEFAULT, Safety::Keyed);
        (run.attempts(), run.effect(), run.reason())
    };
    assert_eq!(
        run(Outcome::transient(Effect::NotApplied)),
        (1, Effect::Unknown, Some(Reason::UnsafeToRepeat))
    );
    assert_eq!(
        run(Outcome::permanent(Effect::Unknown)),
        (1, Effect::Unknown, Some(Reason::NotRetryable))
    );
}

#[test]
fn an_inner_write_of_one_attempt_is_run_again_only_if_that_cannot_duplicate_it() {
    let attempts = |safety, effect| {
        let once = Script::new().outcome(Outcome::permanent(effect)).run(&STEADY, safety);
        outer(LOST.around(&once.failure().unwrap()), Safety::Read).attempts()
    };
    assert_eq!(attempts(Safety::Once, Effect::Unknown), 1);
    assert_eq!(attempts(Safety::Once, Effect::NotApplied), 2);
    assert_eq!(attempts(Safety::Repeatable, Effect::Unknown), 2);
}
