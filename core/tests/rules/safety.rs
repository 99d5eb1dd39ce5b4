//! What a second copy would do, and which calls may therefore repeat.

use redrive::{Effect, Policy, Reason, Route, Safety, Unlisted};
use redrive_sim::Script;

use crate::scene::{NO_HEADERS, POLICIES};

const KEY: (&str, &str) = ("Idempotency-Key", "invoice:42");

fn inferred(method: &str, headers: &[(&str, &str)]) -> Safety {
    Policy::DEFAULT.plan(method, "/things", headers, None).unwrap().safety
}

#[test]
fn methods_that_change_nothing_are_reads_even_with_a_key_or_a_precondition() {
    for method in ["GET", "HEAD", "OPTIONS", "TRACE", "QUERY"] {
        assert_eq!(inferred(method, &[]), Safety::Read, "{method}");
        assert_eq!(inferred(method, &[KEY, ("If-Match", "*")]), Safety::Read, "{method}");
    }
}

#[test]
fn a_put_is_repeatable_without_a_precondition() {
    assert_eq!(inferred("PUT", &[]), Safety::Repeatable);
    assert_eq!(inferred("PUT", &[KEY]), Safety::Repeatable);
    assert_eq!(inferred("PUT", &[("Iffy", "1"), ("X-If-Match", "1")]), Safety::Repeatable);
}

#[test]
fn a_conditional_put_is_once_because_its_copy_would_fail_the_precondition() {
    for name in ["If-Match", "if-none-match", "IF-UNMODIFIED-SINCE", "If"] {
        assert_eq!(inferred("PUT", &[(name, "*"), ("Accept", "*/*")]), Safety::Once, "{name}");
        assert_eq!(inferred("PUT", &[(name, "*"), KEY]), Safety::Keyed, "{name}");
    }
}

#[test]
fn a_put_that_appends_is_once() {
    let put = |path, headers| Policy::DEFAULT.plan("PUT", path, headers, None).unwrap().safety;
    for path in ["/log?comp=appendblock", "/log?user=a&op=APPEND", "/log?append", "/?append=true"] {
        assert_eq!((put(path, NO_HEADERS), put(path, &[KEY])), (Safety::Once, Safety::Keyed));
    }
    for path in ["/append", "/appendix?part=3", "/a?op=reappend", "/a?append=false", "/a#?b=append"]
    {
        assert_eq!(put(path, NO_HEADERS), Safety::Repeatable, "{path}");
    }
    let request = http::Request::put("https://files.test/log?comp=appendblock").body(()).unwrap();
    assert_eq!(Policy::DEFAULT.plan_request(&request).unwrap().safety, Safety::Once);
}

#[test]
fn a_plan_says_whether_the_request_has_a_key_whatever_its_safety() {
    let has_key = |headers| Policy::DEFAULT.plan("PUT", "/", headers, None).unwrap().has_key;
    assert!(has_key(&[KEY][..]) && !has_key(NO_HEADERS));
}

#[test]
fn any_other_write_is_once_unless_it_carries_a_key() {
    for method in ["POST", "PATCH", "DELETE", "CONNECT", "PURGE", ""] {
        assert_eq!(inferred(method, &[]), Safety::Once, "{method}");
        assert_eq!(inferred(method, &[KEY]), Safety::Keyed, "{method}");
        assert_eq!(inferred(method, &[("IDEMPOTENCY-KEY", "k")]), Safety::Keyed, "{method}");
    }
}

#[test]
fn headers_may_be_an_array_of_pairs_of_bytes() {
    let plan = Policy::DEFAULT.plan("POST", "/", &[(b"idempotency-key", b"k")], None);
    assert_eq!(plan.unwrap().safety, Safety::Keyed);
}

#[test]
fn a_header_that_only_resembles_the_key_makes_nothing_safe() {
    for name in ["X-Idempotency-Key", "Idempotency-Keys", "Idempotency-Ke", "Idempotency\rKey"] {
        assert_eq!(inferred("POST", &[(name, "k")]), Safety::Once, "{name:?}");
    }
}

