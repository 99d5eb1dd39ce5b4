//! The data folder, whole and in part.

use std::fs;
use std::path::Path;

use tempfile::{TempDir, tempdir};

use crate::api::{id, reaches, send};
use crate::process::{Service, mail, play_part};

fn killed_after_a_message() -> TempDir {
    let dir = tempdir().unwrap();
    assert_eq!(send(&Service::start(dir.path(), &[]).unwrap(), "k", &mail(1)).0, 202);
    dir
}

/// Each file whose name starts with `prefix` is removed, or given `content`.
fn spoil(dir: &Path, prefix: &str, content: Option<&str>) {
    for file in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        if file.file_name().to_str().unwrap().starts_with(prefix) {
            match content {
                Some(content) => fs::write(file.path(), content).unwrap(),
                None => fs::remove_file(file.path()).unwrap(),
            }
        }
    }
}

#[test]
fn a_database_that_is_missing_empty_or_damaged_is_named_at_every_start() {
    play_part();
    for name in ["keys.db", "outbox.db"] {
        for (suffix, content, cause) in [
            ("", None, " is missing"),
            ("", Some(""), " is missing"),
            ("-wal", None, " is missing"),
            ("", Some(&*"junk".repeat(3000)), ": file is not a database"),
        ] {
            let dir = killed_after_a_message();
            spoil(dir.path(), &format!("{name}{suffix}"), content);
            for _ in 0..2 {
                let error = Service::start(dir.path(), &[]).err().expect(name);
                assert!(error.contains(&format!("{name}{cause}")), "{error}");
            }
        }
    }
}

#[test]
fn whatever_a_kill_during_the_first_start_leaves_is_accepted() {
    play_part();
    for name in ["keys.db", "outbox.db"] {
        for content in [None, Some("")] {
            let dir = tempdir().unwrap();
            drop(Service::start(dir.path(), &[]).unwrap());
            spoil(dir.path(), name, content);
            assert_eq!(send(&Service::start(dir.path(), &[]).unwrap(), "k", &mail(1)).0, 202);
        }
    }
}

#[test]
fn a_key_that_has_expired_is_not_missed() {
    play_part();
    let dir = killed_after_a_message();
    let outbox = rusqlite::Connection::open(dir.path().join("outbox.db")).unwrap();
    outbox.execute("UPDATE messages SET accepted_at = accepted_at - 86400000", []).unwrap();
    spoil(dir.path(), "keys.db", None);
    Service::start(dir.path(), &[]).unwrap();
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_what_the_service_writes() {
    use std::os::unix::fs::PermissionsExt;

    play_part();
    let dir = tempdir().unwrap();
    let service = Service::start(dir.path(), &[]).unwrap();
    reaches(&service, id(&send(&service, "k", &mail(1)).1), "delivered");
    assert!(dir.path().join("outbox.db-wal").exists());
    let mut folders = vec![dir.path().to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
            folders.extend(path.is_dir().then_some(path));
        }
    }
}
