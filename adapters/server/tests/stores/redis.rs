//! Each test starts a `redis-server` of its own.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use http::StatusCode;
use redrive_server::Ledger;
use redrive_server::ledger::{Fingerprint, Refusal, Slot, Stored, Verdict};
use redrive_server::store::{Durability, RedisStore, conformance};
use tempfile::tempdir;
use tokio::sync::oneshot;

use crate::any::{self, Did, answer, run};
use crate::process::*;
use crate::relay::Relay;
use crate::{fixture, tls};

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

    async fn store(&self) -> RedisStore {
        RedisStore::connect(&self.url).await.unwrap()
    }

    fn reports(&self, line: &str) {
        until(|| self.query::<String>(&["INFO"]).is_ok_and(|info| info.contains(line)));
    }

    fn ask(&self, words: &[&str]) -> redis::RedisResult<()> {
        self.query(words)
    }

    fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let mut connection = redis::Client::open(&*self.url)?.get_connection()?;
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection)
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_conforms() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    conformance(&redis.store().await).await;
    any::keys_in_doubt_are_listed(redis.store().await).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_opens_every_released_format_leaves_no_expiry_and_refuses_a_newer_one() {
    for (name, counted) in [("ledger-v1.rdb", 0), ("ledger-v2.rdb", 4)] {
        let dir = tempdir().unwrap();
        fixture::copy(name, &dir.path().join("dump.rdb"));
        // So full that nothing can be added.
        let redis = Redis::start(dir.path(), "--maxmemory 1");
        let connect = || RedisStore::connect_with(&redis.url, Durability::Trusted);
        let store = connect().await.unwrap();
        let keyspace: String = redis.query(&["INFO", "keyspace"]).unwrap();
        assert!(keyspace.contains("expires=0"), "{keyspace}");
        redis.ask(&["CONFIG", "SET", "maxmemory", "0"]).unwrap();
        drop(store);
        fixture::check(connect().await.unwrap(), 4, counted).await;
        redis.ask(&["INCR", "redrive:format"]).unwrap();
        let error = connect().await.unwrap_err().to_string();
        assert!(error.contains("format 4, newer"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn under_volatile_lru_a_cache_beside_it_evicts_none_of_its_keys() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), "--maxmemory 8mb --maxmemory-policy volatile-lru");
    let store = RedisStore::connect_with(&redis.url, Durability::Trusted).await.unwrap();
    any::usage_is_told(store.clone()).await;
    let page = "x".repeat(100_000);
    for n in 0..200 {
        redis.ask(&["SET", &format!("cache:{n}"), &page, "EX", "3600"]).unwrap();
    }
    assert!(!redis.query::<String>(&["INFO", "stats"]).unwrap().contains("evicted_keys:0"));
    let ledger = Ledger::new(store);
    assert_eq!(
        (run(&ledger, "a").await, run(&ledger, "new").await),
        (Ok(Did::Replay), Ok(Did::Run))
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_idle_server_reports_a_rollback_that_a_busy_one_has_made_up_for() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), "--enable-debug-command local");
    any::an_idle_server_reports_a_rollback_that_a_busy_one_has_made_up_for(
        async || RedisStore::connect_with(&redis.url, Durability::Trusted).await.unwrap(),
        async || redis.ask(&["SAVE"]).unwrap(),
        async || redis.ask(&["DEBUG", "RELOAD", "NOSAVE"]).unwrap(),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_connects_over_tls_to_a_server_that_the_system_trusts_and_to_no_other() {
    tls::choose_crypto();
    if let Some(url) = part() {
        return serve(RedisStore::connect(&url).await.unwrap()).await;
    }
    let dir = tempdir().unwrap();
    tls::write_certificate(dir.path());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let files = "--tls-cert-file server.crt --tls-key-file server.key --tls-auth-clients no";
    let _redis = Redis::start(dir.path(), &format!("{DURABLE} --tls-port {port} {files}"));
    let url = format!("rediss://127.0.0.1:{port}");
    let error = RedisStore::connect(&url).await.unwrap_err().to_string();
    assert!(error.contains("UnknownIssuer"), "{error}");

    let mut command = Server::command(&url, dir.path(), 600);
    let server = Server::spawn(command.env("SSL_CERT_FILE", dir.path().join("server.crt")));
    open_gate(dir.path());
    let first = pay(&server.address, "k");
    assert_eq!((first.0, pay(&server.address, "k")), (200, first));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_could_forget_keys_is_refused() {
    let evicting = "--appendonly yes --maxmemory 100mb --maxmemory-policy allkeys-lru";
    for (settings, durability, advice) in [
        ("", Durability::Checked, "--appendonly yes"),
        (evicting, Durability::Checked, "noeviction"),
        (evicting, Durability::Trusted, "noeviction"),
        ("--cluster-enabled yes", Durability::Trusted, "cluster mode"),
    ] {
        let dir = tempdir().unwrap();
        let redis = Redis::start(dir.path(), settings);
        let error = RedisStore::connect_with(&redis.url, durability).await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn at_maxmemory_it_keeps_running_work_s_answer_and_starts_no_more_until_keys_expire() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    let ledger = Ledger::new(redis.store().await);
    let ((began, begun), (release, released)) = (oneshot::channel(), oneshot::channel());
    let work = async |_| {
        began.send(()).unwrap();
        released.await.unwrap();
        (Verdict::Answered(Stored::new(StatusCode::OK, vec![0; 1_000_000])), ())
    };
    let meanwhile = async {
        begun.await.unwrap();
        for n in 0..20 {
            answer(&ledger, "ada", &n.to_string(), 1_000_000).await.unwrap();
        }
        redis.ask(&["CONFIG", "SET", "maxmemory", "15mb"]).unwrap();
        assert_eq!(run(&ledger, "new").await, Err(Refusal::Full));
        release.send(()).unwrap();
    };
    tokio::join!(ledger.run(any::slot("k"), Fingerprint::of(&[]), work), meanwhile).0.unwrap();
    assert_eq!(run(&Ledger::new(redis.store().await), "k").await, Ok(Did::Replay));

    let day_passes = "redis.call('HINCRBY', KEYS[1], 'time', '100000000')
                      redis.call('HINCRBY', KEYS[1], 'skew', '-100000000')";
    redis
        .ask(&["EVAL", &format!("redis.call('DEL', '') {day_passes}"), "1", "redrive:ledger"])
        .unwrap();
    assert_eq!(run(&ledger, "reclaims").await, Err(Refusal::Full));
    assert_eq!(run(&ledger, "new").await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_account_gets_half_of_maxmemory() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), "--appendonly yes --maxmemory 20mb");
    let ledger = Ledger::new(redis.store().await);
    for n in 0..120 {
        let expected = if n < 105 { Ok(Did::Run) } else { Err(Refusal::OverQuota) };
        assert_eq!(answer(&ledger, "ada", &n.to_string(), 100_000).await, expected, "{n}");
    }
    assert_eq!(answer(&ledger, "bob", "k", 100_000).await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_flush_or_a_restart_without_all_data_stops_keyed_work_until_it_is_accepted() {
    for (harm, why) in [("flush", "flushed"), ("empty", "without its data"), ("old", "earlier")] {
        let dir = tempdir().unwrap();
        let redis = Redis::start(dir.path(), "");
        let (port, url) = (redis.port, redis.url.clone());
        let connect = async || RedisStore::connect_with(&url, Durability::Trusted).await.unwrap();
        if harm == "old" {
            connect().await;
            redis.ask(&["SAVE"]).unwrap();
        }
        let mut redis = Some(redis);
        let harm = async || match harm {
            "flush" => redis.as_ref().unwrap().ask(&["FLUSHALL"]).unwrap(),
            _ => {
                drop(redis.take());
                redis = Some(Redis::start_on(port, dir.path(), ""));
            }
        };
        any::a_loss_stops_keyed_work_until_it_is_accepted(connect, harm, why).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_loss_can_be_accepted_by_hand() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    let ledger = Ledger::new(redis.store().await);
    redis.ask(&["FLUSHALL"]).unwrap();
    assert_eq!(run(&ledger, "k").await, Err(Refusal::Lost));
    redis.ask(&["HDEL", "redrive:ledger", "lost"]).unwrap();
    assert_eq!(run(&ledger, "k").await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_jump_of_the_clock_expires_no_key() {
    let dir = tempdir().unwrap();
    let redis = Redis::start(dir.path(), DURABLE);
    let jump = async |millis: i64| {
        redis.ask(&["HINCRBY", "redrive:ledger", "skew", &(-millis).to_string()]).unwrap();
    };
    any::a_jump_of_the_clock_expires_no_key(async || redis.store().await, jump).await;
    let keyspace: String = redis.query(&["INFO", "keyspace"]).unwrap();
    assert!(keyspace.contains("expires=0"), "Redis's own clock could expire keys: {keyspace}");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_follows_a_failover_whether_the_old_primary_steps_down_or_hangs() {
    for hangs in [false, true] {
        let dirs = [tempdir().unwrap(), tempdir().unwrap()];
        let settings = format!("{DURABLE} --repl-diskless-sync-delay 0");
        let [old, new] = dirs.each_ref().map(|dir| Redis::start(dir.path(), &settings));
        new.ask(&["REPLICAOF", "127.0.0.1", &old.port.to_string()]).unwrap();
        new.reports("master_link_status:up");
        let error = RedisStore::connect(&new.url).await.unwrap_err().to_string();
        assert!(error.contains("replica"), "{error}");

        let relay = Relay::to(old.port).await;
        let store = RedisStore::connect(&format!("redis://127.0.0.1:{}", relay.port)).await;
        let ledger = Ledger::new(store.unwrap());
        assert_eq!(run(&ledger, "before").await, Ok(Did::Run));
        old.ask(&["FAILOVER"]).unwrap();
        new.reports("role:master");
        old.reports("no-failover");
        if hangs {
            old.ask(&["CLIENT", "PAUSE", "600000"]).unwrap();
        }
        relay.point_to(new.port);
        assert_eq!(any::once_available(&ledger, "after").await, Ok(Did::Run));
        assert_eq!(run(&ledger, "before").await, Ok(Did::Replay));
    }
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
