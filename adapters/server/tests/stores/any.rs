//! What each durable store must do beyond its conformance.

use std::io::{Read, Seek};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::StatusCode;
use redrive_server::ledger::{Fingerprint, Refusal, Rules, Slot, Stored, Verdict};
use redrive_server::store::{Store, Used};
use redrive_server::{Ledger, Run};
use tokio::time::sleep;

#[derive(Debug, PartialEq)]
pub(crate) enum Did {
    Run,
    Replay,
}

pub(crate) fn slot(key: &str) -> Slot {
    Slot::request("ada", &key.parse().unwrap())
}

/// Work whose answer has `size` bytes.
pub(crate) async fn answer(
    ledger: &Ledger,
    account: &str,
    key: &str,
    size: usize,
) -> Result<Did, Refusal> {
    let work = async move |_| (Verdict::Answered(Stored::new(StatusCode::OK, vec![7; size])), ());
    match ledger
        .run(Slot::request(account, &key.parse().unwrap()), Fingerprint::of(&[]), work)
        .await?
    {
        Run::First(()) => Ok(Did::Run),
        Run::Replayed(_) => Ok(Did::Replay),
    }
}

pub(crate) async fn run(ledger: &Ledger, key: &str) -> Result<Did, Refusal> {
    answer(ledger, "ada", key, 1).await
}

/// Retries through the refusals of a connection that has broken.
pub(crate) async fn once_available(ledger: &Ledger, key: &str) -> Result<Did, Refusal> {
    for _ in 0..5 {
        match run(ledger, key).await {
            Err(Refusal::Unavailable) => sleep(Duration::from_millis(100)).await,
            other => return other,
        }
    }
    panic!("the store stays unavailable");
}

/// Waits for what a store does in the background.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) async fn soon(holds: impl AsyncFn() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        sleep(Duration::from_millis(50)).await;
    }
    panic!("waited a minute in vain");
}

pub(crate) async fn usage_is_told(store: impl Store) {
    let ledger = Ledger::new(store);
    for (account, key) in [("ada", "a"), ("ada", "b"), ("ada", "a"), ("bob", "a")] {
        answer(&ledger, account, key, 10_000).await.unwrap();
    }
    ledger.health().await.unwrap();
    let (ada, eve) = (ledger.used_by("ada").await.unwrap(), ledger.used_by("eve").await.unwrap());
    assert_eq!((ledger.usage().await.unwrap().keys, ada.keys, eve), (3, 2, Used::default()));
    assert!((20_000..21_000).contains(&ada.bytes), "{ada:?}");
}

/// `back_up` and `restore` take the store back to a state that knows both servers.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) async fn an_idle_server_reports_a_rollback_that_a_busy_one_has_made_up_for<S: Store>(
    open: impl AsyncFn() -> S,
    back_up: impl AsyncFnOnce(),
    restore: impl AsyncFnOnce(),
) {
    let (idle, busy) = (Ledger::new(open().await), Ledger::new(open().await));
    run(&busy, "kept").await.unwrap();
    back_up().await;
    run(&idle, "lost").await.unwrap();
    restore().await;
    for key in 0..10 {
        _ = run(&busy, &key.to_string()).await;
    }
    soon(async || busy.health().await.is_err_and(|error| error.is_loss())).await;
    for ledger in [&idle, &busy] {
        assert_eq!(once_available(ledger, "lost").await, Err(Refusal::Lost));
    }
    busy.accept_loss().await.unwrap();
    assert_eq!(
        (run(&idle, "new").await, run(&busy, "kept").await),
        (Ok(Did::Run), Ok(Did::Replay))
    );
}

