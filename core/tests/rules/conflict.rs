//! The code by which a server says that a key belongs to another request.

use redrive::{Answer, Effect, Policy, Reason, Safety};
use redrive_sim::Script;

use crate::scene::{NOW, POLICIES, SAFETIES, secs};

const ERROR: &str = r#""error":{"code":"idempotency_conflict"}"#;

fn coded(code: &str) -> String {
    format!(r#"{{"error":{{"code":"{code}"}}}}"#)
}

fn conflicts(policy: &Policy, body: impl Into<Vec<u8>>) -> bool {
    let run = Script::new().status(409).body(body).run(policy, Safety::Keyed);
    run.reason() == Some(Reason::KeyConflict)
}

fn is_found(body: impl Into<Vec<u8>>) -> bool {
    conflicts(&Policy::DEFAULT, body)
}

#[test]
fn each_preset_knows_its_own_code_and_the_default_knows_both() {
    let known = |code| POLICIES.map(|policy| conflicts(&policy, coded(code)));
    assert_eq!(known("idempotency_conflict"), [true, true, false]);
    assert_eq!(known("idempotency_key_reuse"), [true, false, true]);
    assert_eq!(known("idempotency_conflicts"), [false; 3]);
}

#[test]
fn a_policy_can_list_its_own_codes() {
    let policy = Policy::DEFAULT.conflict_codes(&["key_taken"]);
    assert!(conflicts(&policy, coded("key_taken")));
    assert!(!conflicts(&policy, coded("idempotency_conflict")));
}

#[test]
fn a_conflict_is_never_retried_whatever_the_status_headers_or_safety() {
    for status in [409, 422, 429, 503] {
        for safety in SAFETIES {
            let script = Script::new().status(status).body(coded("idempotency_conflict"));
            let script = script.header("retry-after", "1").header("x-should-retry", "true");
            let run = script.status(200).run(&Policy::DEFAULT, safety);
            assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::KeyConflict)));
        }
    }
}

#[test]
fn a_conflict_says_only_that_this_copy_was_turned_away() {
    let effect = |script: Script| {
        script.body(coded("idempotency_conflict")).run(&Policy::DEFAULT, Safety::Keyed).effect()
    };
    assert_eq!(effect(Script::new().status(409)), Effect::NotApplied);
    assert_eq!(effect(Script::new().lost().status(409)), Effect::Unknown);
    assert_eq!(effect(Script::new().status(500)), Effect::Unknown);
}

#[test]
fn the_body_of_a_success_is_not_searched() {
    let script = Script::new().status(200).body(coded("idempotency_conflict"));
    assert!(script.run(&Policy::DEFAULT, Safety::Keyed).is_ok());
}

#[test]
fn the_code_is_found_among_other_values_of_every_kind() {
    let others = r#""a":null,"b":[1.5e3,true,{"code":"x"},[],{}],"c":"\"}\\","é":-1"#;
    assert!(is_found(format!(
        r#"{{{others},"error":{{{others},"code":"idempotency_conflict"}}}}"#
    )));
    assert!(is_found(format!(r#"{{{ERROR},{others}}}"#)));
}

#[test]
fn a_bom_and_crlf_make_no_difference() {
    assert!(is_found(
        "\u{feff}\r\n{\r\n\t\"error\" : { \"code\" : \"idempotency_conflict\" }\r\n}\r\n"
    ));
}

#[test]
fn only_the_string_at_error_code_counts() {
    for body in [
        "",
        "idempotency_conflict",
        r#""idempotency_conflict""#,
        r#"{"code":"idempotency_conflict"}"#,
        r#"{"error":"idempotency_conflict"}"#,
        r#"{"error":{"message":"idempotency_conflict","code":"busy"}}"#,
        r#"{"error":{"code":["idempotency_conflict"]}}"#,
        r#"{"error":{"code":{"code":"idempotency_conflict"}}}"#,
        r#"{"error":{"cause":{"code":"idempotency_conflict"}}}"#,
        r#"{"error":[{"code":"idempotency_conflict"}]}"#,
        r#"{"data":{"error":{"code":"idempotency_conflict"}}}"#,
        r#"[{"error":{"code":"idempotency_conflict"}}]"#,
    ] {
        assert!(!is_found(body), "{body}");
    }
}

#[test]
fn a_body_that_was_cut_gives_the_code_once_that_is_whole() {
    let body = r#"{"error":{"code":"idempotency_conflict","message":"déjà vu"}}"#;
    let whole = body.find(',').unwrap();
    for cut in 0..=body.len() {
        assert_eq!(is_found(&body.as_bytes()[..cut]), cut >= whole, "{cut}");
    }
}

#[test]
fn only_the_first_64_kib_are_searched() {
    let start = r#"{"error":{"code":"idempotency_conflict""#;
    let ending_at = |end: usize| " ".repeat(end - start.len()) + start + "}}";
    assert!(is_found(ending_at(65_536)));
    assert!(!is_found(ending_at(65_537)));
}

#[test]
fn values_nested_over_16_deep_end_the_search_without_using_up_the_stack() {
    let after = |depth| format!(r#"{{"a":{}{},{ERROR}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(is_found(after(16)));
    assert!(!is_found(after(17)) && !is_found(after(30_000)));
    assert!(is_found(format!(r#"{{{ERROR},"a":{}"#, "[".repeat(30_000))));
}

#[test]
fn an_http_response_is_classified_by_its_status_headers_and_body() {
    let response = http::Response::builder().status(409).header("retry-after", "1800000005");
    let response = response.body(coded("idempotency_conflict")).unwrap();
    let outcome = Policy::DEFAULT.classify_response(Safety::Keyed, &response, Some(NOW));
    assert_eq!((outcome.effect(), outcome.hint()), (Effect::NotApplied, Some(secs(5))));
}

#[test]
fn an_answers_debug_output_holds_neither_headers_nor_body() {
    let body = coded("secret");
    let answer = Answer::new(409, &[("set-cookie", "secret")]).body(body.as_bytes());
    assert_eq!(format!("{answer:?}"), "Answer { status: 409, .. }");
}
