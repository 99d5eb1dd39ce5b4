//! Sends a mail through a local API that fails three times, and counts what was really delivered.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use redrive_server::store::MemoryStore;
use redrive_server::{IdempotencyLayer, Ledger};
use redrive_ureq::{Client, Effect, Policy, Report, Retry, Safety, http, ureq};

fn main() -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let mail = r#"{"to": "zoe@example.com", "subject": "Your receipt"}"#;

    println!("A send with a key. The API answers 503, loses an answer, then asks for a wait.");
    let api = runtime.block_on(Api::start(0))?;
    let request = http::Request::post(api.url("/v1/send")).extension(Safety::Keyed).body(mail)?;
    let (effect, _) = call(request);
    println!("Mails that the server delivered: {}\n", api.work.load(SeqCst));
    ensure!(effect == Effect::Applied && api.work.load(SeqCst) == 1);

    for (fault, what) in [(0, "The API answers 503"), (1, "The API loses its answer")] {
        println!("A create with no key. {what}.");
        let api = runtime.block_on(Api::start(fault))?;
        let (effect, attempts) = call(http::Request::post(api.url("/v1/drafts")).body(mail)?);
        println!("Drafts that the server created: {}\n", api.work.load(SeqCst));
        ensure!(effect == Effect::Unknown && attempts == 1);
    }
    println!("The caller cannot tell those two apart, so redrive sends neither again.");
    Ok(())
}

/// Makes one call and prints its timeline.
fn call(request: http::Request<&'static str>) -> (Effect, u32) {
    let began = Instant::now();
    let say = move |what: &dyn std::fmt::Display| {
        println!("  {:>5.2} s  {what}", began.elapsed().as_secs_f64());
    };
    let retry = Retry::new(Policy::DEFAULT).on_retry(move |event| say(event));
    let client = Client::new(ureq::Agent::config_builder().proxy(None).build(), retry);
    let report = match client.send(request) {
        Ok(response) => response.extensions().get::<Report>().expect("redrive adds one").clone(),
        Err(error) => error.report().clone(),
    };
    say(&report);
    (report.effect(), report.attempts())
}

/// A mail API behind redrive's idempotency layer, with a bad network in front of it.
struct Api {
    address: SocketAddr,
    work: Arc<AtomicU32>,
}

impl Api {
    /// Its requests meet the faults from `first_fault` on.
    async fn start(first_fault: u32) -> Result<Self> {
        let work = Arc::new(AtomicU32::new(0));
        let handler = async |State(work): State<Arc<AtomicU32>>| {
            (StatusCode::ACCEPTED, format!(r#"{{"id": {}}}"#, work.fetch_add(1, SeqCst)))
        };
        let once =
            IdempotencyLayer::new(Ledger::new(MemoryStore::new()), |_| Some("demo".to_owned()));
        let app = axum::Router::new()
            .route("/v1/send", post(handler).layer(once))
            .route("/v1/drafts", post(handler))
            .layer(from_fn_with_state(Arc::new(AtomicU32::new(first_fault)), faults))
            .with_state(Arc::clone(&work));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, app).into_future());
        Ok(Self { address, work })
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

async fn faults(State(next_fault): State<Arc<AtomicU32>>, request: Request, api: Next) -> Response {
    match next_fault.fetch_add(1, SeqCst) {
        0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        1 => {
            api.run(request).await;
            // This ends the connection's task, and so closes the socket with no answer.
            std::panic::resume_unwind(Box::new(()))
        }
        2 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        _ => api.run(request).await,
    }
}
