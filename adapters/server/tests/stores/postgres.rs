//! Each test starts a Postgres of its own.

use futures_util::future::{join, join_all};
use redrive_server::Ledger;
use redrive_server::ledger::Refusal;
use redrive_server::store::{PostgresStore, conformance};
use tempfile::tempdir;
use tokio_postgres::{Client, NoTls};

use crate::any::{self, Did, once_available, run};
use crate::postgres_server::Postgres;
use crate::process::*;
use crate::relay::Relay;

pub(crate) async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

impl Postgres {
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
    postgres.store().await;
    postgres.order("UPDATE redrive_ledger SET format = 2").await;
    refused("shop", "", "format 2, newer").await;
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
    let drop_all =
        "DROP TABLE IF EXISTS redrive_ledger, redrive_records, redrive_renewals, redrive_accounts";
    for (harm, why) in [(drop_all, "dropped"), ("TRUNCATE redrive_records", "truncated")] {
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
    postgres
        .order("DROP TABLE redrive_ledger, redrive_records, redrive_renewals, redrive_accounts")
        .await;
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
