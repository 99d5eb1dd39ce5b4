//! Every std adapter against real sockets. A test runs on all of them at once.

mod bodies;
mod cancel;
mod downloads;
mod hooks;
mod nesting;
mod redirects;
mod responses;
mod resume;
mod safety;
mod sharing;
mod timeouts;
mod tls;
mod tokens;

use std::time::Duration;

use http::Request;
use http::request::Builder;
use redrive::Policy;
use redrive_tests::{Adapter, FaultServer, Step};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The default rules, with short waits. Only a test of a timeout shortens that.
const QUICK: Policy = Policy::DEFAULT.base_delay(ms(2)).max_delay(ms(10));
/// Long enough that a busy machine still answers in time.
const TIMEOUT: Duration = ms(1000);

/// A 429 that proves that the request was not applied.
fn throttled() -> Step {
    Step::status(429).header("retry-after", "0")
}

fn get(server: &FaultServer) -> Builder {
    Request::get(server.url("/call"))
}

fn buffered(server: &FaultServer) -> Builder {
    get(server).extension(redrive_std::Reading::Buffered)
}

fn post(server: &FaultServer) -> Builder {
    Request::post(server.url("/call"))
}

async fn each<F>(test: impl Fn(Adapter) -> F)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    each_of(Adapter::ALL, test).await;
}

/// For what only an adapter that sees every hop can do.
async fn each_direct<F>(test: impl Fn(Adapter) -> F)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    each_of(Adapter::ALL.into_iter().filter(|adapter| adapter.is_direct()), test).await;
}

async fn each_of<F>(adapters: impl IntoIterator<Item = Adapter>, test: impl Fn(Adapter) -> F)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let runs =
        Vec::from_iter(adapters.into_iter().map(|adapter| (adapter, tokio::spawn(test(adapter)))));
    for (adapter, run) in runs {
        let result = run.await.unwrap_or_else(|_| panic!("failed through {adapter:?}"));
        result.unwrap_or_else(|error| panic!("failed through {adapter:?}: {error:#}"));
    }
}

/// Waits for something that another thread is about to do.
async fn until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(ms(5)).await;
    }
    panic!("it never happened");
}
