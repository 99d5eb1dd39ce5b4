//! Handlers that commit their record together with their work.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use axum::routing::post;
use axum::{Extension, Router};
use http::StatusCode;
use redrive::UnixTime;
use redrive_server::ledger::{Claim, Fingerprint, Refusal, Rules, State, Stored, Verdict};
use redrive_server::store::PostgresStore;
use redrive_server::{Commit, IdempotencyLayer, Ledger, Run};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Transaction};
use tower::ServiceExt;

use crate::any::{Did, once_available, run, slot, soon};
use crate::postgres::{DROP_ALL, client, value};
use crate::postgres_server::Postgres;
use crate::process::{Server, listen, part, try_pay, until};
use crate::relay::Relay;

/// No constraint stops a duplicate.
pub(crate) const PAYMENTS: &str = "CREATE TABLE payments (id serial, key text)";

async fn pay_in<'a>(
    client: &'a mut Client,
    key: &str,
    commit: Commit,
) -> Result<(Transaction<'a>, Stored), Error> {
    let transaction = client.transaction().await?;
    let insert = "INSERT INTO payments (key) VALUES ($1) RETURNING id";
    let id: i32 = transaction.query_one(insert, &[&key]).await?.get(0);
    let answer = Stored::new(StatusCode::OK, id.to_string());
    transaction.execute(Commit::SQL, &[&commit.parameter(&answer)]).await?;
    Ok((transaction, answer))
}

pub(crate) async fn pay(ledger: &Ledger, url: &str, key: &str) -> Result<Did, Refusal> {
    pay_with(ledger, url, key, "COMMIT").await
}

/// Pays in a transaction that `ending` ends, and answers with a success.
pub(crate) async fn pay_with(
    ledger: &Ledger,
    url: &str,
    key: &str,
    ending: &'static str,
) -> Result<Did, Refusal> {
    let (client, slot, fingerprint) = (client(url).await, slot(key), Fingerprint::of(&[]));
    let (committer, key) = (ledger.clone(), key.to_owned());
    let work = async move |ticket| {
        let answer = Stored::new(StatusCode::OK, "paid");
        let parameter = committer.commit(slot, Claim { fingerprint, ticket }).parameter(&answer);
        let (before, end) = ending.rsplit_once(';').unwrap_or(("", ending));
        client.batch_execute(&format!("BEGIN; {before}")).await.unwrap();
        let insert = "INSERT INTO payments (key) VALUES ($1)";
        client.query_typed(insert, &[(&key, Type::TEXT)]).await.unwrap();
        client.query_typed(Commit::SQL, &[(&parameter, Type::BYTEA)]).await.unwrap();
        client.batch_execute(end).await.unwrap();
        (Verdict::Answered(answer), ())
    };
    ledger.run(slot, fingerprint, work).await.map(|run| match run {
        Run::First(()) => Did::Run,
        Run::Replayed(_) => Did::Replay,
    })
}

