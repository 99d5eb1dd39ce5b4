//! Two providers that count what they really deliver: `/keyed` honours keys, `/keyless` does not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing::post};
use serde_json::Value;

#[derive(Default)]
struct Books {
    requests: BTreeMap<u64, u64>,
    keys: BTreeSet<Vec<u8>>,
    deliveries: BTreeMap<u64, Vec<String>>,
}

pub(crate) struct Providers {
    pub(crate) keyed: String,
    pub(crate) keyless: String,
    books: Arc<Mutex<Books>>,
    _runtime: tokio::runtime::Runtime,
}

impl Providers {
    /// `script` is given the mail's number and how many requests for it came before, and names the
    /// status. A 202 or a 502 delivers.
    pub(crate) fn start(script: impl Fn(u64, u64) -> u16 + Clone + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let books = Arc::<Mutex<Books>>::default();
        let (shared, base) = (books.clone(), url.clone());
        let receive = async move |Path(name): Path<String>,
                                  headers: HeaderMap,
                                  Json(mail): Json<Value>| {
            let status = {
                let number = mail["template_params"]["number"].as_u64().unwrap();
                let mut books = shared.lock().unwrap();
                let earlier = books.requests.entry(number).or_default();
                let status = script(number, *earlier);
                *earlier += 1;
                let key = headers["idempotency-key"].as_bytes().to_vec();
                if matches!(status, 202 | 502) && (name == "keyless" || books.keys.insert(key)) {
                    books.deliveries.entry(number).or_default().push(format!("{base}/{name}"));
                }
                status
            };
            // Time for a kill to fall between the delivery and its answer.
            tokio::time::sleep(Duration::from_millis(2)).await;
            StatusCode::from_u16(status).unwrap()
        };
        runtime.spawn(
            axum::serve(listener, Router::new().route("/{name}", post(receive))).into_future(),
        );
        Self {
            keyed: format!("{url}/keyed"),
            keyless: format!("{url}/keyless"),
            books,
            _runtime: runtime,
        }
    }

    pub(crate) fn options(&self) -> [&str; 4] {
        ["--provider", &self.keyed, "--keyless-provider", &self.keyless]
    }

    /// The provider of each copy of this mail that went out.
    pub(crate) fn deliveries(&self, number: u64) -> Vec<String> {
        self.books.lock().unwrap().deliveries.get(&number).cloned().unwrap_or_default()
    }
}
