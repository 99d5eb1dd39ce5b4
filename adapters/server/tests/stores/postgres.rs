//! Each test starts a Postgres of its own.

use std::time::Duration;

use futures_util::future::{join, join_all};
use http::StatusCode;
use redrive_server::Ledger;
use redrive_server::ledger::{Refusal, Rules, State, Stored};
use redrive_server::store::{PostgresStore, conformance};
use tempfile::tempdir;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::any::{self, Did, once_available, run, slot, soon};
use crate::fixture;
use crate::postgres_server::Postgres;
use crate::process::*;
use crate::relay::Relay;

pub(crate) const DROP_ALL: &str =
    "DROP TABLE redrive_ledger, redrive_marks, redrive_records, redrive_renewals, redrive_accounts";

pub(crate) async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// The first column of the first row, as text.
pub(crate) async fn value(url: &str, query: &str) -> String {
    let replies = client(url).await.simple_query(query).await.unwrap();
    let first = replies.iter().find_map(|reply| match reply {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    first.unwrap_or_default().to_owned()
}

impl Postgres {
    pub(crate) fn back_up(&self) {
        self.tool("pg_dump", &["--format=custom", "--file=dump", &self.url()]);
    }

    pub(crate) fn restore(&self) {
        let options = ["--clean", "--if-exists", "--no-owner", "--single-transaction"];
        self.tool("pg_restore", &[&options[..], &["-d", &self.url(), "dump"]].concat());
    }

    pub(crate) async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url()).await.unwrap()
    }

    pub(crate) async fn order(&self, statements: &str) {
        client(&self.url()).await.batch_execute(statements).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn it_conforms() {
    let postgres = Postgres::start();
    conformance(&postgres.store().await).await;
    any::keys_in_doubt_are_listed(postgres.store().await).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn it_opens_the_first_format_even_if_its_tables_are_published() {
    let postgres = Postgres::start();
    fixture::copy("ledger-v1.pgdump", &postgres.dir.path().join("dump"));
    postgres.restore();
    postgres.order("CREATE PUBLICATION everything FOR ALL TABLES").await;
    let (store, other) = join(postgres.store(), postgres.store()).await;
    fixture::check(store, 6, 6).await;

    // The rows of these two have expired, and only their renewals keep them.
    let ledger = Ledger::transactional(other);
    let state = async |key| ledger.inspect(slot(key)).await.unwrap().unwrap().state;
    let lease_ends = redrive::UnixTime::from_secs(4_000_000_000);
    assert_eq!(state("renewed").await, State::Uncommitted { lease_ends });
    assert_eq!(state("committed").await, State::Answered(Stored::new(StatusCode::OK, "committed")));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn servers_come_to_share_a_quota_and_expired_keys_leave_nothing_behind() {
    let postgres = Postgres::start();
    let rules = Rules { max_account_keys: Some(2), ..Rules::DEFAULT };
    any::usage_is_told(postgres.store().await).await;
    let ledger = Ledger::new(postgres.store().await).rules(rules);
    soon(async || ledger.usage().await.unwrap().keys == 3).await;
    assert_eq!(run(&ledger, "third").await, Err(Refusal::OverQuota));

    // More than one transaction deletes.
    let brief =
        ledger.clone().rules(Rules { key_lifetime: Duration::from_secs(5), ..Rules::DEFAULT });
    let keys: Vec<_> = (0..2500).map(|key| key.to_string()).collect();
    for keys in keys.chunks(100) {
        let did = join_all(keys.iter().map(|key| any::answer(&brief, "eve", key, 1))).await;
        assert!(did.iter().all(Result::is_ok));
    }
    let left =
        "SELECT (SELECT count(*) FROM redrive_records) || ' ' || count(*) || ' ' || max(keys)
                FROM redrive_accounts";
    soon(async || value(&postgres.url(), left).await == "3 3 3").await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn an_idle_server_reports_a_rollback_that_a_busy_one_has_made_up_for() {
    let postgres = Postgres::start();
    any::an_idle_server_reports_a_rollback_that_a_busy_one_has_made_up_for(
        async || postgres.store().await,
        async || postgres.back_up(),
        async || postgres.restore(),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn servers_that_start_together_run_each_key_once_at_any_isolation_level() {
    let postgres = Postgres::start();
    postgres.order("ALTER ROLE shop SET default_transaction_isolation = serializable").await;
    let ledgers: Vec<_> =
        join_all((0..8).map(|_| postgres.store())).await.into_iter().map(Ledger::new).collect();
    for key in 0..20 {
        let key = key.to_string();
        let did = join_all(ledgers.iter().map(|ledger| run(ledger, &key))).await;
        let count = |what| did.iter().filter(|did| did.as_ref() == Ok(&what)).count();
        assert_eq!((count(Did::Run), count(Did::Replay)), (1, 7));
    }
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn what_it_cannot_use_is_a_clear_error_without_the_password() {
    let postgres = Postgres::start();
    postgres.order("CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM public").await;
    let refused = async |user: &str, rest: &str, cause: &str| {
        let url = format!("postgres://{user}:hunter2@127.0.0.1:{}/postgres{rest}", postgres.port);
        let error = PostgresStore::connect(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter"), "{error}");
    };
    refused("guest", "", "permission denied").await;
    refused("shop", "?sslmode=require", "TLS").await;
    refused("shop", "?colour=red", "colour").await;
    refused("shop", "?options=-c%20default_transaction_read_only%3Don", "not allow writes").await;
    refused("shop", "?port=1,2", "do not pair up").await;
    refused("shop", "?options=-c%20search_path%3Dmissing", "no schema").await;
    postgres.store().await;
    postgres.order("UPDATE redrive_ledger SET format = 3").await;
    refused("shop", "", "format 3, newer").await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn keys_outlive_a_crash_even_where_commits_are_asynchronous() {
    let postgres = Postgres::start();
    postgres.order("ALTER ROLE shop SET synchronous_commit = off").await;
    let ledger = Ledger::new(postgres.store().await);
    run(&ledger, "before").await.unwrap();
    postgres.stop();
    assert_eq!(run(&ledger, "during").await, Err(Refusal::Unavailable));
    postgres.resume();
    assert_eq!(once_available(&ledger, "before").await, Ok(Did::Replay));
    assert_eq!(run(&ledger, "during").await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_loss_of_its_tables_stops_keyed_work_until_it_is_accepted() {
    for (harm, why) in [(DROP_ALL, "dropped"), ("TRUNCATE redrive_records", "truncated")] {
        // An earlier ledger's background work would rightly report new tables as a second loss.
        let postgres = Postgres::start();
        let (open, harm) = (async || postgres.store().await, async || postgres.order(harm).await);
        any::a_loss_stops_keyed_work_until_it_is_accepted(open, harm, why).await;
    }
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_loss_can_be_accepted_by_hand() {
    let postgres = Postgres::start();
    let ledger = Ledger::new(postgres.store().await);
    run(&ledger, "k").await.unwrap();
    postgres.order(DROP_ALL).await;
    assert_eq!(once_available(&ledger, "k").await, Err(Refusal::Lost));
    postgres.order("UPDATE redrive_ledger SET lost = NULL").await;
    assert_eq!(run(&ledger, "k").await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_failover_to_a_copy_that_lags_stops_keyed_work_until_it_is_accepted() {
    let (primary, copy) = (Postgres::start(), Postgres::new());
    let (_, relay) = join(primary.store(), Relay::to(primary.port)).await;
    copy.tool("pg_basebackup", &["-Ddata", "--checkpoint=fast", "--no-sync", "-d", &primary.url()]);
    copy.resume();
    let url = format!("postgres://shop@127.0.0.1:{}/postgres", relay.port);
    let fail_over = async || {
        primary.stop();
        relay.point_to(copy.port);
    };
    let open = async || PostgresStore::connect(&url).await.unwrap();
    any::a_loss_stops_keyed_work_until_it_is_accepted(open, fail_over, "earlier state").await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_jump_of_the_clock_expires_no_key() {
    let postgres = Postgres::start();
    let jump = async |millis: i64| {
        postgres.order(&format!("UPDATE redrive_ledger SET skew = skew - ({millis})")).await;
    };
    any::a_jump_of_the_clock_expires_no_key(async || postgres.store().await, jump).await;
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn fifty_copies_over_two_processes_run_the_handler_once() {
    if let Some(url) = part() {
        return serve(PostgresStore::connect(&url).await.unwrap()).await;
    }
    let (postgres, dir) = (Postgres::start(), tempdir().unwrap());
    fifty_copies_over_two_processes_run_once(&postgres.url(), dir.path());
}
