//! How many seeds a second a `FaultTest` runs on one core, through each way to reach its server.

use std::time::Instant;

use redrive::{Effect, Policy, Safety};
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_reqwest::RetryMiddleware;
use redrive_sim::faults::{FaultTest, FaultyServer, Reported};
use redrive_tokio::{Body, Driver, RetryLayer};
use tower::{Layer, ServiceExt};

const URL: &str = "http://shop/orders";
const ORDER: &str = r#"{"item": 7}"#;
/// The calls in one test.
const SIZES: [u64; 3] = [1, 100, 1000];

fn order() -> http::Request<Body> {
    http::Request::post(URL).extension(Safety::Keyed).body(ORDER.into()).expect("a valid request")
}

fn main() {
    println!("| seeds a second, through | 1 call | 100 calls | 1,000 calls |\n|---|--:|--:|--:|");
    row("`Driver::send`", async |server| {
        let driver = Driver::new(server.retry(Policy::DEFAULT));
        driver.send(order(), |request| server.send(request)).await
    });
    row("tower", async |server| {
        RetryLayer::new(server.retry(Policy::DEFAULT)).layer(server.clone()).oneshot(order()).await
    });
    let reqwest = reqwest::Client::new();
    row("reqwest-middleware", async |server| {
        let retry = RetryMiddleware::new(server.retry(Policy::DEFAULT));
        let stack = reqwest_middleware::ClientBuilder::new(reqwest.clone()).with(retry);
        let client = stack.with(server.clone()).build();
        client.post(URL).body(ORDER).with_extension(Safety::Keyed).send().await
    });
    row("embedded-nal-async", async |server| -> Result<(), Effect> {
        let retry =
            redrive_embedded::Retry::new(server.clone(), || server.tick(), server.random() as u32);
        let mut retry = retry.keys(|| Some(u128::from(server.random()).to_le_bytes()));
        let request =
            redrive_embedded::http::Request::post(URL, ORDER.as_bytes()).options(Safety::Keyed);
        let (mut client, mut buffer) = (HttpClient::new(server, server), [0; 512]);
        retry
            .send(&mut client, request, &mut buffer)
            .await
            .map(drop)
            .map_err(|error| error.effect())
    });
}

fn row<R: Reported>(name: &str, call: impl AsyncFn(&FaultyServer) -> R) {
    let cells = SIZES.map(|calls| {
        let seeds = 20_000 / calls;
        let timed = |_| {
            let began = Instant::now();
            let checked = FaultTest::new().seeds(seeds).check(async |server| {
                for _ in 0..calls {
                    server.call(call(&server)).await;
                }
            });
            checked.expect("the client is correct");
            began.elapsed()
        };
        let best = (0..3).map(timed).min().expect("three runs");
        format!("{:.0}", seeds as f64 / best.as_secs_f64())
    });
    println!("| {name} | {} |", cells.join(" | "));
}
