//! What the large APIs say in their own statuses, headers and error bodies.

use redrive::{Answer, Effect, Outcome, Policy, Reason, Safety};
use redrive_sim::Script;

use crate::scene::{NO_HEADERS, STEADY, waits_ms};

const SAFE_WRITES: [Safety; 2] = [Safety::Repeatable, Safety::Keyed];

fn error(field: &str, value: &str) -> String {
    format!(r#"{{"error":{{"{field}":"{value}"}}}}"#)
}

fn grpc(status: &str) -> Script {
    Script::new().status(200).header("Grpc-Status", status)
}

/// How a create that meets `first`, and would then succeed, ends.
fn create(first: Script, policy: &Policy) -> (u32, Effect) {
    let run = first.status(201).run(policy, Safety::Once);
    (run.attempts(), run.effect())
}

#[test]
fn a_bare_429_may_follow_a_writes_work() {
    let bare = || Script::new().status(429);
    assert_eq!(create(bare(), &STEADY), (1, Effect::Unknown));
    assert_eq!(create(bare().header("x-should-retry", "true"), &STEADY), (1, Effect::Unknown));
    assert_eq!(bare().run(&STEADY, Safety::Read).effect(), Effect::NotApplied);
    for safety in SAFE_WRITES {
        let run = bare().run(&STEADY, safety);
        assert_eq!((run.attempts(), run.effect()), (7, Effect::Unknown));
    }
    assert_eq!(create(bare(), &Policy::FRONTMAIL), (1, Effect::NotApplied));
}

#[test]
fn a_403_or_429_with_any_hint_is_from_a_limiter() {
    let delay = r#"{"error":{"code":429,"details":[{"a":1},{"retryDelay":"1.4999999s"}]}}"#;
    for status in [403, 429] {
        let refusal = || Script::new().status(status);
        for script in [
            refusal().header("retry-after", "1.5"),
            refusal().header("x-amz-retry-after", "1500"),
            refusal().body(delay),
        ] {
            let run = script.status(201).run(&STEADY, Safety::Once);
            assert!(run.is_ok() && (1500..=1650).contains(&waits_ms(&run)[0]), "{run}");
        }
    }
}

#[test]
fn an_aws_throttle_is_from_a_limiter_however_its_type_is_qualified() {
    let typed = |kind| create(Script::new().status(400).header("x-amzn-ErrorType", kind), &STEADY);
    for kind in ["SlowDown", "ThrottlingException:http://aws.test/", "aws.api#Throttling"] {
        assert_eq!(typed(kind), (2, Effect::Applied), "{kind}");
    }
    for kind in ["ValidationException", "NotThrottling", ""] {
        assert_eq!(typed(kind), (1, Effect::NotApplied), "{kind}");
    }
}

fn aws_body(kind: &str) -> Script {
    Script::new().status(400).body(format!(r#"{{"message":"no","__type":"aws.db#{kind}"}}"#))
}

#[test]
fn an_aws_throttle_may_be_named_only_in_the_body() {
    assert_eq!(create(aws_body("RequestLimitExceeded"), &STEADY), (2, Effect::Applied));
    assert_eq!(create(aws_body("ValidationException"), &STEADY), (1, Effect::NotApplied));
}

#[test]
fn an_aws_transaction_in_progress_may_be_applied() {
    const KIND: &str = "TransactionInProgressException";
    for running in [aws_body(KIND), Script::new().status(400).header("x-amzn-errortype", KIND)] {
        assert_eq!(
            create(running.clone().header("retry-after", "1"), &STEADY),
            (1, Effect::Unknown)
        );
        assert!(running.status(200).run(&STEADY, Safety::Keyed).is_ok());
    }
}

#[test]
fn googles_403_is_retried_only_if_its_reason_is_a_rate_limit() {
    let attempts = |reason| {
        let body = format!(r#"{{"error":{{"code":403,"errors":[{{"reason":"{reason}"}}]}}}}"#);
        create(Script::new().status(403).body(body), &STEADY).0
    };
    let reasons = ["rateLimitExceeded", "userRateLimitExceeded", "dailyLimitExceeded", "forbidden"];
    assert_eq!(reasons.map(attempts), [2, 2, 1, 1]);
}

#[test]
fn an_error_in_an_array_counts_only_if_it_is_the_only_item() {
    let delay = r#"{"error":{"details":[{"retryDelay":"2s"}]}}"#;
    let answered = |body: String| create(Script::new().status(429).body(body), &STEADY);
    assert_eq!(answered(format!("[{delay}\n]")), (2, Effect::Applied));
    for batch in [format!("[{delay},{{}}]"), format!("[{{}},{delay}]"), format!("[{delay},{{")] {
        assert_eq!(answered(batch), (1, Effect::Unknown));
    }
}

#[test]
fn an_account_with_no_credit_is_not_retried() {
    for field in ["code", "type"] {
        let refusal = Script::new().status(429).body(error(field, "insufficient_quota"));
        assert_eq!(create(refusal.clone(), &STEADY), (1, Effect::NotApplied));
        assert_eq!(create(refusal.header("retry-after", "1"), &STEADY), (1, Effect::NotApplied));
    }
}

#[test]
fn a_create_is_retried_on_the_statuses_that_its_policy_declares_and_not_after_a_timeout() {
    const LLM: Policy = STEADY.not_applied(&[429, 503, 529]);
    let new = Script::new;
    assert_eq!(create(new().status(429).status(503).status(529), &LLM), (4, Effect::Applied));
    assert_eq!(create(new().status(500), &LLM), (1, Effect::Unknown));
    assert_eq!(create(new().status(529).timeout(), &LLM), (2, Effect::Unknown));
}

#[test]
fn a_409_to_a_put_with_a_key_may_be_its_first_copy_still_running() {
    let script = Script::new().lost().status(409).status(200);
    assert!(!script.run(&STEADY, Safety::Repeatable).is_ok());
    assert!(script.keyed(true).run(&STEADY, Safety::Repeatable).is_ok());
}

#[test]
fn a_409_whose_code_says_that_the_key_is_in_use_is_retried() {
    for code in ["idempotency_key_in_use", "idempotency_in_progress"] {
        let script = Script::new().status(409).body(error("code", code)).status(200);
        assert!(script.run(&STEADY, Safety::Keyed).is_ok());
        assert!(!script.run(&STEADY, Safety::Repeatable).is_ok());
    }
}

#[test]
fn only_a_400_of_type_idempotency_error_is_a_key_conflict() {
    let reason = |status| {
        let script = Script::new().status(status).body(error("type", "idempotency_error"));
        script.run(&STEADY, Safety::Keyed).reason()
    };
    assert_eq!((reason(400), reason(409)), (Some(Reason::KeyConflict), Some(Reason::NotRetryable)));
}

#[test]
fn of_grpcs_statuses_only_ok_succeeds_and_only_unavailable_is_retried() {
    for status in 0..=17 {
        let run = grpc(&status.to_string()).run(&STEADY, Safety::Keyed);
        let effect = match status {
            0 => Effect::Applied,
            3 | 5 | 6 | 7 | 9 | 12 | 16 => Effect::NotApplied,
            _ => Effect::Unknown,
        };
        let expected = (status == 0, status == 14, effect);
        assert_eq!((run.is_ok(), run.attempts() > 1, run.effect()), expected, "{status}");
    }
    assert_eq!(create(grpc("14"), &STEADY), (1, Effect::Unknown));
    assert_eq!(create(grpc("garbled"), &STEADY), (1, Effect::Unknown));
}

#[test]
fn grpcs_pushback_is_a_hint_or_says_to_stop() {
    let pushed = |status, millis| grpc(status).header("grpc-retry-pushback-ms", millis);
    let run = pushed("14", "2500").status(200).run(&STEADY, Safety::Read);
    assert!((2500..=2750).contains(&waits_ms(&run)[0]), "{run}");
    for stop in ["-1", "soon"] {
        assert_eq!(pushed("14", stop).run(&STEADY, Safety::Read).attempts(), 1);
    }
    assert_eq!(create(pushed("8", "100"), &STEADY), (2, Effect::Applied));
    assert_eq!(create(pushed("13", "100"), &STEADY), (1, Effect::Unknown));
}

#[test]
fn the_presets_read_no_vendors_dialect() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        assert!(grpc("14").run(&policy, Safety::Read).is_ok());
        let hinted = Script::new().status(403).header("retry-after", "1");
        assert_eq!(hinted.run(&policy, Safety::Read).attempts(), 1);
    }
}

#[test]
fn the_head_alone_tells_a_success_from_a_failure() {
    let head = |headers| Policy::DEFAULT.classify(Safety::Once, &Answer::new(200, headers));
    assert_eq!(head(NO_HEADERS), Outcome::SUCCESS);
    assert_eq!(head(&[("x-request-id-of-ours", "1"), ("range-unit", "1")]), Outcome::SUCCESS);
    assert!(!head(&[("grpc-status", "5")]).is_success());
}

#[test]
fn a_grpc_client_s_status_means_what_it_does_in_a_response_s_head() {
    for code in (0..=16).chain([114]) {
        let text = code.to_string();
        let head = [("grpc-status", text.as_str()), ("grpc-retry-pushback-ms", "250")];
        let ours = STEADY.classify_grpc(code, &head[1..]);
        let theirs = STEADY.classify(Safety::Once, &Answer::new(200, &head));
        let told = |it: Outcome| (it.is_success(), it.is_transient(), it.hint());
        assert_eq!(told(ours), told(theirs), "{code}");
        assert_eq!(
            ours.effect(),
            if code == 12 { Effect::Unknown } else { theirs.effect() },
            "{code}"
        );
    }
}

#[test]
fn an_account_that_is_out_of_credit_is_no_sign_of_a_rate_limit() {
    let body = error("code", "insufficient_quota");
    let is_limit = |answer| {
        let origin = redrive::Origin::new();
        let mut call = redrive::Call::new(&STEADY.shared_pause(true), Safety::Read, 0);
        let (_, now) = (origin.poll(&mut call, redrive::Tick(0)), redrive::Tick(0));
        let _ = origin.report(&mut call, 1, STEADY.classify(Safety::Read, &answer), now);
        origin.pacing(now).rate().is_some()
    };
    assert!(is_limit(Answer::new(429, NO_HEADERS)));
    assert!(!is_limit(Answer::new(429, NO_HEADERS).body(body.as_bytes())));
}
