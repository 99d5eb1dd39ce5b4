//! `kill -9` of the client and of the service, at seeded points in a message's life.
//!
//! A client that saves snapshots sends 300 messages. The providers fail five requests in eight at
//! first, and the backup ignores keys. Every message must be stored exactly once, and end as
//! `delivered` with one copy, or as `unknown` at the backup with at most one.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use std::{fs, thread};

use tempfile::tempdir;

use crate::process::{Process, Service, play_part, until};
use crate::provider::Providers;

/// What a mail has just reached. A kill follows one of these after a seeded delay.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    SnapshotSaved,
    AtProvider,
}

fn start_client(dir: &Path, url: &str, moments: Sender<(u64, Moment)>) -> Process {
    let (process, lines) = Process::start(&["client", dir.to_str().unwrap(), url]);
    let saved = |line: String| line.split_once("saved ")?.1.parse().ok();
    thread::spawn(move || {
        for number in lines.map_while(Result::ok).filter_map(saved) {
            _ = moments.send((number, Moment::SnapshotSaved));
        }
    });
    process
}

/// Below the range that the system hands out, so no other socket takes it during a restart.
fn steady_address() -> String {
    let ports = (0..100).map(|n| 12_000 + (std::process::id() * 16 + n) % 18_000);
    ports.map(|port| format!("127.0.0.1:{port}")).find(|at| TcpListener::bind(at).is_ok()).unwrap()
}

#[test]
#[ignore = "takes about half a minute"]
fn after_200_kills_of_each_no_message_is_lost_or_delivered_twice() {
    play_part();
    const MAILS: u64 = 300;
    let (data, jobs, (moments, seen)) = (tempdir().unwrap(), tempdir().unwrap(), channel());
    let (data, jobs, reached) = (data.path(), jobs.path(), moments.clone());
    let providers = Providers::start(move |number, earlier| {
        _ = reached.send((number, Moment::AtProvider));
        let statuses = [202, 202, 202, 401, 401, 429, 502, 503];
        let status = fastrand::Rng::with_seed(number * 8 + earlier).choice(statuses).unwrap();
        if earlier < 4 { status } else { 202 }
    });
    let address = steady_address();
    let options = [&["--listen", &*address], &providers.options()[..]].concat();
    let mut service = Service::start(data, &options).unwrap();
    let mut client = start_client(jobs, &service.url, moments.clone());

    // Earlier mails are still on their way, so each kill also hits them, wherever they are.
    let mut dice = fastrand::Rng::with_seed(6);
    for number in 0..MAILS {
        fs::write(jobs.join(format!("{number}.job")), "").unwrap();
        writeln!(client.0.stdin.as_ref().unwrap(), "{number}").unwrap();
        let (kill_client, kill_service) = (number % 3 != 0, number % 3 != 1);
        let late = kill_service && dice.u8(..3) == 0;
        let moment = if late { Moment::AtProvider } else { Moment::SnapshotSaved };
        while seen.recv_timeout(Duration::from_secs(60)).unwrap() != (number, moment) {}
        let delay = dice.u64(..16_000) >> dice.u8(..4);
        thread::sleep(Duration::from_micros(delay));

        if kill_client {
            client.0.kill().unwrap();
        }
        if kill_service {
            drop(service);
            service = Service::start(data, &options).unwrap();
        }
        if kill_client {
            drop(client);
            client = start_client(jobs, &service.url, moments.clone());
        }
    }

    let mut endings = BTreeMap::<String, u32>::new();
    for number in 0..MAILS {
        let id = until(|| fs::read_to_string(jobs.join(format!("{number}.result"))).ok());
        assert!(!id.contains(' '), "mail {number}: {id}");
        let ended = |report: &serde_json::Value| {
            report["status"] == "delivered" || report["status"] == "unknown"
        };
        let report = until(|| Some(service.message(&id)).filter(ended));
        let (by, provider) = (providers.deliveries(number), report["provider"].as_str().unwrap());
        if report["status"] == "delivered" {
            assert_eq!(by, [provider], "mail {number}");
        } else {
            assert_eq!(provider, providers.keyless, "mail {number}: a key settles any doubt");
            assert!(by.is_empty() || by == [provider], "mail {number}: {by:?}");
        }
        *endings.entry(format!("{} with {} copies", report["status"], by.len())).or_default() += 1;
    }
    let outbox = rusqlite::Connection::open(data.join("outbox.db")).unwrap();
    let counts = "SELECT count(content), count(*) - count(content) FROM messages";
    let (messages, voided): (u32, u32) =
        outbox.query_row(counts, [], |row| row.try_into()).unwrap();
    assert_eq!(u64::from(messages), MAILS);
    println!("{endings:?}; {voided} reservations were interrupted and voided");
}
