//! A router behind the layer, whose store can be made to fail.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::{Router, routing::any};
use http::HeaderMap;
use http_body_util::BodyExt;
use redrive::UnixTime;
use redrive_server::ledger::{Rules, Slot};
use redrive_server::store::{MemoryStore, Page, Reply, Store, StoreError, Swap, Swapped};
use redrive_server::{IdempotencyLayer, Ledger};
use tower::ServiceExt;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Link {
    #[default]
    Up,
    Down,
    LosesReplies,
    Hangs,
    /// Takes reservations, and no answer of any size.
    DropsLargeWrites,
}

#[derive(Default)]
pub(crate) struct Flaky {
    pub(crate) memory: MemoryStore,
    link: Mutex<Link>,
    pub(crate) swaps: AtomicUsize,
}

impl Store for Flaky {
    fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        self.swaps.fetch_add(1, SeqCst);
        let link = *self.link.lock().unwrap();
        Box::pin(async move {
            let large = swap.new.as_ref().is_some_and(|(bytes, _)| bytes.len() > 1000);
            if link == Link::Down || link == Link::DropsLargeWrites && large {
                return Err(StoreError::new("down"));
            }
            let swapped = self.memory.swap(swap).await;
            match link {
                Link::LosesReplies => Err(StoreError::new("reset")),
                Link::Hangs => std::future::pending().await,
                _ => swapped,
            }
        })
    }

    fn held(&self) -> Reply<'_, u64> {
        self.memory.held()
    }

    fn list(&self, from: Option<bytes::Bytes>) -> Reply<'_, Option<Page>> {
        self.memory.list(from)
    }
}

#[derive(Clone)]
pub(crate) struct Shop {
    pub(crate) store: Arc<Flaky>,
    pub(crate) ledger: Ledger,
    pub(crate) router: Router,
    runs: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    pub(crate) trailers: Option<HeaderMap>,
}

impl Shop {
    pub(crate) fn new() -> Self {
        let (store, start) = (Arc::new(Flaky::default()), tokio::time::Instant::now());
        let ledger = Ledger::new(store.clone())
            .clock(move || UnixTime::from_millis(start.elapsed().as_millis() as i64));
        Self { store, ledger, router: Router::new(), runs: Arc::default() }
    }

    pub(crate) fn rules(self, rules: Rules) -> Self {
        Self { ledger: self.ledger.rules(rules), ..self }
    }

    pub(crate) fn with(self, change: impl FnOnce(Ledger) -> Ledger) -> Self {
        Self { ledger: change(self.ledger), ..self }
    }

    pub(crate) fn layer(&self) -> IdempotencyLayer {
        IdempotencyLayer::new(self.ledger.clone(), |head| {
            Some(head.headers.get("account")?.to_str().ok()?.to_owned())
        })
    }

    /// The handler is told which run this is, from 1.
    pub(crate) fn serving<F>(
        self,
        handler: impl Fn(usize) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let layer = self.layer();
        self.behind(layer, handler)
    }

    pub(crate) fn behind<F>(
        self,
        layer: IdempotencyLayer,
        handler: impl Fn(usize) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let runs = self.runs.clone();
        let counted = move || {
            let response = handler(runs.fetch_add(1, SeqCst) + 1);
            async { response.await.into_response() }
        };
        Self { router: Router::new().route("/{*path}", any(counted)).layer(layer), ..self }
    }

    pub(crate) fn link(&self, link: Link) {
        *self.store.link.lock().unwrap() = link;
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    pub(crate) fn send(&self, request: Request) -> impl Future<Output = Answer> + use<> {
        let response = self.router.clone().oneshot(request);
        async {
            let (head, body) = response.await.unwrap().into_parts();
            let body = body.collect().await.unwrap();
            let trailers = body.trailers().cloned();
            let body = String::from_utf8(body.to_bytes().into()).unwrap();
            Answer { status: head.status.as_u16(), headers: head.headers, body, trailers }
        }
    }

    pub(crate) fn pay(&self, key: &str) -> impl Future<Output = Answer> + use<> {
        self.send(request("POST /pay", "ada", key, "5"))
    }
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The status and `error.code`.
    pub(crate) fn error(&self) -> String {
        let json: serde_json::Value = serde_json::from_str(&self.body).expect(&self.body);
        format!("{} {}", self.status, json["error"]["code"].as_str().unwrap())
    }
}

pub(crate) fn request(line: &str, account: &str, key: &str, body: impl Into<Body>) -> Request {
    let (method, uri) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(uri);
    request.header("account", account).header("idempotency-key", key).body(body.into()).unwrap()
}

pub(crate) fn slot(key: &str) -> Slot {
    Slot::request("ada", &key.parse().unwrap())
}

pub(crate) async fn receipt(run: usize) -> String {
    format!("receipt {run}")
}

pub(crate) async fn seconds(count: u64) {
    tokio::time::sleep(Duration::from_secs(count)).await;
}

pub(crate) async fn receipt_after(wait: u64, run: usize) -> String {
    seconds(wait).await;
    receipt(run).await
}
