//! A vendor's real SDK, which takes a 409 as final, against the layer with its defaults.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::{Json, Router};
use redrive_server::store::SqliteStore;
use redrive_server::{IdempotencyLayer, Ledger};

const SEND: &str = "
import sys
from openemail import OpenEmail

client = OpenEmail('oe_test_key', base_url=sys.argv[1], timeout=2, disable_update_notice=True)
email = {'from': 'a@example.com', 'to': 'b@example.com', 'subject': 'Hello', 'text': 'Hello'}
print(client.emails.send(email)['id'])
";

#[tokio::test]
#[ignore = "needs python3 with openemail 0.0.3"]
async fn the_openemail_sdk_gets_the_answer_of_a_handler_that_outlasts_its_timeout() {
    let (dir, runs) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let count = runs.clone();
    let send = move || async move {
        let run = count.fetch_add(1, SeqCst) + 1;
        tokio::time::sleep(Duration::from_millis(3500)).await;
        Json(serde_json::json!({"id": format!("email {run}")}))
    };
    let ledger = Ledger::new(SqliteStore::open(dir.path().join("keys.db")).unwrap());
    let app =
        Router::new().fallback(send).layer(IdempotencyLayer::new(ledger, |_| Some("ada".into())));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut python = Command::new("python3");
    python.args(["-c", SEND, &format!("http://{}", listener.local_addr().unwrap())]);
    python.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    tokio::spawn(axum::serve(listener, app).into_future());

    let said = tokio::task::spawn_blocking(move || python.output()).await.unwrap().unwrap();
    let errors = String::from_utf8_lossy(&said.stderr);
    assert_eq!((said.stdout.trim_ascii(), runs.load(SeqCst)), (&b"email 1"[..], 1), "{errors}");
}
