//! The double charges that applications have. Each is found with no assertion of the user's, and
//! its correct twin passes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::Request;
use redrive::{Effect, Key};
use redrive_sim::faults::{Check, FaultTest, FaultyServer};
use redrive_tokio::Body;
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::{driver, post, secs};

const KEY_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bug {
    KeyFromTheTime,
    LoopOnUnknown,
    NewKeyAfterRestart,
    KeyStoredAfterSending,
    TwoWorkers,
    ForgottenKey,
    AgeOfTheLastTry,
    LastTrySpeaksForAll,
}

/// A payment's row in the database.
#[derive(Default)]
struct Row {
    key: Option<Key>,
    /// When it was first sent, unless no try can have been applied.
    in_doubt_since: Option<SystemTime>,
    paid: bool,
}

#[derive(Clone)]
struct Checkout {
    server: FaultyServer,
    row: Arc<Mutex<Row>>,
    bug: Option<Bug>,
}

impl Checkout {
    fn new(server: FaultyServer, bug: Option<Bug>) -> Self {
        Self { server, row: Arc::default(), bug }
    }

    async fn transaction<T>(&self, change: impl FnOnce(&mut Row) -> T) -> T {
        yield_now().await;
        let result = change(&mut self.row.lock().unwrap());
        yield_now().await;
        result
    }

    /// One call through redrive. A new key brings a new body, so that only the name links them.
    async fn charge(&self, key: &Key) -> Effect {
        let request = Request::post("http://bank/charges").header(Key::HEADER, key.as_str());
        let request = request.body(Body::from(format!("amount=7&reference={key}"))).unwrap();
        let (driver, server) = (driver(&self.server), &self.server);
        let result = server.call(driver.send(request, |request| server.send(request))).await;
        result.map_or_else(|error| error.effect(), |_| Effect::Applied)
    }

    async fn key(&self) -> Key {
        let seconds = self.server.now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        match self.bug {
            Some(Bug::KeyFromTheTime) => Key::derive(seconds).unwrap(),
            Some(Bug::LoopOnUnknown) => self.server.key(),
            Some(Bug::KeyStoredAfterSending) => {
                self.transaction(|row| row.key.clone()).await.unwrap_or_else(|| self.server.key())
            }
            _ => self.transaction(|row| row.key.get_or_insert(self.server.key()).clone()).await,
        }
    }

    /// Tries three times, but only while the bank still has the key.
    async fn pay(&self, worker_key: Option<&Key>) -> Effect {
        let mut last = Effect::NotApplied;
        for _ in 0..3 {
            let key = match worker_key {
                Some(key) => key.clone(),
                None => self.key().await,
            };
            let now = self.server.now();
            let (paid, since) = self
                .transaction(|row| {
                    let before = (row.paid, row.in_doubt_since);
                    if row.in_doubt_since.is_none() || self.bug == Some(Bug::AgeOfTheLastTry) {
                        row.in_doubt_since = Some(now);
                    }
                    before
                })
                .await;
            let age = now.duration_since(since.unwrap_or(now)).unwrap_or_default();
            if paid {
                return Effect::Applied;
            } else if age > KEY_LIFETIME / 2 && self.bug != Some(Bug::ForgottenKey) {
                return Effect::Unknown;
            }
            last = match (self.charge(&key).await, since) {
                (Effect::NotApplied, Some(_)) if self.bug != Some(Bug::LastTrySpeaksForAll) => {
                    Effect::Unknown
                }
                (effect, _) => effect,
            };
            self.transaction(|row| {
                row.key.get_or_insert(key);
                row.paid |= last == Effect::Applied;
            })
            .await;
            if last != Effect::Unknown {
                break;
            }
            sleep(secs(120)).await;
        }
        last
    }

    /// Each of two workers takes the payment from the outbox, unless it is done by then.
    async fn two_workers(self) {
        let worker = async |checkout: Self, delay| {
            sleep(secs(delay)).await;
            let own_key = (checkout.bug == Some(Bug::TwoWorkers)).then(|| checkout.server.key());
            let pay = async { _ = checkout.pay(own_key.as_ref()).await };
            checkout.server.operation("pay 7", pay).await;
        };
        for worker in [0, 30].map(|delay| tokio::spawn(worker(self.clone(), delay))) {
            worker.await.unwrap();
        }
    }
}

async fn in_one_process(server: FaultyServer, bug: Option<Bug>) -> Effect {
    server.operation("pay 7", Checkout::new(server.clone(), bug).pay(None)).await
}

async fn with_restarts(server: FaultyServer, bug: Option<Bug>) -> Effect {
    let checkout = Checkout::new(server.clone(), bug);
    let process = async |server: FaultyServer| {
        let key = (bug == Some(Bug::NewKeyAfterRestart)).then(|| server.key());
        let checkout = Checkout { server: server.clone(), ..checkout.clone() };
        server.operation("pay 7", checkout.pay(key.as_ref())).await
    };
    server.restarting(process).await
}

