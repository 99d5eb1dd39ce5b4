//! `docs/firmware.md` shows the rest of this file.

use core::time::Duration;

use redrive_embedded::http::{Connect, Request};
use redrive_embedded::{Checkpoint, Elapsed, Options, Retry, Safety};

pub(crate) async fn wake(
    client: &mut impl Connect,
    retained: &mut [u8; Checkpoint::LEN],
    slept: Duration,
    serial_number: u32,
    hardware_entropy: fn() -> Option<[u8; 16]>,
) -> Option<Duration> {
    let mut retry = Retry::embassy(serial_number).keys(hardware_entropy);
    if let Ok(checkpoint) = Checkpoint::from_bytes(retained) {
        retry.restore(&checkpoint, Elapsed::Slept(slept));
    }
    let request = Request::post("http://hub.local/alarms", b"door open")
        .options(Options::new(Safety::Keyed).resumable());
    let sleep = match retry.send(client, request, &mut [0; 512]).await {
        Ok(_response) => None,
        Err(error) => error.retry_in(),
    };
    *retained = retry.checkpoint().to_bytes();
    sleep
}
