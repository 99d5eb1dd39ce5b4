//! What a call may have done on the server.

use redrive::{Call, Effect, Outcome, Policy, Safety};
use redrive_sim::Script;

use crate::scene::{LOST, NO_HEADERS, POLICIES, REFUSED, in_flight};

fn effect(script: Script, safety: Safety) -> Effect {
    script.run(&Policy::DEFAULT, safety).effect()
}

#[test]
fn a_2xx_or_304_is_a_success_and_was_applied() {
    for policy in POLICIES {
        for status in (200..=299).chain([101, 304]) {
            let run = Script::new().status(status).run(&policy, Safety::Once);
            assert_eq!((run.is_ok(), run.effect()), (true, Effect::Applied), "{status}");
            assert_eq!(Effect::of_status(status, Safety::Once), Effect::Applied);
        }
    }
}

#[test]
fn a_4xx_307_or_308_was_not_applied() {
    for status in (400..=498).filter(|status| ![408, 429].contains(status)).chain([307, 308]) {
        assert_eq!(effect(Script::new().status(status), Safety::Once), Effect::NotApplied);
    }
}

#[test]
fn a_status_that_a_proxy_sends_after_the_work_began_leaves_the_effect_unknown() {
    for status in (500..=599).chain([408, 499, 301, 302, 303]) {
        assert_eq!(effect(Script::new().status(status), Safety::Once), Effect::Unknown, "{status}");
    }
}

#[test]
fn a_status_with_no_defined_meaning_proves_nothing() {
    for status in [0, 100, 199, 300, 305, 306, 309, 399, 600, 999, u16::MAX] {
        let run = Script::new().status(status).run(&Policy::DEFAULT, Safety::Once);
        assert_eq!((run.is_ok(), run.effect()), (false, Effect::Unknown), "{status}");
    }
}

#[test]
fn a_409_is_unknown_only_on_a_keyed_call_whose_first_copy_may_be_running() {
    assert_eq!(effect(Script::new().status(409), Safety::Keyed), Effect::Unknown);
    assert_eq!(effect(Script::new().status(409), Safety::Repeatable), Effect::NotApplied);
}

#[test]
fn attempts_that_were_never_sent_were_not_applied() {
    assert_eq!(effect(Script::new().refused(), Safety::Keyed), Effect::NotApplied);
    assert_eq!(Call::new(&Policy::DEFAULT, Safety::Once, 0).effect(), Effect::NotApplied);
}

#[test]
fn an_attempt_in_flight_is_unknown() {
    assert_eq!(in_flight(&Policy::DEFAULT, Safety::Once).effect(), Effect::Unknown);
}

#[test]
fn a_400_after_a_timeout_is_still_unknown() {
    assert_eq!(effect(Script::new().timeout().status(400), Safety::Keyed), Effect::Unknown);
}

#[test]
fn a_success_whose_body_broke_stays_applied_whatever_follows() {
    let script = Script::new().truncated().lost().status(404);
    assert_eq!(effect(script, Safety::Keyed), Effect::Applied);
}

#[test]
fn an_error_that_nobody_classified_is_unknown() {
    assert_eq!(effect(Script::new().outcome(Outcome::UNCLASSIFIED), Safety::Once), Effect::Unknown);
}

#[test]
fn a_permanent_error_does_not_prove_that_nothing_was_sent() {
    let script = Script::new().outcome(Outcome::permanent(Effect::Unknown));
    assert_eq!(effect(script, Safety::Once), Effect::Unknown);
}

#[test]
fn a_transport_can_raise_an_outcomes_effect_but_not_lower_it() {
    assert_eq!(REFUSED.at_least(Effect::Unknown), LOST);
    assert_eq!(LOST.at_least(Effect::NotApplied), LOST);
}

#[test]
fn a_request_is_refused_for_good_only_if_it_was_not_applied_and_would_be_refused_again() {
    let refused = |status| {
        let answer = redrive::Answer::new(status, NO_HEADERS);
        Policy::DEFAULT.classify(Safety::Once, &answer).is_refused_for_good()
    };
    assert_eq!([400, 401, 429, 501, 200].map(refused), [true, false, false, false, false]);
}

#[test]
fn a_device_too_needs_a_hint_to_trust_a_429_and_trusts_no_keyed_409() {
    let effect = |safety, status, headers: &[(&str, &str)]| {
        Policy::DEVICE.classify(safety, &redrive::Answer::new(status, headers)).effect()
    };
    assert_eq!(effect(Safety::Once, 429, &[("retry-after", "1")]), Effect::NotApplied);
    assert_eq!(effect(Safety::Once, 429, NO_HEADERS), Effect::Unknown);
    assert_eq!(effect(Safety::Keyed, 409, NO_HEADERS), Effect::Unknown);
}
