use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use redrive_server::Ledger;
use redrive_server::ledger::{Refusal, Rules};
use redrive_server::store::{SqliteStore, Store, conformance};
use rusqlite::Connection;
use tempfile::tempdir;

use crate::any::{self, Did, run};
use crate::fixture;
use crate::process::*;

#[tokio::test]
async fn it_conforms() {
    let dir = tempdir().unwrap();
    let store = SqliteStore::open(dir.path().join("keys.db")).unwrap();
    conformance(&store).await;
    any::keys_in_doubt_are_listed(store).await;
}

#[tokio::test]
async fn it_tells_its_usage() {
    let dir = tempdir().unwrap();
    any::usage_is_told(SqliteStore::open(dir.path().join("keys.db")).unwrap()).await;
}

#[tokio::test]
async fn it_opens_every_released_format() {
    for (name, counted) in [("ledger-v1.sqlite", 0), ("ledger-v2.sqlite", 4)] {
        let dir = tempdir().unwrap();
        fixture::copy(name, &dir.path().join("keys.db"));
        fixture::check(SqliteStore::open(dir.path().join("keys.db")).unwrap(), 4, counted).await;
    }
}

#[test]
fn a_file_that_it_cannot_use_is_a_clear_error_and_is_left_as_it_was() {
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    fixture::copy("ledger-v1.sqlite", &path("newer"));
    Connection::open(path("newer")).unwrap().pragma_update(None, "user_version", 3).unwrap();
    Connection::open(path("other")).unwrap().execute_batch("CREATE TABLE users (id)").unwrap();
    std::fs::write(path("text"), "some notes").unwrap();
    for (name, cause) in [
        ("newer", "format 3, newer"),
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

#[cfg(unix)]
#[tokio::test]
async fn a_loss_of_its_files_stops_keyed_work_until_it_is_accepted() {
    type Harm = fn(&Path, &Path);
    let harms: [(&str, Harm); 4] = [
        ("deleted", |keys, _| {
            let files = keys.parent().unwrap().read_dir().unwrap();
            files.for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
        }),
        ("keys.db was deleted", |keys, _| fs::remove_file(keys).unwrap()),
        ("keys.db was replaced", |keys, backup| fs::rename(backup, keys).unwrap()),
        ("gone back", |keys, _| {
            Connection::open(keys).unwrap().execute_batch("UPDATE tally SET fills = 0").unwrap();
        }),
    ];
    for (why, harm) in harms {
        let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
        let (keys, backup) = (dir.path().join("keys.db"), elsewhere.path().join("backup"));
        let open = async || SqliteStore::open(&keys).unwrap();
        drop(SqliteStore::open(&backup).unwrap());
        until(|| {
            elsewhere
                .path()
                .read_dir()
                .unwrap()
                .all(|file| !file.unwrap().path().ends_with("backup-wal"))
        });
        any::a_loss_stops_keyed_work_until_it_is_accepted(open, async || harm(&keys, &backup), why)
            .await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_overwritten_in_place_is_noticed_and_not_corrupted() {
    for (source, kept) in [("backup", Did::Replay), ("/dev/null", Did::Run)] {
        let dir = tempdir().unwrap();
        let keys = dir.path().join("keys.db");
        let ledger = Ledger::new(SqliteStore::open(&keys).unwrap());
        let order = |statement: &str| Connection::open(&keys).unwrap().execute_batch(statement);
        run(&ledger, "backed up").await.unwrap();
        order(&format!("VACUUM INTO '{}'", dir.path().join("backup").display())).unwrap();
        run(&ledger, "later").await.unwrap();
        order("PRAGMA wal_checkpoint").unwrap();
        run(&ledger, "in the log").await.unwrap();
        // In another process, since closing the file here would release SQLite's locks.
        assert!(
            Command::new("cp").args([&dir.path().join(source), &keys]).status().unwrap().success()
        );

        assert_eq!(run(&ledger, "later").await, Err(Refusal::Lost));
        ledger.accept_loss().await.unwrap();
        assert_eq!(run(&ledger, "backed up").await, Ok(kept));
        assert_eq!(run(&ledger, "later").await, Ok(Did::Run));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_was_moved_away_can_be_put_back_by_hand_with_all_its_keys() {
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    let open = || Ledger::new(SqliteStore::open(path("keys.db")).unwrap());
    let ledger = open();
    run(&ledger, "k").await.unwrap();
    fs::rename(path("keys.db"), path("away")).unwrap();
    assert_eq!(run(&ledger, "k").await, Err(Refusal::Lost));
    drop(ledger);

    fs::rename(path("away"), path("keys.db")).unwrap();
    fs::rename(path("keys.db-wal.old"), path("keys.db-wal")).unwrap();
    fs::remove_file(path("keys.db-lost")).unwrap();
    assert_eq!(run(&open(), "k").await, Ok(Did::Replay));
}

#[tokio::test]
async fn checkpoints_by_any_process_are_no_loss() {
    let dir = tempdir().unwrap();
    let open = || Ledger::new(SqliteStore::open(dir.path().join("keys & 100%?.db")).unwrap());
    let fill = async |name: &str| {
        let ledger = open();
        for n in 0..60 {
            let answered = any::answer(&ledger, "ada", &format!("{name}{n}"), 300_000).await;
            assert_eq!(answered, Ok(Did::Run));
        }
    };
    tokio::join!(fill("a"), fill("b"));
}

#[tokio::test]
async fn a_jump_of_the_clock_expires_no_key() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("keys.db");
    let jump = async |millis: i64| {
        Connection::open(&path)
            .unwrap()
            .execute("UPDATE tally SET skew = skew - ?", [millis])
            .unwrap();
    };
    any::a_jump_of_the_clock_expires_no_key(async || SqliteStore::open(&path).unwrap(), jump).await;
}

/// Runs the calling test again in a shell that has first done `setup` to the folder `$0`.
#[cfg(target_os = "linux")]
fn confined(shell: &[&str], setup: &str) {
    let dir = tempdir().unwrap();
    let run = Command::new(shell[0])
        .args(&shell[1..])
        .args(["-c", &format!("{setup} && SERVE_STORE=$0 exec \"$@\"")])
        .args([dir.path(), &std::env::current_exe().unwrap()])
        .args(this_test())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    assert!(run.status.success() && said.contains("1 passed"), "{said}");
}

/// Fills the store, lets every key expire, and expects room for as many again.
#[cfg(target_os = "linux")]
async fn fill_twice(dir: &Path, size: usize) {
    let path = dir.join(size.to_string());
    let rules = Rules { max_account_bytes: Some(u64::MAX), ..Rules::DEFAULT };
    let ledger = Ledger::new(SqliteStore::open(&path).unwrap()).rules(rules);
    let mut counts = Vec::new();
    for round in 0..2 {
        let answer = async |n| any::answer(&ledger, "ada", &format!("{round}-{n}"), size).await;
        let mut count = 0;
        while answer(count).await.inspect_err(|why| assert_eq!(*why, Refusal::Full)).is_ok() {
            count += 1;
        }
        assert_eq!((answer(0).await, answer(count - 1).await), (Ok(Did::Replay), Ok(Did::Replay)));
        counts.push(count);
        // A day passes.
        let other = Connection::open(&path).unwrap();
        other.execute_batch("UPDATE tally SET time = time + 1e8, skew = skew - 1e8").unwrap();
    }
    assert!(counts[0] * size > 4 << 20 && counts[1] >= counts[0] * 9 / 10, "{counts:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_at_its_size_limit_takes_new_keys_once_the_old_have_expired() {
    let Some(dir) = part() else { return confined(&["sh"], "ulimit -f 16384") };
    fill_twice(dir.as_ref(), 50_000).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "mounts a small disk in a namespace of its own"]
async fn a_full_disk_takes_new_keys_once_the_old_have_expired() {
    let Some(dir) = part() else {
        let shell = ["unshare", "--map-root-user", "--mount", "sh"];
        return confined(&shell, "mount -t tmpfs -o size=8m small \"$0\"");
    };
    let dir = Path::new(&dir);
    for size in [500, 100_000] {
        fill_twice(dir, size).await;
        // The last connection to close removes the log.
        until(|| !dir.join(format!("{size}-wal")).exists());
        dir.read_dir().unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    }

    // Another program takes every byte that is left.
    let path = dir.join("keys.db");
    let ledger = Ledger::new(SqliteStore::open(&path).unwrap());
    any::answer(&ledger, "ada", "old", 50_000).await.unwrap();
    std::io::copy(&mut std::io::repeat(1), &mut fs::File::create(dir.join("log")).unwrap())
        .unwrap_err();
    assert_eq!(any::answer(&ledger, "ada", "old", 0).await, Ok(Did::Replay));
    assert_eq!(any::answer(&ledger, "ada", "new", 50_000).await, Ok(Did::Run));
}
