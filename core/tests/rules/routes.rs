//! Route tables, and the two that the presets carry.

use redrive::{Policy, Route, Safety, Unlisted};

use crate::scene::NO_HEADERS;

const KEYED: &[(&str, &str)] = &[("idempotency-key", "k")];

const BILLING: Policy = Policy::DEFAULT.routes(&[
    Route::new("POST", "/charges", Safety::Keyed),
    Route::new("POST", "/charges/{id}", Safety::Repeatable),
    Route::new("POST", "/charges/search", Safety::Read),
    Route::new("POST", "/charges/{id}/notes/{note}", Safety::Repeatable),
    Route::new("patch", "settings/", Safety::Repeatable),
    Route::new("POST", "/", Safety::Read),
]);

fn safety(policy: &Policy, method: &str, path: &str) -> Safety {
    policy.plan(method, path, NO_HEADERS, None).unwrap().safety
}

#[test]
fn a_route_matches_whole_segments_of_the_whole_path() {
    assert_eq!(safety(&BILLING, "POST", "/charges"), Safety::Keyed);
    assert_eq!(safety(&BILLING, "POST", "/"), Safety::Read);
    for path in ["/charge", "/charges2", "/Charges", "/v2/charges", "/charges/7/refund"] {
        assert_eq!(safety(&BILLING, "POST", path), Safety::Once, "{path}");
    }
}

#[test]
fn a_route_matches_only_its_method_in_any_letter_case() {
    assert_eq!(safety(&BILLING, "DELETE", "/charges"), Safety::Once);
    assert_eq!(safety(&BILLING, "PATCH", "/settings"), Safety::Repeatable);
}

#[test]
fn a_placeholder_matches_exactly_one_segment() {
    assert_eq!(safety(&BILLING, "POST", "/charges/7/notes/9"), Safety::Repeatable);
    for path in ["/charges/7/notes", "/charges//notes/9", "/charges/7/8/notes/9"] {
        assert_eq!(safety(&BILLING, "POST", path), Safety::Once, "{path}");
    }
}

#[test]
fn the_route_with_fewer_placeholders_wins_wherever_it_is_listed() {
    assert_eq!(safety(&BILLING, "POST", "/charges/search"), Safety::Read);
    assert_eq!(safety(&BILLING, "POST", "/charges/7"), Safety::Repeatable);
}

#[test]
fn text_after_a_placeholder_must_match_too() {
    const JOBS: Policy = Policy::DEFAULT.routes(&[
        Route::new("POST", "/jobs/{id}:cancel", Safety::Repeatable),
        Route::new("POST", "/users/{id}.json/find", Safety::Read),
        Route::new("POST", "/files/{id}", Safety::Repeatable),
        Route::new("POST", "/files/{id}:copy", Safety::Once),
        Route::new("POST", "/unclosed/{id", Safety::Read),
    ]);
    assert_eq!(safety(&JOBS, "POST", "/jobs/7:cancel"), Safety::Repeatable);
    assert_eq!(safety(&JOBS, "POST", "/users/7.json/find"), Safety::Read);
    assert_eq!(safety(&JOBS, "POST", "/files/7"), Safety::Repeatable);
    for path in ["/jobs/7:restart", "/jobs/7", "/jobs/:cancel", "/files/7:copy", "/unclosed/7"] {
        assert_eq!(safety(&JOBS, "POST", path), Safety::Once, "{path}");
    }
}

#[test]
fn empty_segments_the_query_and_the_fragment_do_not_count() {
    for path in ["/charges/", "//charges", "charges", "/charges?next=/a/b", "/charges#/a"] {
        assert_eq!(safety(&BILLING, "POST", path), Safety::Keyed, "{path}");
    }
}

#[test]
fn a_route_with_a_query_needs_each_of_its_parameters_and_then_wins() {
    const FILES: Policy = Policy::DEFAULT.routes(&[
        Route::new("POST", "/files/log", Safety::Repeatable),
        Route::new("POST", "/files/{id}?op=add", Safety::Keyed),
        Route::new("POST", "/files/{id}?op=add&dry&as={user}", Safety::Read),
    ]);
    for (path, expected) in [
        ("/files/log?x=1&OP=ADD", Safety::Keyed),
        ("/files/7?as=zoe&dry=1&op=add", Safety::Read),
        ("/files/7?op=add&dry", Safety::Keyed),
        ("/files/log?op=added", Safety::Repeatable),
        ("/files/7?stop=add", Safety::Once),
        ("/files/7", Safety::Once),
    ] {
        assert_eq!(safety(&FILES, "POST", path), expected, "{path}");
    }
}

#[test]
fn routes_are_found_only_under_the_base_path() {
    let policy = BILLING.base_path("/api/v2/");
    assert_eq!(safety(&policy, "POST", "/api/v2/charges"), Safety::Keyed);
    for path in ["/charges", "/api/charges", "/api/v3/charges", "/api/v22/charges", "/api"] {
        assert_eq!(safety(&policy, "POST", path), Safety::Once, "{path}");
    }
}

#[test]
fn where_the_server_ignores_keys_an_unlisted_write_is_once_even_with_one() {
    for policy in [BILLING.unlisted(Unlisted::Once), Policy::OPENEMAIL] {
        for method in ["POST", "PUT", "DELETE"] {
            assert_eq!(policy.plan(method, "/new", KEYED, None).unwrap().safety, Safety::Once);
        }
        assert_eq!(safety(&policy, "GET", "/new"), Safety::Read);
    }
}

#[test]
fn frontmail_keys_its_two_sends_and_infers_the_rest() {
    let frontmail = |method, path| safety(&Policy::FRONTMAIL, method, path);
    assert_eq!(frontmail("POST", "/v1/send"), Safety::Keyed);
    assert_eq!(frontmail("POST", "/v1/send-batch"), Safety::Keyed);
    assert_eq!(frontmail("POST", "/v1/templates"), Safety::Once);
    assert_eq!(frontmail("PUT", "/v1/templates/7"), Safety::Repeatable);
}

#[test]
fn openemail_gives_each_documented_operation_its_safety() {
    #[derive(serde::Deserialize)]
    struct Operation {
        method: String,
        path: String,
        kind: Safety,
    }
    let operations = include_str!("../fixtures/openemail-operations.jsonl").lines();
    assert_eq!(operations.clone().count(), 40);
    for line in operations {
        let Operation { method, path, kind } = serde_json::from_str(line).unwrap();
        let path = path.replace('{', "some-").replace('}', "");
        let bare = Policy::OPENEMAIL.plan(&method, &path, NO_HEADERS, None).unwrap();
        assert_eq!((bare.safety, bare.needs_key), (kind, kind == Safety::Keyed), "{line}");
        let keyed = Policy::OPENEMAIL.plan(&method, &path, KEYED, None).unwrap();
        assert_eq!((keyed.safety, keyed.needs_key), (kind, false), "{line}");
    }
}
