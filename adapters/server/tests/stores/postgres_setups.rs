//! Postgres as a team runs it: with a pooler, grants, TLS, publications and other services.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use redrive_server::Ledger;
use redrive_server::ledger::{Refusal, Rules};
use redrive_server::store::{PostgresStore, conformance};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::any::{Did, once_available, run, soon};
use crate::postgres::{client, value};
use crate::postgres_server::{Postgres, unprivileged};
use crate::process::{Process, until};
use crate::tls;
use crate::transactions::{PAYMENTS, pay, pay_with};

const SCHEMA: &str = include_str!("../../src/store/postgres/schema.sql");
/// As stores.md has them.
const GRANTS: &str = "
    GRANT SELECT, INSERT, UPDATE, DELETE
        ON redrive_ledger, redrive_records, redrive_renewals, redrive_marks, redrive_accounts TO app";

async fn ledger(url: &str) -> Ledger {
    Ledger::new(PostgresStore::connect(url).await.unwrap())
}

#[tokio::test]
#[ignore = "needs postgres and pgbouncer"]
async fn through_pgbouncer_it_works_and_leaves_no_setting_behind() {
    let postgres = Postgres::start();
    postgres.order("ALTER ROLE shop SET default_transaction_isolation = serializable").await;
    postgres.order(PAYMENTS).await;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=shop\n[pgbouncer]\nauth_type = any\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n\
         default_pool_size = 1\n",
        postgres.port
    );
    let path = postgres.dir.path().join("pgbouncer.ini");
    fs::write(&path, settings).unwrap();
    let _pooler = Process(unprivileged("/usr/sbin/pgbouncer").arg("-q").arg(path).spawn().unwrap());
    until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let url = format!("postgres://shop@127.0.0.1:{port}/postgres");
    let settings = "SELECT string_agg(name || setting, ',' ORDER BY name) FROM pg_settings
                    WHERE name NOT LIKE 'plpgsql.%'";
    let before = value(&url, settings).await;
    let store = PostgresStore::connect(&url).await.unwrap();
    conformance(&store).await;
    let ledger = Ledger::transactional(store);
    for did in [Did::Run, Did::Replay] {
        assert_eq!(pay(&ledger, &url, "k").await, Ok(did));
    }
    assert_eq!(value(&url, settings).await, before);
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn a_ledger_further_along_the_search_path_is_never_used() {
    let postgres = Postgres::start();
    let theirs = ledger(&postgres.url()).await;
    run(&theirs, "k").await.unwrap();
    postgres.order(r#"CREATE SCHEMA "Own; x"; CREATE TABLE payments (id serial, key text)"#).await;
    let url = postgres.url() + "?options=-c%20search_path%3D%22Own;%5C%20x%22,public";
    let store = PostgresStore::connect(&url).await.unwrap();
    let ours = Ledger::new(store.clone());
    assert_eq!((run(&ours, "k").await, run(&ours, "k").await), (Ok(Did::Run), Ok(Did::Replay)));
    assert_eq!(pay(&Ledger::transactional(store), &url, "paid").await, Ok(Did::Run));

    postgres.order(r#"TRUNCATE "Own; x".redrive_records"#).await;
    assert_eq!(run(&ours, "k").await, Err(Refusal::Lost));
    postgres.order(r#"DROP SCHEMA "Own; x" CASCADE"#).await;
    for _ in 0..3 {
        assert_eq!(run(&ours, "k").await, Err(Refusal::Unavailable));
    }
    assert_eq!(run(&theirs, "k").await, Ok(Did::Replay));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn with_the_documented_grants_it_needs_no_right_to_create_even_if_all_tables_are_published() {
    let postgres = Postgres::start();
    postgres.order("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM public").await;
    postgres.order("CREATE PUBLICATION everything FOR ALL TABLES").await;
    for _ in 0..2 {
        postgres.order(SCHEMA).await;
    }
    postgres
        .order(&format!("{GRANTS}; {PAYMENTS}; GRANT ALL ON payments, payments_id_seq TO app"))
        .await;
    let url = postgres.url().replace("shop@", "app@");
    let store = PostgresStore::connect(&url).await.unwrap();
    conformance(&store).await;

    // The lease is renewed twice, and the clock and the loss are written down.
    let rules = Rules { lease: Duration::from_millis(300), ..Rules::DEFAULT };
    let ledger = Ledger::transactional(store).rules(rules);
    postgres.order("UPDATE redrive_ledger SET skew = skew - 1e9").await;
    assert_eq!(pay_with(&ledger, &url, "k", "SELECT pg_sleep(0.5); COMMIT").await, Ok(Did::Run));
    assert_eq!(value(&url, "SELECT count(*) FROM redrive_renewals").await, "1");
    ledger.accept_loss().await.unwrap();
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn it_connects_over_tls_to_a_server_that_it_trusts_and_to_no_other() {
    let postgres = Postgres::start();
    let data = postgres.dir.path().join("data");
    let certificate = tls::write_certificate(&data);
    fs::write(data.join("pg_hba.conf"), "hostssl all all 127.0.0.1/32 trust").unwrap();
    fs::write(data.join("postgresql.auto.conf"), "ssl = on").unwrap();
    postgres.stop();
    postgres.resume();

    let url = postgres.url() + "?sslmode=require";
    let connect = async |roots| {
        let config = rustls::ClientConfig::builder_with_provider(tls::choose_crypto());
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        PostgresStore::connect_with(&url, MakeRustlsConnect::new(config.with_no_client_auth()))
            .await
    };
    let mut roots = rustls::RootCertStore::empty();
    let error = connect(roots.clone()).await.unwrap_err().to_string();
    assert!(error.contains("UnknownIssuer"), "{error}");
    roots.add(certificate).unwrap();
    let ledger = Ledger::new(connect(roots).await.unwrap());
    assert_eq!((run(&ledger, "k").await, run(&ledger, "k").await), (Ok(Did::Run), Ok(Did::Replay)));
    assert!(PostgresStore::connect(&postgres.url()).await.is_err());
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn it_passes_over_a_silent_host_and_a_standby_and_follows_a_promotion() {
    let (primary, standby) = (Postgres::start(), Postgres::new());
    standby.tool("pg_basebackup", &["-Ddata", "-R", "-cfast", "--no-sync", "-d", &primary.url()]);
    standby.resume();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = [silent.local_addr().unwrap().port(), standby.port, primary.port];
    let hosts = ports.map(|port| format!("127.0.0.1:{port}")).join(",");
    let ledger = ledger(&format!("postgres://shop@{hosts}/postgres")).await;
    assert_eq!(run(&ledger, "before").await, Ok(Did::Run));

    let written = value(&primary.url(), "SELECT pg_current_wal_flush_lsn()").await;
    let replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{written}'");
    soon(async || value(&standby.url(), &replayed).await == "t").await;
    primary.stop();
    standby.tool("pg_ctl", &["promote", "--wait"]);
    assert_eq!(once_available(&ledger, "before").await, Ok(Did::Replay));
    assert_eq!(run(&ledger, "after").await, Ok(Did::Run));
}

#[tokio::test]
#[ignore = "needs postgres"]
async fn no_request_waits_for_a_row_that_is_not_its_own() {
    let postgres = Postgres::start();
    postgres.order(PAYMENTS).await;
    let (url, store) = (postgres.url(), postgres.store().await);
    let (plain, transactional) = (Ledger::new(store.clone()), Ledger::transactional(store));
    run(&plain, "first").await.unwrap();
    soon(async || value(&url, "SELECT count(*) FROM redrive_accounts").await == "2").await;

    let holder = client(&url).await;
    let hold = "BEGIN; SELECT FROM redrive_ledger, redrive_accounts, redrive_records FOR UPDATE";
    holder.batch_execute(hold).await.unwrap();
    for n in 0..20 {
        assert_eq!(run(&plain, &format!("plain-{n}")).await, Ok(Did::Run));
        assert_eq!(pay(&transactional, &url, &format!("paid-{n}")).await, Ok(Did::Run));
    }
    assert_eq!(value(&url, "SELECT count(*) FROM redrive_marks").await, "1");
}