#[test]
fn the_callers_word_comes_before_the_routes_and_the_routes_before_inference() {
    const POLICY: Policy = Policy::DEFAULT.routes(&[Route::new("GET", "/next-id", Safety::Once)]);
    let safety = |path, stated| POLICY.plan("GET", path, NO_HEADERS, stated).unwrap().safety;
    assert_eq!(safety("/next-id", Some(Safety::Repeatable)), Safety::Repeatable);
    assert_eq!(safety("/next-id", None), Safety::Once);
    assert_eq!(safety("/other", None), Safety::Read);
}

#[test]
fn a_key_is_added_only_where_someone_says_that_the_server_honours_it() {
    let needs_key = |policy: Policy, method, headers: &[(&str, &str)], stated| {
        policy.plan(method, "/v1/send", headers, stated).unwrap().needs_key
    };
    let keyed_everywhere = Policy::DEFAULT.unlisted(Unlisted::Keyed);
    assert!(!needs_key(Policy::DEFAULT, "POST", &[], None));
    assert!(needs_key(Policy::DEFAULT, "POST", &[], Some(Safety::Keyed)));
    assert!(needs_key(Policy::FRONTMAIL, "POST", &[], None));
    assert!(!needs_key(Policy::FRONTMAIL, "POST", &[KEY], None));
    assert!(needs_key(keyed_everywhere, "DELETE", &[], None));
    assert!(!needs_key(keyed_everywhere, "GET", &[], None));
    assert!(!needs_key(keyed_everywhere, "PUT", &[], None));
}

#[test]
fn an_http_request_is_planned_from_its_method_path_headers_and_extension() {
    let safety = |request: http::request::Builder| {
        Policy::FRONTMAIL.plan_request(&request.body(()).unwrap()).unwrap().safety
    };
    let post = http::Request::post;
    assert_eq!(safety(post("https://mail.test/v1/send?dry=1")), Safety::Keyed);
    assert_eq!(safety(post("https://mail.test/v1/other")), Safety::Once);
    assert_eq!(safety(post("https://mail.test/v1/other").header(KEY.0, KEY.1)), Safety::Keyed);
    assert_eq!(safety(post("https://mail.test/v1/send").extension(Safety::Once)), Safety::Once);
}

#[test]
fn a_call_that_is_safe_to_repeat_is_sent_again_after_a_lost_answer() {
    for policy in POLICIES {
        for safety in [Safety::Read, Safety::Repeatable, Safety::Keyed] {
            let policy = policy.transport_timeout(crate::scene::secs(30));
            let run = Script::new().lost().timeout().status(200).run(&policy, safety);
            assert_eq!((run.is_ok(), run.attempts()), (true, 3));
        }
    }
}

#[test]
fn a_create_that_may_have_been_applied_is_not_sent_again() {
    let new = Script::new;
    for script in [new().lost(), new().timeout(), new().status(503), new().status(408)] {
        let run = script.status(201).run(&Policy::DEFAULT, Safety::Once);
        assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::UnsafeToRepeat)));
        assert_eq!(run.effect(), Effect::Unknown);
    }
}

#[test]
fn by_default_a_create_is_retried_while_it_was_provably_not_applied() {
    let script = Script::new()
        .refused()
        .status(429)
        .header("retry-after", "1")
        .status(425)
        .lost()
        .status(201);
    let run = script.run(&Policy::DEFAULT, Safety::Once);
    assert_eq!((run.attempts(), run.reason()), (4, Some(Reason::UnsafeToRepeat)));
}

#[test]
fn the_presets_never_retry_a_create() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL] {
        let run = Script::new().refused().status(201).run(&policy, Safety::Once);
        assert_eq!((run.attempts(), run.reason()), (1, Some(Reason::UnsafeToRepeat)));
        assert_eq!(run.effect(), Effect::NotApplied);
    }
}

#[test]
fn a_success_whose_body_broke_is_retried_unless_the_call_is_once() {
    let script = Script::new().truncated().status(200);
    for policy in POLICIES {
        assert!(script.run(&policy, Safety::Keyed).is_ok());
        let once = script.run(&policy, Safety::Once);
        assert_eq!((once.reason(), once.effect()), (Some(Reason::UnsafeToRepeat), Effect::Applied));
    }
}