pub(crate) async fn keys_in_doubt_are_listed(store: impl Store) {
    let ledger = Ledger::new(store);
    // More than fit on a page.
    let end = async |n: usize| {
        let slot = slot(&n.to_string());
        let answer = Stored::new(StatusCode::OK, "");
        let verdict =
            if n.is_multiple_of(100) { Verdict::Unknown(None) } else { Verdict::Answered(answer) };
        match ledger.run(slot, Fingerprint::of(&[]), async |ticket| (verdict, ticket)).await {
            Ok(Run::First(ticket)) => n.is_multiple_of(100).then_some((slot, ticket)),
            other => panic!("{other:?}"),
        }
    };
    let mut doubts = Vec::new();
    for hundred in 0..22 {
        doubts.extend(
            join_all((100 * hundred..100 * (hundred + 1)).map(end)).await.into_iter().flatten(),
        );
    }
    doubts.sort();
    let listed = ledger.in_doubt().await.unwrap();
    assert_eq!(listed, doubts);
    for (slot, ticket) in listed {
        assert!(ledger.resolve(slot, ticket, Verdict::NotApplied).await.unwrap());
    }
    assert_eq!(ledger.in_doubt().await.unwrap(), []);
}

/// Each call of `open` stands for a server process.
pub(crate) async fn a_loss_stops_keyed_work_until_it_is_accepted<S: Store>(
    open: impl AsyncFn() -> S,
    harm: impl AsyncFnOnce(),
    why: &str,
) {
    // With only one subscriber, tracing would let another test's thread switch its events off.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::default());
    let log = Arc::new(tempfile::tempfile().unwrap());
    let _logs = tracing::subscriber::set_default(
        tracing_subscriber::fmt().with_writer(log.clone()).finish(),
    );
    let server = async || Ledger::new(open().await);
    let (busy, idle) = (server().await, server().await);
    busy.accept_loss().await.unwrap();
    assert_eq!((run(&busy, "old").await, run(&idle, "old").await), (Ok(Did::Run), Ok(Did::Replay)));

    harm().await;
    for key in ["old", "new"] {
        assert_eq!(once_available(&busy, key).await, Err(Refusal::Lost), "{why}");
    }
    let mut logged = String::new();
    (&*log).rewind().and_then(|()| (&*log).read_to_string(&mut logged)).unwrap();
    assert!(logged.contains(why) && logged.contains("accept_loss"), "{why}: {logged}");
    let restarted = server().await;
    assert_eq!(run(&restarted, "old").await, Err(Refusal::Lost), "{why}");

    restarted.accept_loss().await.unwrap();
    assert_eq!(once_available(&idle, "new").await, Ok(Did::Run), "{why}");
    for ledger in [busy, restarted, server().await] {
        assert_eq!(run(&ledger, "new").await, Ok(Did::Replay), "{why}");
    }
}

/// `jump` moves the store's skew, which to the store is the same as a move of its clock.
pub(crate) async fn a_jump_of_the_clock_expires_no_key<S: Store>(
    open: impl AsyncFn() -> S,
    jump: impl AsyncFn(i64),
) {
    const YEAR: i64 = 365 * 24 * 3_600_000;
    let mut ledger = Ledger::new(open().await);
    run(&ledger, "old").await.unwrap();
    for (n, (millis, restarts)) in
        [(YEAR, false), (YEAR, true), (-3 * YEAR, false)].into_iter().enumerate()
    {
        jump(millis).await;
        if restarts {
            ledger = Ledger::new(open().await);
        }
        let brief = ledger
            .clone()
            .rules(Rules { key_lifetime: Duration::from_millis(50), ..Rules::DEFAULT });
        assert_eq!(run(&brief, &n.to_string()).await, Ok(Did::Run));
        sleep(Duration::from_millis(60)).await;
        assert_eq!(run(&brief, &n.to_string()).await, Ok(Did::Run), "keys still expire");
        assert_eq!(run(&ledger, "old").await, Ok(Did::Replay));
    }

    // Steps of under a minute count, even if only replays come and servers restart between them.
    let brief = ledger.rules(Rules { key_lifetime: Duration::from_secs(100), ..Rules::DEFAULT });
    run(&brief, "brief").await.unwrap();
    for did in [Did::Replay, Did::Replay, Did::Run] {
        jump(35_000).await;
        assert_eq!(run(&Ledger::new(open().await), "brief").await, Ok(did));
    }
}
