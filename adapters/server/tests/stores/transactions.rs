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
use redrive_server::{Commit, IdempotencyLayer, Ledger};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_postgres::{Client, Error, Transaction};
use tower::ServiceExt;

use crate::any::{Did, run, slot};
use crate::postgres::client;
use crate::postgres_server::Postgres;
use crate::process::*;

/// No constraint stops a duplicate.
const PAYMENTS: &str = "CREATE TABLE payments (id serial, key text)";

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
    let charged =
        "SELECT bytes = (SELECT length(record) FROM redrive_records) FROM redrive_accounts";
    assert!(client(&postgres.url()).await.query_one(charged, &[]).await.unwrap().get::<_, bool>(0));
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
    assert_eq!(run(&ledger, "other").await, Ok(Did::Run));
    transaction.commit().await.unwrap();
    assert_eq!(run(&ledger, "k").await, Ok(Did::Replay));
    assert_eq!(payments(&postgres).await.len(), 1);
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
    assert_eq!(run(&ledger, "a new key deletes expired ones").await, Ok(Did::Run));
    assert_eq!(run(&ledger, "k").await, Err(Refusal::Running));

    let answer = commit.parameter(&Stored::new(StatusCode::OK, "paid"));
    client.execute(Commit::SQL, &[&answer]).await.unwrap();
    client.batch_execute("COMMIT").await.unwrap();
    assert_eq!(run(&ledger, "k").await, Ok(Did::Replay));
    assert_eq!(payments(&postgres).await.len(), 1);

    drop(running);
    sleep(lease * 3).await;
    assert_eq!(run(&ledger, "another").await, Ok(Did::Run));
    assert!(client.query("SELECT FROM redrive_renewals", &[]).await.unwrap().is_empty());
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
