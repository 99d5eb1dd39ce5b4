//! The layer around a handler that does nothing, on a store of its own.

use std::convert::Infallible;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use redrive::Key;
use redrive_server::ledger::{Claim, Fingerprint, Record, Slot, State, Stored, Ticket};
use redrive_server::store::{MemoryStore, PostgresStore, RedisStore, SqliteStore};
use redrive_server::store::{Store, Swap, Swapped};
use redrive_server::{Commit, IdempotencyLayer, Ledger};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls, types::Type};
use tower::{Layer, ServiceExt, service_fn};

use crate::postgres_server::Postgres;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ACCOUNT: &str = "account";
const PATH: &str = "/v1/send";
const REQUEST: &[u8] = &[b'q'; 256];
const RESPONSE: &[u8] = &[b'a'; 64];

pub(crate) struct Subject {
    store: Arc<dyn Store>,
    layer: IdempotencyLayer,
    /// The connections on which handlers commit their answers, if they do.
    pool: Option<Arc<Pool>>,
    postgres: Option<Postgres>,
    _redis: Option<Redis>,
    _dir: TempDir,
}

struct Pool(Vec<Client>, AtomicUsize);

struct Redis(Child);

impl Drop for Redis {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Subject {
    pub(crate) async fn start(name: &str) -> Result<Self> {
        // Not the system's temporary folder, which may be in memory and make `fsync` free.
        let dir = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
        let (mut postgres, mut transactional, mut pool) = (None, None, None);
        let (store, redis): (Arc<dyn Store>, _) = match name {
            "postgres" | "transactional" => {
                let postgres = postgres.insert(Postgres::start());
                let store = PostgresStore::connect(&postgres.url()).await?;
                if name == "transactional" {
                    let clients = try_join_all((0..8).map(|_| connect(postgres))).await?;
                    pool = Some(Arc::new(Pool(clients, AtomicUsize::new(0))));
                    transactional = Some(Ledger::transactional(store.clone()));
                }
                (Arc::new(store), None)
            }
            "memory" => (Arc::new(MemoryStore::new()), None),
            "sqlite" => (Arc::new(SqliteStore::open(dir.path().join("keys.db"))?), None),
            "redis" => {
                start_redis(&dir).await.map(|(store, redis)| (Arc::new(store) as _, Some(redis)))?
            }
            _ => {
                return Err(format!(
                    "{name} is not memory, sqlite, redis, postgres or transactional"
                )
                .into());
            }
        };
        let ledger = transactional.unwrap_or_else(|| Ledger::new(store.clone()));
        let layer = IdempotencyLayer::new(ledger, |_| Some(ACCOUNT.into()));
        Ok(Self { store, layer, pool, postgres, _redis: redis, _dir: dir })
    }

    /// One request through the layer.
    pub(crate) async fn time(&self, key: Option<u64>, replayed: bool) -> Duration {
        let pool = self.pool.clone();
        let handler = move |request: Request<_>| {
            let commit = pool.clone().and_then(|pool| Some((pool, *request.extensions().get()?)));
            async move {
                if let Some((pool, commit)) = commit {
                    pool.commit(commit).await;
                }
                Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(RESPONSE))))
            }
        };
        let service = self.layer.layer(service_fn(handler));
        let mut request = Request::post(PATH).body(Full::new(Bytes::from(REQUEST))).unwrap();
        if let Some(key) = key {
            request.headers_mut().insert(Key::HEADER, key.into());
        }
        let start = Instant::now();
        let Ok(response) = service.oneshot(request).await;
        let time = start.elapsed();
        assert_eq!(response.status(), StatusCode::OK);
        assert_eq!(response.headers().contains_key("idempotent-replayed"), replayed);
        time
    }

    /// Writes the records that answered requests with these keys leave.
    pub(crate) async fn preload(&self, keys: Range<u64>, lifetime: Duration) -> Result<()> {
        let fingerprint = Fingerprint::request(&Method::POST, &Uri::from_static(PATH), REQUEST);
        let state = State::Answered(Stored::new(StatusCode::OK, RESPONSE));
        let record = Record { claim: Claim { fingerprint, ticket: Ticket([0; 16]) }, state };
        // In the order of their slots, so that filling a large store rewrites few pages.
        let mut slots: Vec<_> = keys.map(slot).collect();
        slots.sort_unstable();
        let put =
            async |slot| self.swap(slot, None, Some((record.encode(), lifetime))).await.map(drop);
        stream::iter(slots).map(Ok).try_for_each_concurrent(512, put).await
    }

    /// Does now what a preload would set off in the middle of the measurement.
    pub(crate) async fn settle(&self) -> Result<()> {
        let Some(postgres) = &self.postgres else { return Ok(()) };
        let client = connect(postgres).await?;
        client.batch_execute("VACUUM ANALYZE").await?;
        Ok(client.batch_execute("CHECKPOINT").await?)
    }

    pub(crate) async fn remove(&self, keys: Range<u64>) -> Result<()> {
        let remove = async |slot| match self.swap(slot, None, None).await? {
            Swapped::Found(record) => self.swap(slot, record, None).await.map(drop),
            _ => Err("an answer was not stored".into()),
        };
        stream::iter(keys).map(slot).map(Ok).try_for_each_concurrent(512, remove).await
    }

    pub(crate) async fn held(&self) -> Result<u64> {
        Ok(self.store.held().await?)
    }

    async fn swap(
        &self,
        slot: Slot,
        expected: Option<Bytes>,
        new: Option<(Bytes, Duration)>,
    ) -> Result<Swapped> {
        let read = Swap::read(slot, SystemTime::now().into());
        Ok(self.store.swap(Swap { expected, new, ..read }).await?)
    }
}

impl Pool {
    /// A transaction that holds nothing but the answer.
    async fn commit(&self, commit: Commit) {
        let client = &self.0[self.1.fetch_add(1, Relaxed) % self.0.len()];
        let answer = commit.parameter(&Stored::new(StatusCode::OK, RESPONSE));
        client.query_typed(Commit::SQL, &[(&answer, Type::BYTEA)]).await.unwrap();
    }
}

async fn connect(postgres: &Postgres) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(&postgres.url(), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

fn slot(key: u64) -> Slot {
    Slot::request(ACCOUNT, &Key::derive(key).unwrap())
}

async fn start_redis(dir: &TempDir) -> Result<(RedisStore, Redis)> {
    let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let redis = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--port", &port, "--save", ""])
        .args(["--appendonly", "yes", "--appendfsync", "always"])
        // The preload would set off a rewrite that runs on into the measurement.
        .args(["--auto-aof-rewrite-percentage", "0"])
        .current_dir(dir)
        .stdout(Stdio::null())
        .spawn()
        .map(Redis)
        .map_err(|error| format!("cannot start redis-server: {error}"))?;
    let url = format!("redis://127.0.0.1:{port}");
    for _ in 0..500 {
        if let Ok(store) = RedisStore::connect(&url).await {
            return Ok((store, redis));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok((RedisStore::connect(&url).await?, redis))
}
