//! `cargo run --release -p redrive-bench-ledger --bin key_table [-- snapshot]`
//!
//! One handler, which inserts an order through sqlx's default pool, behind `Ledger::transactional`
//! and with a key table of its own. The two take turns a second at a time, so that noise falls on
//! both alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use redrive::Key;
use redrive_server::ledger::{Fingerprint, Stored};
use redrive_server::store::PostgresStore;
use redrive_server::{Commit, IdempotencyLayer, Ledger};
use sqlx::{Connection, PgConnection, PgPool};
use tokio::task::JoinSet;
use tower::{Layer, ServiceExt, service_fn};

#[path = "../../../../adapters/server/tests/stores/postgres_server.rs"]
mod postgres_server;

const ACCOUNT: &str = "account";
const REQUEST: &[u8] = &[b'q'; 256];
const TURN: Duration = Duration::from_secs(1);
/// The index is what a job that deletes old keys would need.
const TABLES: &str = "
    CREATE TABLE orders (id bigserial PRIMARY KEY, item bytea NOT NULL);
    CREATE TABLE keys (
        account text, key text, fingerprint bytea NOT NULL, status smallint, body bytea,
        created timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (account, key)
    );
    CREATE INDEX ON keys (created)";

#[derive(Clone, Copy)]
enum Way {
    ByHand,
    Layer,
}

struct Shop {
    pool: PgPool,
    layer: IdempotencyLayer,
    requests: AtomicU64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let postgres = postgres_server::Postgres::start();
    let pool = PgPool::connect(&postgres.url()).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;
    let ledger = Ledger::transactional(PostgresStore::connect(&postgres.url()).await?);
    let layer = IdempotencyLayer::new(ledger, |_| Some(ACCOUNT.into()));
    let shop = Arc::new(Shop { pool, layer, requests: AtomicU64::new(0) });
    rounds(&shop, 32, 1).await;

    println!("| clients | by hand, per second | `transactional`, per second | ratio |");
    println!("|---|--:|--:|--:|");
    match std::env::args().nth(1).as_deref() {
        None => {
            report("1", &rounds(&shop, 1, 10).await);
            report("32", &rounds(&shop, 32, 15).await);
        }
        Some("snapshot") => {
            let mut dump = PgConnection::connect(&postgres.url()).await?;
            let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM orders";
            sqlx::raw_sql(begin).execute(&mut dump).await?;
            let rates = rounds(&shop, 32, 120).await;
            report("32, two minutes each under an old snapshot", &rates);
            report("the first 15 s of those", &rates[..15]);
            report("the last 15 s", &rates[105..]);
        }
        Some(other) => return Err(format!("{other} is not `snapshot`").into()),
    }
    let orders: i64 =
        sqlx::query_scalar("SELECT count(*) FROM orders").fetch_one(&shop.pool).await?;
    assert_eq!(orders.unsigned_abs(), shop.requests.load(Relaxed));
    Ok(())
}

fn report(name: &str, rates: &[[f64; 2]]) {
    let mean = |way: usize| rates.iter().map(|round| round[way]).sum::<f64>() / rates.len() as f64;
    println!("| {name} | {:.0} | {:.0} | {:.2} |", mean(0), mean(1), mean(1) / mean(0));
}

async fn rounds(shop: &Arc<Shop>, clients: usize, count: usize) -> Vec<[f64; 2]> {
    let mut rates = Vec::new();
    for _ in 0..count {
        rates.push([turn(shop, clients, Way::ByHand).await, turn(shop, clients, Way::Layer).await]);
    }
    rates
}

/// Requests a second.
async fn turn(shop: &Arc<Shop>, clients: usize, way: Way) -> f64 {
    let (start, before) = (Instant::now(), shop.requests.load(Relaxed));
    let client = |shop: Arc<Shop>| async move {
        while start.elapsed() < TURN {
            // Keys are random, and so land all over an index.
            let number = shop.requests.fetch_add(1, Relaxed).to_le_bytes();
            let key = &Fingerprint::of(&[&number]).to_string()[..36];
            match way {
                Way::ByHand => shop.by_hand(key).await.expect("Postgres answers"),
                Way::Layer => shop.through_the_layer(key).await.expect("Postgres answers"),
            }
        }
    };
    (0..clients).map(|_| client(shop.clone())).collect::<JoinSet<_>>().join_all().await;
    (shop.requests.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
}

async fn order(connection: &mut PgConnection) -> sqlx::Result<Stored> {
    let insert = sqlx::query_scalar("INSERT INTO orders (item) VALUES ($1) RETURNING id");
    let id: i64 = insert.bind(REQUEST).fetch_one(connection).await?;
    Ok(Stored::new(StatusCode::CREATED, format!("{id:064}")))
}

impl Shop {
    async fn by_hand(&self, key: &str) -> sqlx::Result<()> {
        let fingerprint = Fingerprint::of(&[REQUEST]);
        let mut transaction = self.pool.begin().await?;
        let take = sqlx::query("INSERT INTO keys VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let take = take.bind(ACCOUNT).bind(key).bind(&fingerprint.as_bytes()[..]);
        assert_eq!(take.execute(&mut *transaction).await?.rows_affected(), 1);
        let answer = order(&mut transaction).await?;
        let keep = "UPDATE keys SET status = 201, body = $3 WHERE account = $1 AND key = $2";
        let keep = sqlx::query(keep).bind(ACCOUNT).bind(key).bind(&answer.body[..]);
        keep.execute(&mut *transaction).await?;
        transaction.commit().await
    }

    async fn through_the_layer(&self, key: &str) -> sqlx::Result<()> {
        let pool = self.pool.clone();
        let handler = move |request: Request<_>| {
            let (pool, commit) = (pool.clone(), request.extensions().get::<Commit>().copied());
            async move {
                let mut transaction = pool.begin().await?;
                let answer = order(&mut transaction).await?;
                let parameter = commit.expect("the request has a key").parameter(&answer);
                sqlx::query(Commit::SQL).bind(parameter).execute(&mut *transaction).await?;
                transaction.commit().await?;
                Ok::<_, sqlx::Error>(Response::from(answer))
            }
        };
        let request = Request::post("/orders").header(Key::HEADER, key);
        let request = request.body(Full::new(Bytes::from(REQUEST))).expect("the key is valid");
        let response = self.layer.layer(service_fn(handler)).oneshot(request).await?;
        assert_eq!(response.status(), StatusCode::CREATED);
        Ok(())
    }
}
