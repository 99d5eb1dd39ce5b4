//! Sending the queue. `docs/firmware.md` shows the rest of this file.

use core::time::Duration;

use embedded_hal_async::delay::DelayNs;
use redrive_embedded::http::{Connect, Problem, Queue, Request, Stopped};
use redrive_embedded::{Options, Policy, Retry, Tick};

/// The server keeps each key for good, in a unique column beside its reading.
const POLICY: Policy = Policy::DEVICE.keys_never_expire();

/// Sends all the readings. If some are left, gives how long to leave the server alone.
pub async fn report<Q: Queue>(
    retry: &mut Retry<impl DelayNs, impl Fn() -> Tick, impl FnMut() -> Option<[u8; 16]>>,
    client: &mut impl Connect,
    url: &str,
    readings: &mut Q,
) -> Result<Option<Duration>, Q::Error> {
    let mut buffer = [0; 512];
    loop {
        // Each reading brings its own key and body.
        let request = Request::post(url, b"")
            .headers(&[("content-type", "application/json")])
            .options(Options::inferred().policy(&POLICY));
        let error = match retry.drain(client, request, readings, &mut buffer).await {
            Ok(()) => return Ok(None),
            Err(Stopped::Storage(error)) => return Err(error),
            Err(Stopped::Call(error)) => error,
        };
        match (error.retry_in(), error.last_error()) {
            (Some(wait), _) => return Ok(Some(wait)),
            // The server will never take this reading, which must not hold up the others.
            (None, Some(Problem::Status(400 | 413 | 422))) => readings.pop().await?,
            // Any other refusal, such as a 401, is for a person to mend, and loses nothing.
            (None, _) => return Ok(Some(Duration::from_secs(3600))),
        }
    }
}
