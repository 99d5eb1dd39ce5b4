//! Each test starts a `redis-server` of its own.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use redrive_server::Ledger;
use redrive_server::ledger::{Fingerprint, Refusal, Slot, Verdict};
use redrive_server::store::{Durability, RedisStore, conformance};
use tempfile::tempdir;

use crate::fixture;
use crate::process::*;

const DURABLE: &str = "--appendonly yes --appendfsync always";

struct Redis {
    _process: Process,
    port: u16,
    url: String,
}

impl Redis {
    fn start(dir: &Path, settings: &str) -> Self {
        // Below the range that the system hands out, so no other socket takes it during a restart.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let next =
            || 12_000 + (std::process::id() as usize * 16 + NEXT.fetch_add(1, SeqCst)) % 18_000;
        let mut ports = std::iter::repeat_with(next).take(100).map(|port| port as u16);
        let port = ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap();
        Self::start_on(port, dir, settings)
    }

    fn start_on(port: u16, dir: &Path, settings: &str) -> Self {
        let child = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()])
            .args(settings.split_whitespace())
            .current_dir(dir)
            .stdout(Stdio::null())
            .spawn()
            .map(Process)
            .expect("redis-server is installed");
        let redis = Self { _process: child, port, url: format!("redis://127.0.0.1:{port}") };
        until(|| redis.ask(&["DBSIZE"]).is_ok());
        redis
    }

    fn ask(&self, words: &[&str]) -> redis::RedisResult<()> {
        let mut connection = redis::Client::open(&*self.url)?.get_connection()?;
        redis::cmd(words[0]).arg(&words[1..]).exec(&mut connection)
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_conforms() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    conformance(&RedisStore::connect(&redis.url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_opens_the_first_format_and_refuses_a_newer_one() {
    let dir = tempdir().unwrap();
    fixture::copy("ledger-v1.rdb", &dir.path().join("dump.rdb"));
    let redis = Redis::start(dir.path(), "");
    let connect = || RedisStore::connect_with(&redis.url, Durability::Trusted);
    fixture::check(connect().await.unwrap()).await;
    redis.ask(&["INCR", "redrive:format"]).unwrap();
    let error = connect().await.unwrap_err().to_string();
    assert!(error.contains("format 2, newer"), "{error}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_could_forget_keys_is_refused() {
    let evicting = "--appendonly yes --maxmemory 100mb --maxmemory-policy volatile-lru";
    for (settings, advice) in [("", "--appendonly yes"), (evicting, "noeviction")] {
        let dir = tempdir().unwrap();
        let redis = Redis::start(dir.path(), settings);
        let error = RedisStore::connect(&redis.url).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_out_of_memory_is_a_full_store() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    let ledger = Ledger::new(RedisStore::connect(&redis.url).await.unwrap());
    let run = |key: &str| {
        let slot = Slot::item("ada", &key.parse().unwrap());
        ledger.run(slot, Fingerprint::of(&[]), async |_| (Verdict::Unknown(None), ()))
    };
    run("old").await.unwrap();
    redis.ask(&["CONFIG", "SET", "maxmemory", "1"]).unwrap();
    assert_eq!(run("new").await.unwrap_err(), Refusal::Full);
    assert!(matches!(run("old").await, Err(Refusal::Unknown(..))));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_password_is_never_shown() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    redis.ask(&["CONFIG", "SET", "requirepass", "hunter2"]).unwrap();
    for (scheme, password, works) in
        [("redis", "hunter2", true), ("redis", "hunter22", false), ("rdis", "hunter2", false)]
    {
        let url = format!("{scheme}://:{password}@127.0.0.1:{}", redis.port);
        let store = RedisStore::connect(&url).await;
        assert!(store.is_ok() == works && !format!("{store:?}").contains("hunter"), "{store:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn fifty_copies_over_two_processes_run_the_handler_once() {
    if let Some(url) = part() {
        return serve(RedisStore::connect(&url).await.unwrap()).await;
    }
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    fifty_copies_over_two_processes_run_once(&redis.url, dir.path());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn no_handler_runs_without_a_reservation_while_redis_is_killed_and_restarted() {
    if let Some(url) = part() {
        return serve(RedisStore::connect(&url).await.unwrap()).await;
    }
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let mut redis = Redis::start(dir, DURABLE);
    let servers = [Server::start(&redis.url, dir, 600), Server::start(&redis.url, dir, 600)];
    open_gate(dir);

    // Four clients on each server; each key is sent by one client on both, until it is answered.
    let (stop, served) = (&AtomicBool::new(false), &AtomicUsize::new(0));
    let client = |lane: usize, address: &str| {
        let mut answers = Vec::new();
        while !stop.load(SeqCst) && answers.len() < 100_000 {
            let key = format!("{lane}-{}", answers.len());
            until(|| match pay(address, &key) {
                (200, ticket) => {
                    answers.push((key.clone(), ticket));
                    true
                }
                (409 | 503, _) => false,
                other => panic!("{other:?}"),
            });
            served.fetch_add(1, SeqCst);
        }
        answers
    };
    let (redis, answers) = thread::scope(|scope| {
        let (client, servers) = (&client, &servers);
        let spawn = |n: usize| scope.spawn(move || client(n / 2, &servers[n % 2].address));
        let clients: Vec<_> = (0..8).map(spawn).collect();
        for round in 1..=5 {
            let goal = served.load(SeqCst) + 100;
            until(|| served.load(SeqCst) >= goal);
            let port = redis.port;
            drop(redis);
            for server in servers {
                assert_eq!(pay(&server.address, &format!("down-{round}")).0, 503);
            }
            redis = Redis::start_on(port, dir, DURABLE);
        }
        stop.store(true, SeqCst);
        (redis, clients.into_iter().flat_map(|client| client.join().unwrap()).collect::<Vec<_>>())
    });

    let ledger = Ledger::new(RedisStore::connect(&redis.url).await.unwrap());
    let mut ran = BTreeMap::new();
    for (key, ticket) in runs(dir) {
        let record = ledger.inspect(Slot::request("ada", &key.parse().unwrap())).await.unwrap();
        assert_eq!(record.expect("a reservation").claim.ticket.to_string(), ticket);
        assert!(!key.starts_with("down") && ran.insert(key, ticket).is_none());
    }
    assert!(answers.iter().all(|(key, ticket)| ran[key] == *ticket));
}
