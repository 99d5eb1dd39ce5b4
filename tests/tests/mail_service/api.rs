//! The service's interface, and kills at chosen places.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::process::{Service, ask, mail, play_part, until};
use crate::provider::Providers;

pub(crate) fn send(service: &Service, key: &str, body: &str) -> (u16, Value) {
    ask(&service.url, "POST /v1/send", "ada", Some(key), body).unwrap()
}

pub(crate) fn id(answer: &Value) -> &str {
    answer["message_id"].as_str().unwrap_or_else(|| panic!("{answer}"))
}

pub(crate) fn reaches(service: &Service, id: &str, status: &str) -> Value {
    until(|| Some(service.message(id)).filter(|report| report["status"] == status))
}

fn count(file: &Path, rows: &str) -> u32 {
    let database = Connection::open(file).unwrap();
    database.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0)).unwrap()
}

fn lock(file: &Path) -> Connection {
    let database = Connection::open(file).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    database
}

#[test]
fn by_default_a_message_reaches_one_local_mailbox() {
    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &["--listen", "127.0.0.1:0"]).unwrap();
    let (status, first) = send(&service, "k", &mail(1));
    assert_eq!((status, &first), (202, &json!({"message_id": id(&first)})));
    assert_eq!(send(&service, "k", &mail(1)), (202, first.clone()));
    let report = reaches(&service, id(&first), "delivered");
    for name in ["primary", "backup"] {
        let file = dir.path().join(format!("mailbox/{name}/{}.json", id(&first)));
        assert_eq!(file.exists(), report["provider"] == name);
    }
}

