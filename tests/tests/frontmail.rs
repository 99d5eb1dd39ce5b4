//! The Frontmail client that `redrive-reqwest` ships as an example.

#[path = "../../adapters/reqwest/examples/frontmail/client.rs"]
mod client;
#[path = "../../adapters/reqwest/examples/frontmail/guards.rs"]
mod guards;

use std::time::Duration;

use client::{Failed, Frontmail, Message, Sending};
use guards::Guards;
use redrive::{Effect, Reason};
use redrive_tests::{FaultServer, Step};
use serde_json::{Value, json};

fn accepted() -> Step {
    Step::status(202).body(r#"{"message_id": "m1", "status": "queued"}"#)
}

fn mail(server: &FaultServer, guards: Guards) -> Frontmail {
    redrive_tests::crypto();
    Frontmail::new(&server.url(""), "secret", guards).unwrap()
}

fn to(address: &str) -> Message {
    Message::new("welcome").param("to", address)
}

fn is_rejected<T>(result: Result<T, Failed>) -> bool {
    result.is_err_and(|failed| failed.report().reason() == Some(Reason::Rejected))
}

#[tokio::test]
async fn a_send_is_retried_under_one_key_and_its_status_is_read() {
    let server = FaultServer::start([Step::lose(), accepted()]);
    let mail = mail(&server, Guards::default());
    assert_eq!(mail.send(&to("a@example.com"), Sending::default()).await.unwrap().message_id, "m1");
    assert_eq!(mail.status("../m?1").await.unwrap().status, "queued");
    let seen = server.seen();
    assert!(seen[0].key().is_some() && seen[0].key() == seen[1].key());
    assert_eq!((&*seen[2].path, seen[2].key()), ("/v1/messages/..%2Fm%3F1", None));
}

#[tokio::test]
async fn a_batch_gives_each_of_up_to_100_messages_a_key_and_retries_can_be_off() {
    let server = FaultServer::start([Step::status(503).body(r#"{"error": {"code": "down"}}"#)]);
    let mail = mail(&server, Guards::default());
    let how = Sending { key: Some("digest".parse().unwrap()), retry: false };
    let failed = mail.send_batch(&vec![to("a@example.com"); 100], how).await.unwrap_err();
    assert!(failed.to_string().contains("down") && failed.report().effect() == Effect::Unknown);
    assert!(is_rejected(
        mail.send_batch(&vec![to("a@example.com"); 101], Sending::default()).await
    ));
    let [seen] = &server.seen()[..] else { panic!("not one request") };
    let body: Value = serde_json::from_slice(&seen.body).unwrap();
    assert_eq!(
        (seen.key(), &body["messages"][99]["idempotency_key"]),
        (Some("digest"), &json!("digest#99"))
    );
}

#[tokio::test]
async fn guards_refuse_before_any_request() {
    let server = FaultServer::start([accepted()]);
    let listed = mail(&server, Guards::default().block("to", ["Abuse@example.com"]));
    assert!(is_rejected(listed.send(&to(" abuse@EXAMPLE.com"), Sending::default()).await));
    let headless = mail(&server, Guards::default().refuse_if("headless", || true));
    assert!(is_rejected(headless.send(&to("a@example.com"), Sending::default()).await));
    assert_eq!(server.requests(), 0);
}

#[tokio::test]
async fn only_an_accepted_send_takes_the_window_and_its_retries_are_not_guarded() {
    let server = FaultServer::start([Step::status(400), Step::status(503), accepted()]);
    let mail = mail(&server, Guards::default().one_send_per(Duration::from_secs(3600)));
    let send = async || mail.send(&to("a@example.com"), Sending::default()).await;
    assert!(matches!(send().await, Err(Failed::Api { .. })));
    let (first, at_the_same_time) = tokio::join!(biased; send(), send());
    assert!(first.is_ok() && is_rejected(at_the_same_time) && is_rejected(send().await));
    assert_eq!(server.requests(), 3);
}