async fn with_two_workers(server: FaultyServer, bug: Option<Bug>) -> Effect {
    let checkout = Checkout::new(server.clone(), bug);
    server
        .restarting(async |server| Checkout { server, ..checkout.clone() }.two_workers().await)
        .await;
    let report =
        checkout.transaction(|row| if row.paid { Effect::Applied } else { Effect::Unknown });
    server.operation("pay 7", report).await
}

/// An outbox that never crashes, so only an outage can outlast its key.
async fn from_an_outbox(server: FaultyServer, bug: Option<Bug>) -> Effect {
    let (checkout, key) = (Checkout::new(server.clone(), bug), server.key());
    let deliver = async {
        for _ in 0..20 {
            if checkout.pay(Some(&key)).await == Effect::Applied {
                return Effect::Applied;
            }
            sleep(secs(600)).await;
        }
        Effect::Unknown
    };
    server.operation("pay 7", deliver).await
}

fn with_every_fault() -> FaultTest {
    FaultTest::new().key_lifetime(KEY_LIFETIME).duplicating_requests().expiring_tokens()
}

#[track_caller]
fn is_found(
    test: FaultTest,
    client: impl AsyncFn(FaultyServer, Option<Bug>) -> Effect,
    bug: Bug,
    check: Check,
) {
    let found = test.seeds(200).check(async |server| client(server, Some(bug)).await);
    let trace = found.expect_err(&format!("{bug:?} is found"));
    assert!(trace.violates(check) && (1..=3).contains(&trace.faults().count()), "{bug:?}: {trace}");
    println!("{bug:?}: seed {}, faults {:?}", trace.seed, trace.script);
}

#[test]
fn a_new_key_for_a_charge_in_doubt_is_found() {
    for bug in [Bug::KeyFromTheTime, Bug::LoopOnUnknown] {
        let test = FaultTest::new().without(Check::OneKey);
        is_found(test, in_one_process, bug, Check::AppliedOnce);
    }
}

#[test]
fn a_bug_is_found_in_the_last_of_several_calls() {
    let late = async |server: FaultyServer, bug| {
        for path in ["/carts", "/addresses", "/orders", "/reservations"] {
            _ = post(&server, path, None, "7").await;
        }
        with_restarts(server, bug).await
    };
    for bug in [Bug::KeyFromTheTime, Bug::NewKeyAfterRestart, Bug::ForgottenKey] {
        is_found(
            FaultTest::new().key_lifetime(KEY_LIFETIME).without(Check::OneKey),
            late,
            bug,
            Check::AppliedOnce,
        );
    }
}

#[test]
fn a_key_that_a_crash_loses_is_found() {
    for bug in [Bug::NewKeyAfterRestart, Bug::KeyStoredAfterSending] {
        is_found(FaultTest::new(), with_restarts, bug, Check::AppliedOnce);
    }
}

#[test]
fn two_workers_with_a_key_each_are_found() {
    let with_no_crash = async |server, bug| {
        Checkout::new(server, bug).two_workers().await;
        Effect::Unknown
    };
    is_found(FaultTest::new(), with_no_crash, Bug::TwoWorkers, Check::AppliedOnce);
    is_found(FaultTest::new(), with_two_workers, Bug::TwoWorkers, Check::AppliedOnce);
}

#[test]
fn a_key_that_the_server_has_forgotten_is_found() {
    let test = || FaultTest::new().key_lifetime(KEY_LIFETIME);
    is_found(test(), from_an_outbox, Bug::ForgottenKey, Check::AppliedOnce);
    is_found(test(), with_restarts, Bug::ForgottenKey, Check::AppliedOnce);
    is_found(test(), from_an_outbox, Bug::AgeOfTheLastTry, Check::AppliedOnce);
}

#[test]
fn a_report_that_forgets_an_earlier_try_is_found() {
    is_found(FaultTest::new(), with_restarts, Bug::LastTrySpeaksForAll, Check::TrueEffect);
}

fn the_twins_pass(test: FaultTest) {
    test.run(async |server| in_one_process(server, None).await);
    test.run(async |server| with_restarts(server, None).await);
    test.run(async |server| from_an_outbox(server, None).await);
    test.run(async |server| with_two_workers(server, None).await);
}

#[test]
fn the_correct_twins_pass() {
    the_twins_pass(with_every_fault().seeds(200));
}

#[test]
#[ignore = "slow in a debug build"]
fn the_correct_twins_pass_10_000_seeds() {
    the_twins_pass(FaultTest::new().seeds(10_000));
    the_twins_pass(with_every_fault().seeds(10_000));
}

#[test]
fn a_run_with_crashes_and_tasks_repeats_exactly() {
    let trace = |seed| with_every_fault().trace(seed, async |s| with_two_workers(s, None).await);
    for seed in 1..=100 {
        assert_eq!(trace(seed), trace(seed));
    }
}
