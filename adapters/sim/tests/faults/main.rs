//! The faulty server, as users test their own code with it.

mod checkout;
mod checks;
mod clients;
mod crashes;
mod operations;
mod replay;
mod sdk;
mod server;
#[path = "../../examples/sdk/shop.rs"]
mod shop;

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use redrive::{Effect, Key, Policy, Safety};
use redrive_sim::faults::{Check, FaultTest, FaultyServer, Reported, ServerFault, Trace};
use redrive_tokio::Driver;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn scripted(script: &str) -> FaultTest {
    let faults = script.split(',').map(|fault| fault.parse::<ServerFault>().unwrap());
    FaultTest::new().seeds(1).script(faults)
}

fn order(key: Option<&str>, body: &str) -> Request<Full<Bytes>> {
    let request =
        key.iter().fold(Request::post("http://shop/orders"), |r, key| r.header(Key::HEADER, *key));
    request.body(body.to_owned().into()).unwrap()
}

/// Sends once, and reads the response.
async fn fetch(
    server: &FaultyServer,
    request: Request<Full<Bytes>>,
) -> io::Result<Response<Bytes>> {
    let (head, body) = server.send(request).await?.into_parts();
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}

/// Sends once, and says what the outcome proves.
async fn post(
    server: &FaultyServer,
    url: &str,
    key: Option<&str>,
    body: &str,
) -> Result<(), Effect> {
    let mut request = order(key, body);
    *request.uri_mut() = url.parse().unwrap();
    match fetch(server, request).await {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) if response.status() == 429 => Err(Effect::NotApplied),
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Err(Effect::NotApplied),
        _ => Err(Effect::Unknown),
    }
}

/// Sends until it succeeds or has tried `attempts` times, with no wait.
async fn insist(
    server: &FaultyServer,
    attempts: u32,
    request: impl Fn(u32) -> Request<Full<Bytes>>,
) {
    for attempt in 0..attempts {
        if fetch(server, request(attempt)).await.is_ok_and(|it| it.status().is_success()) {
            break;
        }
    }
}

fn driver(server: &FaultyServer) -> Driver {
    Driver::new(server.retry(Policy::DEFAULT)).direct()
}

async fn keyed_order(server: &FaultyServer, driver: &Driver, body: &str) -> impl Reported + use<> {
    let mut request = order(None, body);
    request.extensions_mut().insert(Safety::Keyed);
    driver.send(request, |request| server.send(request)).await
}

fn failed(trace: &Trace) -> Vec<Check> {
    trace.violations.iter().map(|violation| violation.check).collect()
}
