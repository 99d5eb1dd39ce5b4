//! The probe for `redrive-embedded`, with reqwless on the host's sockets.

use std::future::pending;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use embedded_hal_async::delay::DelayNs;
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::http::{Request, Response};
use redrive_embedded::{Effect, Options, Retry, Tick};
use std_embedded_nal_async::Stack;
use tokio::time::sleep;

use crate::call::{Call, Learnt};

/// A host can spare what the std adapters allow a response.
const BUFFER_SIZE: usize = 16 << 20;

struct Delay;

impl DelayNs for Delay {
    async fn delay_ns(&mut self, ns: u32) {
        sleep(Duration::from_nanos(ns.into())).await;
    }
}

fn entropy<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).ok().map(|()| bytes)
}

pub(crate) fn probe(call: &Call) -> Result<Learnt> {
    let headers: Vec<_> = call.headers.iter().map(|(n, v)| (n.as_str(), v.as_str())).collect();
    let cancel = async {
        match call.cancel_after_ms {
            Some(delay) => sleep(Duration::from_millis(delay)).await,
            None => pending().await,
        }
    };
    let request =
        Request::new(&*call.method, &call.url).headers(&headers).body(call.body.as_bytes());
    let request = request.options(Options::inferred().cancel(cancel));

    let boot = Instant::now();
    let seed = u32::from_le_bytes(entropy().context("no entropy")?);
    let mut retry = Retry::new(Delay, || Tick(boot.elapsed().as_millis() as u32), seed)
        .policy(call.policy()?)
        .wall_clock(|| Some(SystemTime::now().into()))
        .keys(entropy);
    let (stack, mut buffer) = (Stack::default(), vec![0; BUFFER_SIZE]);
    let mut client = HttpClient::new(&stack, &stack);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let result = runtime.block_on(retry.send(&mut client, request, &mut buffer));

    let (response, attempts, error) = match &result {
        Ok(response) => (Some(response), response.attempts(), None),
        Err(error) => (error.response(), error.attempts(), Some(error)),
    };
    Ok(Learnt {
        ok: result.is_ok(),
        status: response.map(Response::status),
        body: response.map(|response| String::from_utf8_lossy(response.body()).into()),
        attempts,
        effect: error.map_or(Effect::Applied, |error| error.effect()),
        reason: error.map(|error| error.reason()),
        retry_after_ms: error.and_then(|error| error.hint()).map(|hint| hint.as_millis()),
    })
}
