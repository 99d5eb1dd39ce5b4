//! What a response says is left of a rate limit, and what a refusal then waits for.

use redrive::{Answer, Effect, Millis, Outcome, Policy, Reason, Safety};
use redrive_sim::Script;

use crate::scene::{NOW, STEADY};

fn outcome(status: u16, headers: &[(&str, &str)]) -> Outcome {
    Policy::DEFAULT.classify(Safety::Once, &Answer::new(status, headers).at(Some(NOW)))
}

fn wait(headers: &[(&str, &str)]) -> Option<u32> {
    outcome(429, headers).hint().map(|hint| Millis::from(hint).0)
}

#[test]
fn each_family_of_headers_names_a_spent_quota() {
    for (remaining, reset) in [
        ("X-RateLimit-Remaining", "x-ratelimit-reset"),
        ("x-rate-limit-remaining", "X-Rate-Limit-Reset"),
        ("RateLimit-Remaining", "ratelimit-reset-after"),
        ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"),
        ("x-ratelimit-remaining-tokens-minute", "x-ratelimit-reset-tokens-minute"),
        ("anthropic-ratelimit-input-tokens-remaining", "anthropic-ratelimit-input-tokens-reset"),
    ] {
        assert_eq!(wait(&[(reset, "20"), (remaining, "0")]), Some(20_000), "{remaining}");
        assert_eq!(wait(&[(reset, "20"), (remaining, "1")]), None, "{remaining}");
    }
}

#[test]
fn the_ietf_header_is_a_list_of_named_quotas() {
    for value in [
        r#""dynamic";r=0;t=20"#,
        r#""day";r=7;t=900, "burst"; t=20; r=0;pk=:YQ==:"#,
        r#""a;r=0;t=50,\"";r=0;t=20"#,
        "limit=100, remaining=0, reset=20",
    ] {
        assert_eq!(wait(&[("RateLimit", value)]), Some(20_000), "{value}");
    }
    assert_eq!(wait(&[("ratelimit", r#""a";r=0, "b";r=1;t=20"#)]), None);
}

#[test]
fn a_resets_size_and_form_tell_what_it_is() {
    for (reset, millis) in [
        ("45", 45_000),
        ("4.57", 4570),
        ("1800000042", 42_000),
        ("1800000004.570", 4570),
        ("1800000020000", 20_000),
        ("1799999999", 0),
        ("1800604800", 604_800_000),
        ("6m0s", 360_000),
        ("120ms", 120),
        ("2027-01-15T08:00:12Z", 12_000),
        ("Fri, 15 Jan 2027 08:00:30 GMT", 30_000),
    ] {
        let headers = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", reset)];
        assert_eq!(wait(&headers), Some(millis), "{reset}");
    }
}

#[test]
fn reset_after_comes_before_reset_since_it_needs_no_clock() {
    let (at, after) = (("x-ratelimit-reset", "1800000050"), ("x-ratelimit-reset-after", "4.5"));
    for [first, second] in [[at, after], [after, at]] {
        assert_eq!(wait(&[("x-ratelimit-remaining", "0"), first, second]), Some(4500));
    }
}

#[test]
fn a_refusal_waits_for_the_latest_reset_among_its_spent_quotas() {
    let with_tokens = |left| {
        wait(&[
            ("x-ratelimit-remaining-requests", "0"),
            ("x-ratelimit-remaining-tokens", left),
            ("x-ratelimit-reset-requests", "2s"),
            ("x-ratelimit-reset-tokens", "50s"),
        ])
    };
    assert_eq!((with_tokens("0"), with_tokens("9")), (Some(50_000), Some(2000)));
}

#[test]
fn listed_counts_and_resets_pair_up() {
    let with = |left| wait(&[("x-ratelimit-remaining", left), ("x-ratelimit-reset", "1, 86400")]);
    assert_eq!((with("0, 1000"), with("1, 0")), (Some(1000), Some(86_400_000)));
}

#[test]
fn a_spent_quota_gives_a_429_its_wait_but_does_not_prove_that_a_write_was_not_applied() {
    let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "3"), ("retry-after", "3")];
    assert_eq!(
        (outcome(429, &spent[..2]).effect(), wait(&spent[..2])),
        (Effect::Unknown, Some(3000))
    );
    assert_eq!(outcome(429, &spent).effect(), Effect::NotApplied);
    let vouched = STEADY.not_applied(&[429]).classify(Safety::Once, &Answer::new(429, &spent[..2]));
    assert_eq!(vouched.effect(), Effect::NotApplied);
}

#[test]
fn a_spent_quota_makes_a_403_a_rate_limit_even_with_no_reset() {
    for left in ["0", "0;w=21600"] {
        let script = Script::new().status(403).header("ratelimit-remaining", left);
        assert!(script.status(201).run(&STEADY, Safety::Once).is_ok(), "{left}");
    }
    let left = Script::new().status(403).header("ratelimit-remaining", "1").status(200);
    assert_eq!(left.run(&STEADY, Safety::Read).reason(), Some(Reason::NotRetryable));
}

#[test]
fn a_spent_quota_changes_neither_a_success_nor_a_server_error() {
    let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "20")];
    let (success, error) = (outcome(201, &spent), outcome(500, &spent));
    assert!(success.is_success() && success.hint().is_none());
    assert_eq!((error.effect(), error.hint()), (Effect::Unknown, None));
}
