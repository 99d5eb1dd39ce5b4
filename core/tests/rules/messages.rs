//! How a failure is put to a person, and its names in logs.

use redrive::{Call, Effect, Millis, Policy, Reason, Safety, Tick};
use redrive_sim::Script;

use crate::scene::{LOST, STEADY, gave_up, ms, started};

fn message(script: Script, policy: Policy, safety: Safety) -> String {
    script.run(&policy, safety).failure().unwrap().to_string()
}

#[test]
fn a_message_gives_the_attempts_the_time_the_cause_and_the_effect() {
    let script = Script::new().refused().refused().status(429).header("retry-after", "120");
    let failure = script.run(&STEADY, Safety::Once).failure().unwrap();
    assert_eq!(
        failure.after(ms(1200)).to_string(),
        "gave up after 3 attempts in 1.2 s: the server asks for a wait of 120 s, over the limit \
         of 60 s; the request was not applied"
    );
}

#[test]
fn a_message_says_when_a_write_may_have_been_applied_or_was() {
    assert_eq!(
        message(Script::new().lost(), STEADY, Safety::Once),
        "gave up after 1 attempt: the request is not safe to repeat; the request may have been applied"
    );
    assert!(
        message(Script::new().truncated(), STEADY, Safety::Once)
            .ends_with("; the request was applied")
    );
}

#[test]
fn a_call_that_made_no_attempt_mentions_no_time() {
    let failure = Script::new().rejected().run(&STEADY, Safety::Once).failure().unwrap();
    assert_eq!(
        failure.after(ms(5)).to_string(),
        "gave up before any attempt: the request was blocked locally; the request was not applied"
    );
}

#[test]
fn a_hint_is_mentioned_whatever_the_reason() {
    let script = Script::new().status(429).header("retry-after", "2");
    let text = message(script, STEADY.retries(0), Safety::Read);
    assert!(text.ends_with(": no retry is left, and the server asks for a wait of 2 s"), "{text}");
}

#[test]
fn each_reason_names_its_cause() {
    let conflict = Script::new().status(409).body(r#"{"error":{"code":"idempotency_conflict"}}"#);
    for (script, policy, says) in [
        (Script::new().cancelled(), STEADY, "was cancelled"),
        (conflict, STEADY, "so use a new one"),
        (Script::new().status(400), STEADY, "would fail the same way"),
        (Script::new().lost(), STEADY.deadline(ms(1)), "the deadline leaves no time"),
        (Script::new().lost(), STEADY.key_lifetime(ms(1)), "may have forgotten the key"),
    ] {
        let text = message(script, policy, Safety::Keyed);
        assert!(text.contains(says), "{text}");
    }
    let mut streamed = started(Call::new(&STEADY, Safety::Read, 0).not_replayable());
    assert!(gave_up(streamed.report(1, LOST, Tick(0))).to_string().contains("body is a stream"));
}

#[test]
fn a_time_is_printed_exactly_and_briefly() {
    let printed = [0, 999, 1000, 1500, 1050, 61_001].map(|millis| Millis(millis).to_string());
    assert_eq!(printed, ["0 ms", "999 ms", "1 s", "1.5 s", "1.050 s", "61.001 s"]);
}

#[test]
fn reasons_and_effects_have_one_name_in_logs_and_json() {
    for name in [
        "cancelled",
        "rejected",
        "key_conflict",
        "not_retryable",
        "unsafe_to_repeat",
        "attempts_exhausted",
        "not_replayable",
        "hint_too_long",
        "deadline",
        "key_expired",
        "overloaded",
    ] {
        assert_eq!(serde_json::from_value::<Reason>(name.into()).unwrap().as_str(), name);
    }
    for name in ["not_applied", "unknown", "applied"] {
        assert_eq!(serde_json::from_value::<Effect>(name.into()).unwrap().as_str(), name);
    }
}

#[test]
fn a_conflict_after_a_lost_answer_does_not_advise_a_new_key() {
    let script =
        Script::new().lost().status(409).body(r#"{"error":{"code":"idempotency_conflict"}}"#);
    let text = message(script, STEADY, Safety::Keyed);
    assert!(text.contains("a request that differs") && !text.contains("new one"), "{text}");
}
