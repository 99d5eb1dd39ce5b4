use std::time::Duration;

use redrive_server::store::{SqliteStore, Store, conformance};
use rusqlite::Connection;
use tempfile::tempdir;

use crate::fixture;
use crate::process::*;

#[tokio::test]
async fn it_conforms() {
    let dir = tempdir().unwrap();
    conformance(&SqliteStore::open(dir.path().join("keys.db")).unwrap()).await;
}

#[tokio::test]
async fn it_opens_the_first_format() {
    let dir = tempdir().unwrap();
    fixture::copy("ledger-v1.sqlite", &dir.path().join("keys.db"));
    fixture::check(SqliteStore::open(dir.path().join("keys.db")).unwrap()).await;
}

#[test]
fn a_file_that_it_cannot_use_is_a_clear_error_and_is_left_as_it_was() {
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    fixture::copy("ledger-v1.sqlite", &path("newer"));
    Connection::open(path("newer")).unwrap().pragma_update(None, "user_version", 2).unwrap();
    Connection::open(path("other")).unwrap().execute_batch("CREATE TABLE users (id)").unwrap();
    std::fs::write(path("text"), "some notes").unwrap();
    for (name, cause) in [
        ("newer", "format 2, newer"),
        ("other", "another database"),
        ("text", "not a database"),
        ("missing/keys.db", "os error"),
    ] {
        let before = std::fs::read(path(name)).ok();
        let error = SqliteStore::open(path(name)).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(name), "{error}");
        assert_eq!(std::fs::read(path(name)).ok(), before);
    }
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_new_file() {
    use std::os::unix::fs::PermissionsExt;
    let dir = tempdir().unwrap();
    SqliteStore::open(dir.path().join("keys.db")).unwrap();
    assert_eq!(dir.path().join("keys.db").metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn many_can_create_the_same_file_at_once() {
    let dir = tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| SqliteStore::open(dir.path().join("keys.db")).unwrap());
        }
    });
}

#[tokio::test]
async fn waiting_for_a_lock_does_not_block_the_runtime() {
    let dir = tempdir().unwrap();
    let store = SqliteStore::open(dir.path().join("keys.db")).unwrap();
    let other = Connection::open(dir.path().join("keys.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    // Both are on this runtime's only thread.
    let (held, ()) = tokio::join!(store.held(), async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        other.execute_batch("COMMIT").unwrap();
    });
    assert_eq!(held.unwrap(), 0);
}

#[tokio::test]
async fn fifty_copies_over_two_processes_run_the_handler_once() {
    if let Some(path) = part() {
        return serve(SqliteStore::open(path).unwrap()).await;
    }
    let dir = tempdir().unwrap();
    let path = dir.path().join("keys.db");
    fifty_copies_over_two_processes_run_once(path.to_str().unwrap(), dir.path());
}

#[tokio::test]
async fn after_a_kill_answers_are_replayed_and_interrupted_work_is_not_run_again() {
    if let Some(path) = part() {
        return serve(SqliteStore::open(path).unwrap()).await;
    }
    let dir = tempdir().unwrap();
    let (dir, path) = (dir.path(), dir.path().join("keys.db"));
    let server = Server::start(path.to_str().unwrap(), dir, 1);

    let hangs_up = begin(&server.address, "finished");
    until(|| runs(dir).len() == 1);
    drop(hangs_up);
    open_gate(dir);
    until(|| pay(&server.address, "finished").0 == 200);
    std::fs::remove_file(dir.join("gate")).unwrap();
    let _waits = begin(&server.address, "interrupted");
    until(|| runs(dir).len() == 2);
    drop(server);

    open_gate(dir);
    let server = Server::start(path.to_str().unwrap(), dir, 1);
    assert_eq!(pay(&server.address, "finished"), (200, runs(dir)[0].1.clone()));
    until(|| pay(&server.address, "interrupted").0 != 409);
    let (status, body) = pay(&server.address, "interrupted");
    assert!(status == 500 && body.contains(&runs(dir)[1].1), "{status} {body}");
    assert_eq!(runs(dir).len(), 2);
}