async fn payments(postgres: &Postgres) -> Vec<(String, String)> {
    let rows = client(&postgres.url()).await.query("SELECT key, id::text FROM payments", &[]).await;
    rows.unwrap().iter().map(|row| (row.get(0), row.get(1))).collect()
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_failure_before_the_commit_frees_the_key_and_one_after_it_is_replayed() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let (url, runs) = (postgres.url(), Arc::new(AtomicUsize::new(0)));
    let handler = move |Extension(commit): Extension<Commit>| async move {
        let (mut client, run) = (client(&url).await, runs.fetch_add(1, SeqCst));
        assert!(run != 0, "this panic is the test's own");
        let (transaction, _) = pay_in(&mut client, "k", commit).await.unwrap();
        if run == 1 { transaction.rollback().await } else { transaction.commit().await }.unwrap();
        assert!(pay_in(&mut client, "k", commit).await.is_err() == (run != 1), "a second commit");
        client.batch_execute("").await.unwrap();
        StatusCode::BAD_GATEWAY
    };
    let ledger = Ledger::transactional(postgres.store().await);
    let layer = IdempotencyLayer::new(ledger.clone(), |_| Some("ada".into()));
    let app = Router::new().route("/", post(handler)).layer(layer);
    for status in [503, 502, 502, 200] {
        let request = http::Request::post("/").header("idempotency-key", "k").body(String::new());
        let response = app.clone().oneshot(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
        assert!(!response.headers().contains_key("x-should-retry"));
        assert_eq!(ledger.in_doubt().await.unwrap(), []);
    }
    assert_eq!(payments(&postgres).await.len(), 1);
    let size = value(&postgres.url(), "SELECT length(record) FROM redrive_records").await;
    soon(async || ledger.used_by("ada").await.unwrap().bytes.to_string() == size).await;
}

/// The manual's handler, with a fault that the request's body names.
#[tokio::test]
#[ignore = "needs postgres"]
async fn with_sqlx_a_success_is_believed_only_if_it_was_committed_with_its_answer() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let pool = sqlx::PgPool::connect(&postgres.url()).await.unwrap();
    let handler = async move |Extension(commit): Extension<Commit>, fault: String| {
        let mut transaction = pool.begin().await.unwrap();
        let insert = sqlx::query("INSERT INTO payments (key) VALUES ($1)").bind(&fault);
        insert.execute(&mut *transaction).await.unwrap();
        let status = fault[..3].parse().unwrap();
        let answer = Stored::new(status, "paid");
        if !fault.contains("no statement") {
            let statement = sqlx::query(Commit::SQL).bind(commit.parameter(&answer));
            statement.execute(&mut *transaction).await.unwrap();
        }
        if !fault.contains("no commit") {
            transaction.commit().await.unwrap();
        }
        answer
    };
    let ledger = Ledger::transactional(postgres.store().await);
    let layer = IdempotencyLayer::new(ledger.clone(), |_| Some("ada".into()));
    let app = Router::new().route("/", post(handler)).layer(layer);
    for (fault, status, paid) in [
        ("201 sound", 201, 1),
        ("201 no commit", 500, 0),
        ("201 no statement", 500, 1),
        ("303 no statement", 500, 1),
        ("422 no commit", 422, 0),
    ] {
        for _copy in 0..2 {
            let request = http::Request::post("/").header("idempotency-key", fault);
            let response =
                app.clone().oneshot(request.body(fault.to_owned()).unwrap()).await.unwrap();
            assert_eq!(response.status(), status, "{fault}");
            assert_eq!(response.headers().contains_key("x-should-retry"), status == 500, "{fault}");
        }
        let payments = payments(&postgres).await;
        assert_eq!(payments.iter().filter(|(key, _)| key == fault).count(), paid, "{fault}");
    }
    assert_eq!(ledger.in_doubt().await.unwrap().len(), 3);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_commit_that_cannot_be_confirmed_gives_no_success_until_the_next_copy() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let relay = Relay::to(postgres.port).await;
    let relayed =
        format!("postgres://shop@127.0.0.1:{}/postgres?application_name=store", relay.port);
    let ledger = Ledger::transactional(PostgresStore::connect(&relayed).await.unwrap());
    ledger.health().await.unwrap();
    let cut_off = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                   WHERE application_name = 'store'; COMMIT";
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    relay.point_to(silent.local_addr().unwrap().port());
    assert_eq!(pay_with(&ledger, &postgres.url(), "k", cut_off).await, Err(Refusal::Interrupted));
    relay.point_to(postgres.port);
    assert_eq!(once_available(&ledger, "k").await, Ok(Did::Replay));
    ledger.drain().await;
    assert_eq!((payments(&postgres).await.len(), ledger.in_doubt().await.unwrap()), (1, vec![]));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_restore_stops_only_the_ledger_whose_work_is_elsewhere() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let (url, store) = (postgres.url(), postgres.store().await);
    let (plain, transactional) = (Ledger::new(store.clone()), Ledger::transactional(store));
    pay(&transactional, &url, "kept").await.unwrap();
    postgres.back_up();
    for _ in 0..2 {
        assert_eq!(pay(&transactional, &url, "undone").await, Ok(Did::Run));
        assert_eq!(run(&plain, "emailed").await, Ok(Did::Run));
        postgres.restore();
        assert_eq!(once_available(&plain, "emailed").await, Err(Refusal::Lost));
        soon(async || transactional.health().await.is_ok()).await;
        assert_eq!(pay(&transactional, &url, "kept").await, Ok(Did::Replay));
        plain.accept_loss().await.unwrap();
    }
    assert_eq!(payments(&postgres).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_loss_of_keys_without_their_work_stops_a_transactional_ledger_too() {
    for harm in [DROP_ALL, "TRUNCATE redrive_records"] {
        let postgres = Postgres::start();
        postgres.order(PAYMENTS).await;
        let (url, ledger) = (postgres.url(), Ledger::transactional(postgres.store().await));
        pay(&ledger, &url, "k").await.unwrap();
        postgres.order(harm).await;
        assert_eq!(once_available(&ledger, "k").await, Err(Refusal::Lost));
        let _makes_new_tables = postgres.store().await;
        assert_eq!(pay(&ledger, &url, "k").await, Err(Refusal::Lost));
        ledger.accept_loss().await.unwrap();
        assert_eq!(pay(&ledger, &url, "new").await, Ok(Did::Run));
    }
}

/// Starts work under "k" that lasts until the sender is dropped.
async fn begin_work(ledger: &Ledger) -> (Commit, oneshot::Sender<()>) {
    let ((began, begun), (end, ended)) = (oneshot::channel(), oneshot::channel());
    let (runner, fingerprint) = (ledger.clone(), Fingerprint::of(&[]));
    let work = async move |ticket| {
        began.send(ticket).unwrap();
        (Verdict::Unknown(None), ended.await)
    };
    tokio::spawn(async move { runner.run(slot("k"), fingerprint, work).await });
    (ledger.commit(slot("k"), Claim { fingerprint, ticket: begun.await.unwrap() }), end)
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn of_a_run_that_was_taken_for_dead_and_its_successor_only_one_commits() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let rules = Rules { lease: Duration::from_secs(3600), ..Rules::DEFAULT };
    let ledger = Ledger::transactional(postgres.store().await).rules(rules);
    // By this clock, every lease that it gives has long ended.
    let slow = ledger.clone().clock(|| UnixTime::from_millis(0));
    let mut client = client(&postgres.url()).await;

    let (first, _running) = begin_work(&slow).await;
    let (second, _running) = begin_work(&slow.clock(|| UnixTime::from_secs(3600))).await;
    let error = pay_in(&mut client, "k", first).await.map(drop).unwrap_err();
    assert!(error.as_db_error().unwrap().message().contains("no longer holds"));

    // While the second is about to commit, it cannot be overtaken, and holds up no other key.
    let (transaction, _) = pay_in(&mut client, "k", second).await.unwrap();
    assert_eq!(run(&ledger, "k").await, Err(Refusal::Unavailable));
    assert_eq!(pay(&ledger, &postgres.url(), "other").await, Ok(Did::Run));
    transaction.commit().await.unwrap();
    assert_eq!(run(&ledger, "k").await, Ok(Did::Replay));
    assert_eq!(payments(&postgres).await.len(), 2);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_serializable_transaction_may_outlast_the_lease_and_the_key_s_lifetime() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let (lease, key_lifetime) = (Duration::from_millis(900), Duration::from_millis(900));
    let ledger = Ledger::transactional(postgres.store().await).copy_wait(Duration::ZERO);
    let ledger = ledger.rules(Rules { lease, key_lifetime, ..Rules::DEFAULT });
    let (commit, running) = begin_work(&ledger).await;

    let client = client(&postgres.url()).await;
    let begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO payments (key) VALUES ('k')";
    client.batch_execute(begin).await.unwrap();
    sleep(lease * 3).await;
    let sweep = Ledger::new(postgres.store().await).rules(Rules { key_lifetime, ..Rules::DEFAULT });
    run(&sweep, "expires later than the first lease").await.unwrap();
    soon(async || value(&postgres.url(), "SELECT count(*) FROM redrive_records").await == "1")
        .await;
    assert_eq!(run(&ledger, "k").await, Err(Refusal::Running));

    let answer = commit.parameter(&Stored::new(StatusCode::OK, "paid"));
    client.execute(Commit::SQL, &[&answer]).await.unwrap();
    client.batch_execute("COMMIT").await.unwrap();
    assert_eq!(run(&ledger, "k").await, Ok(Did::Replay));
    assert_eq!(payments(&postgres).await.len(), 1);

    drop(running);
    soon(async || value(&postgres.url(), "SELECT count(*) FROM redrive_renewals").await == "0")
        .await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn work_whose_lease_was_renewed_is_not_listed_as_in_doubt() {
    let postgres = Postgres::start();
    let rules = Rules { lease: Duration::from_millis(900), ..Rules::DEFAULT };
    let ledger = Ledger::new(postgres.store().await).rules(rules);
    let _running = begin_work(&ledger).await;
    sleep(rules.lease * 2).await;
    assert_eq!(ledger.in_doubt().await.unwrap(), []);
}

async fn serve_payments(url: String) {
    let rules = Rules { lease: Duration::from_millis(300), ..Rules::DEFAULT };
    let ledger = Ledger::transactional(PostgresStore::connect(&url).await.unwrap()).rules(rules);
    let idle = Arc::new(Mutex::new(Vec::new()));
    let handler = move |Extension(commit): Extension<Commit>, key: String| async move {
        let reused = idle.lock().unwrap().pop();
        let mut client = match reused {
            Some(client) => client,
            None => client(&url).await,
        };
        let paid = async {
            let (transaction, answer) = pay_in(&mut client, &key, commit).await?;
            // So that kills fall on each side of the commit.
            sleep(Duration::from_millis(2)).await;
            transaction.commit().await?;
            sleep(Duration::from_millis(2)).await;
            Ok::<_, Error>(answer)
        };
        let paid = paid.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        idle.lock().unwrap().push(client);
        paid
    };
    listen(ledger, post(handler)).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn two_servers_killed_200_times_under_load_leave_no_duplicate_and_no_doubt() {
    if let Some(url) = part() {
        return serve_payments(url).await;
    }
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let start = || Server::start(&postgres.url(), postgres.dir.path(), 0);
    let mut servers = [Some(start()), Some(start())];
    let addresses = &Mutex::new(servers.each_ref().map(|it| it.as_ref().unwrap().address.clone()));
    let (stop, served) = (&AtomicBool::new(false), &AtomicUsize::new(0));

    // Half the clients never retry, so what a kill leaves of their keys stays in the store.
    let client = |lane: usize| {
        let mut answers = Vec::new();
        while !stop.load(SeqCst) && answers.len() < 100_000 {
            let key = format!("{lane}-{}", answers.len());
            let (mut attempts, mut answer) = (answers.len(), None);
            until(|| {
                attempts += 1;
                let address = addresses.lock().unwrap()[attempts % 2].clone();
                let reply = try_pay(&address, &key);
                answer = reply.filter(|(status, _)| *status == 200).map(|(_, id)| id);
                answer.is_some() || lane.is_multiple_of(2)
            });
            match answer {
                Some(_) => _ = served.fetch_add(1, SeqCst),
                None => thread::sleep(Duration::from_millis(10)),
            }
            answers.push((key, answer));
        }
        answers
    };
    let answers: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..8).map(|lane| scope.spawn(move || client(lane))).collect();
        for kill in 0..200 {
            let goal = served.load(SeqCst) + 10;
            until(|| served.load(SeqCst) >= goal);
            servers[kill % 2] = None;
            let server = servers[kill % 2].insert(start());
            addresses.lock().unwrap()[kill % 2] = server.address.clone();
        }
        stop.store(true, SeqCst);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    drop(servers);
    sleep(Duration::from_secs(1)).await;

    let payments = payments(&postgres).await;
    let paid = BTreeMap::from_iter(payments.clone());
    assert_eq!(paid.len(), payments.len(), "a key was paid twice");
    let ledger = Ledger::new(postgres.store().await);
    assert_eq!(ledger.in_doubt().await.unwrap(), []);
    let (mut undone, mut unheard) = (0, 0);
    for (key, answer) in &answers {
        let stored = match ledger.inspect(slot(key)).await.unwrap().map(|record| record.state) {
            Some(State::Answered(stored)) => Some(String::from_utf8(stored.body.into()).unwrap()),
            Some(State::Uncommitted { .. }) => {
                undone += 1;
                None
            }
            None => None,
            other => panic!("{key}: {other:?}"),
        };
        assert_eq!(stored.as_ref(), paid.get(key), "{key}: the work and its answer go together");
        assert!(answer.is_none() || *answer == stored, "{key}");
        unheard += usize::from(answer.is_none() && stored.is_some());
    }
    println!(
        "{} keys, {} paid; {undone} killed before their commit, {unheard} after",
        answers.len(),
        paid.len()
    );
    assert!(undone > 0 && unheard > 0, "no kill met a running handler");
}