#[test]
fn every_error_has_a_code_and_a_message() {
    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &[]).unwrap();
    let taken = format!("GET /v1/messages/{}", id(&send(&service, "taken", &mail(1)).1));
    let unkeyed = format!(r#"{{"messages": [{}]}}"#, mail(2));
    for (line, token, key, body, status, code) in [
        ("POST /v1/send", "", None, &*mail(2), 401, "unauthorized"),
        ("POST /v1/send", "ada", Some("taken"), &mail(2), 409, "idempotency_conflict"),
        ("POST /v1/send", "ada", Some("\"open"), &mail(2), 400, "idempotency_key_invalid"),
        ("POST /v1/send", "ada", Some("k"), "{", 400, "invalid_request"),
        (
            "POST /v1/send",
            "ada",
            Some("k"),
            &mail(2).replace("welcome", ""),
            400,
            "invalid_request",
        ),
        (
            "POST /v1/send",
            "ada",
            None,
            r#"{"template_id": "a", "template_params": 1}"#,
            400,
            "invalid_request",
        ),
        ("POST /v1/send-batch", "ada", None, &unkeyed, 400, "invalid_request"),
        ("POST /v1/send-batch", "ada", None, r#"{"messages": []}"#, 400, "invalid_request"),
        (&taken, "bob", None, "", 404, "not_found"),
        ("GET /v1/messages/%ff", "ada", None, "", 404, "not_found"),
        ("GET /v2", "ada", None, "", 404, "not_found"),
        ("GET /v1/send", "ada", None, "", 405, "method_not_allowed"),
    ] {
        let (got, answer) = ask(&service.url, line, token, key, body).unwrap();
        assert_eq!((got, answer["error"]["code"].as_str()), (status, Some(code)), "{line} {body}");
        assert!(answer["error"]["message"].is_string());
    }
    assert_eq!(count(&dir.path().join("outbox.db"), "messages"), 1);
    assert_eq!(send(&service, "k", &format!("\u{feff}{}\r\n", mail(2))).0, 202);
}

#[test]
fn each_message_of_a_batch_is_accepted_once_for_its_account() {
    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &[]).unwrap();
    let batch = |token, items: &[(&str, &str)]| {
        let item = |(key, to): &(&str, &str)| json!({"idempotency_key": key, "template_id": "a", "template_params": {"to": to}});
        let body = json!({"messages": items.iter().map(item).collect::<Vec<_>>()}).to_string();
        let (status, answer) =
            ask(&service.url, "POST /v1/send-batch", token, None, &body).unwrap();
        assert_eq!(status, 202);
        answer["messages"].as_array().unwrap().clone()
    };
    let alone =
        send(&service, "a", r#"{"template_id": "a", "template_params": { "to": "\" x" }}"#).1;
    let first = batch("ada", &[("a", "\" x"), ("b", "y"), ("b", "y")]);
    assert_eq!((id(&first[0]), id(&first[1])), (id(&alone), id(&first[2])));
    let second = batch("ada", &[("a", "\"x"), ("b", "y"), ("c", "y")]);
    assert_eq!(second[0]["error"]["code"], "idempotency_conflict");
    assert_eq!(second[1], first[1]);
    assert_ne!(batch("bob", &[("b", "y")])[0], first[1]);
    assert_eq!(count(&dir.path().join("outbox.db"), "messages"), 4);
}

#[test]
fn a_mistake_on_the_command_line_is_named() {
    play_part();
    let dir = tempdir().unwrap();
    let error = |options: &[&str]| Service::start(dir.path(), options).err().unwrap();
    assert!(error(&["--port", "1"]).contains("unknown option --port"));
    assert!(error(&["--provider"]).contains("needs a value"));
    assert!(error(&["--provider", "localhost:1"]).contains("must start with http"));
    let _first = Service::start(dir.path(), &[]).unwrap();
    assert!(error(&[]).contains("another mail_service"));
}

#[test]
fn a_kill_between_the_ledger_and_the_outbox_neither_loses_nor_repeats_the_message() {
    play_part();
    for stored in [0, 1] {
        let (dir, providers) = (tempdir().unwrap(), Providers::start(|_, _| 202));
        let (keys, outbox) = (dir.path().join("keys.db"), dir.path().join("outbox.db"));
        let service = Service::start(dir.path(), &providers.options()).unwrap();

        // Locks on its files stop the service at the chosen place.
        let mut held = lock(&outbox);
        let url = service.url.clone();
        let first =
            std::thread::spawn(move || ask(&url, "POST /v1/send", "ada", Some("k"), &mail(1)));
        until(|| (count(&keys, "records") == 2).then_some(()));
        if stored == 1 {
            held = lock(&keys);
            until(|| (count(&outbox, "messages") == 1).then_some(()));
        }
        drop((service, held));
        assert!(first.join().unwrap().is_err());
        assert_eq!(count(&outbox, "messages"), stored);

        let service = Service::start(dir.path(), &providers.options()).unwrap();
        let answer = until(|| match send(&service, "k", &mail(1)) {
            (409 | 503, _) => None,
            (_, answer) => Some(answer),
        });
        reaches(&service, id(&answer), "delivered");
        assert_eq!(providers.deliveries(1).len(), 1);
        assert_eq!(count(&outbox, "messages WHERE content IS NOT NULL"), 1);
    }
}

#[test]
fn a_401_fails_over_unless_an_answer_was_lost_even_before_a_restart() {
    play_part();
    let (dir, later) = (tempdir().unwrap(), Arc::new(AtomicU16::new(401)));
    let status = later.clone();
    let providers = Providers::start(move |number, earlier| match (number, earlier) {
        (1, 0) => 401,
        (1, _) => 202,
        (_, 0) => 502,
        _ => status.load(SeqCst),
    });
    let service = Service::start(dir.path(), &providers.options()).unwrap();
    let (refused, lost) = (send(&service, "a", &mail(1)).1, send(&service, "b", &mail(2)).1);
    assert_eq!(reaches(&service, id(&refused), "delivered")["provider"], providers.keyless);
    let held = reaches(&service, id(&lost), "held");
    assert_eq!((&held["effect"], &held["provider"]), (&json!("unknown"), &json!(providers.keyed)));

    drop(service);
    let service = Service::start(dir.path(), &providers.options()).unwrap();
    let attempts = || service.message(id(&lost))["attempts"].as_u64();
    until(|| (attempts() > held["attempts"].as_u64()).then_some(()));
    reaches(&service, id(&lost), "held");
    later.store(202, SeqCst);
    reaches(&service, id(&lost), "delivered");
    assert_eq!(providers.deliveries(2), [&*providers.keyed]);
}

#[test]
fn a_message_has_one_key() {
    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &[]).unwrap();
    let body = r#"{"template_id": "a", "template_params": {}, "idempotency_key": "B"}"#;
    let (status, answer) = send(&service, "A", body);
    assert_eq!((status, &answer["error"]["code"]), (400, &json!("invalid_request")));
    assert_eq!(send(&service, "\"B\"", body).0, 202);
    assert_eq!(count(&dir.path().join("outbox.db"), "messages"), 1);
}

#[test]
fn a_fault_in_the_parameters_is_named() {
    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &[]).unwrap();
    let deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(200), "]".repeat(200));
    for (params, cause) in [
        ("[]", "must be a JSON object"),
        (r#"{"a": 1e400}"#, "number out of range"),
        (&deep, "recursion limit"),
    ] {
        let body = format!(r#"{{"template_id": "a", "template_params": {params}}}"#);
        let (status, answer) = send(&service, "k", &body);
        assert!(status == 400 && answer.to_string().contains(cause), "{answer}");
    }
}

#[test]
fn a_422_from_every_provider_is_a_failure_and_a_403_is_held() {
    play_part();
    let dir = tempdir().unwrap();
    let providers = Providers::start(|number, _| number as u16);
    let service = Service::start(dir.path(), &providers.options()).unwrap();
    let failed = reaches(&service, id(&send(&service, "a", &mail(422)).1), "failed");
    assert_eq!((&failed["attempts"], &failed["effect"]), (&json!(2), &json!("not_applied")));
    reaches(&service, id(&send(&service, "b", &mail(403)).1), "held");
}
