//! Which responses are worth another try.

use redrive::{Effect, Policy, Reason, Safety};
use redrive_sim::Script;

use crate::scene::{POLICIES, SAFETIES};

fn is_retried(first: Script, policy: &Policy, safety: Safety) -> bool {
    first.status(200).run(policy, safety).attempts() == 2
}

fn retried_statuses(policy: &Policy) -> Vec<u16> {
    let retried = |&status: &u16| is_retried(Script::new().status(status), policy, Safety::Read);
    (100..=999).filter(retried).collect()
}

#[test]
fn the_default_retries_408_425_429_and_every_5xx_that_can_pass() {
    let passing = (500..=599).filter(|status| ![501, 505, 511].contains(status));
    let expected: Vec<_> = [408, 425, 429].into_iter().chain(passing).collect();
    assert_eq!(retried_statuses(&Policy::DEFAULT), expected);
}

#[test]
fn frontmail_retries_429_and_everything_from_500() {
    let expected: Vec<_> = [429].into_iter().chain(500..=999).collect();
    assert_eq!(retried_statuses(&Policy::FRONTMAIL), expected);
}

#[test]
fn openemail_retries_five_statuses_and_a_429_only_with_a_hint() {
    assert_eq!(retried_statuses(&Policy::OPENEMAIL), [408, 500, 502, 503, 504]);
    let hinted = Script::new().status(429).header("retry-after", "0");
    assert!(is_retried(hinted, &Policy::OPENEMAIL, Safety::Read));
}

#[test]
fn a_policy_can_list_its_own_statuses() {
    assert_eq!(
        retried_statuses(&Policy::DEFAULT.statuses(&[404..=404, 502..=503])),
        [404, 502, 503]
    );
}

#[test]
fn a_hint_does_not_make_a_status_worth_retrying() {
    for status in [301, 400, 404, 409, 501] {
        let hinted = Script::new().status(status).header("retry-after", "1");
        assert!(!is_retried(hinted, &Policy::DEFAULT, Safety::Read), "{status}");
    }
}

#[test]
fn a_permanent_transport_error_is_never_retried() {
    for policy in POLICIES {
        for safety in SAFETIES {
            let run = Script::new().permanent().status(200).run(&policy, safety);
            assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::NotRetryable)));
        }
    }
}

#[test]
fn a_keyed_409_is_retried_if_it_has_a_hint_or_an_earlier_copy_may_be_running() {
    let attempts =
        |script: Script| script.status(200).run(&Policy::DEFAULT, Safety::Keyed).attempts();
    assert_eq!(attempts(Script::new().status(409).header("retry-after", "1")), 2);
    assert_eq!(attempts(Script::new().lost().status(409).status(409)), 4);
    assert_eq!(attempts(Script::new().status(409)), 1);
    assert_eq!(attempts(Script::new().refused().status(409)), 2);
    assert_eq!(attempts(Script::new().lost().status(400).header("retry-after", "1")), 2);
}

#[test]
fn a_409_is_final_without_a_key_and_in_the_presets() {
    let script = Script::new().lost().status(409).header("retry-after", "1").status(200);
    assert_eq!(
        script.run(&Policy::DEFAULT, Safety::Repeatable).reason(),
        Some(Reason::NotRetryable)
    );
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        assert_eq!(script.run(&policy, Safety::Keyed).reason(), Some(Reason::NotRetryable));
    }
}

#[test]
fn should_retry_overrides_the_status_table() {
    for name in ["Stripe-Should-Retry", "x-should-retry"] {
        let retried = |status, value| {
            let first = Script::new().status(status).header(name, value);
            is_retried(first, &Policy::DEFAULT, Safety::Read)
        };
        assert!(retried(400, "true") && retried(400, " True "));
        assert!(!retried(503, "false") && !retried(503, "FALSE"));
        assert!(retried(503, "maybe") && !retried(400, "maybe"));
        assert!(retried(400, "true, true") && !retried(503, "true, false"));
        assert!(!retried(400, "0") && !retried(400, "truer") && !retried(200, "true"));
    }
}

#[test]
fn where_should_retry_headers_disagree_the_call_stops() {
    for [first, second] in [["true", "false"], ["false", "true"]] {
        let script = Script::new().status(503).header("x-should-retry", first);
        assert!(!is_retried(
            script.header("stripe-should-retry", second),
            &Policy::DEFAULT,
            Safety::Read
        ));
    }
}

#[test]
fn should_retry_false_stops_a_keyed_409() {
    let script =
        Script::new().lost().status(409).header("stripe-should-retry", "false").status(200);
    assert_eq!(script.run(&Policy::DEFAULT, Safety::Keyed).reason(), Some(Reason::NotRetryable));
}

#[test]
fn should_retry_never_overrides_the_safety_rule() {
    let script = Script::new().status(500).header("x-should-retry", "true").status(201);
    let run = script.run(&Policy::DEFAULT, Safety::Once);
    assert_eq!((run.reason(), run.effect()), (Some(Reason::UnsafeToRepeat), Effect::Unknown));
}

#[test]
fn the_presets_ignore_should_retry() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        let says = |status, value| Script::new().status(status).header("x-should-retry", value);
        assert!(is_retried(says(503, "false"), &policy, Safety::Read));
        assert!(!is_retried(says(400, "true"), &policy, Safety::Read));
    }
}
