//! JavaScript's clock, which stands in for tokio's on `wasm32-unknown-unknown`.

use gloo_timers::future::TimeoutFuture;
use redrive_std::adapter::Timer;
use web_time::Instant;

/// `setTimeout` rings at once if it is given more milliseconds than this.
const LONGEST: u128 = i32::MAX as u128;

/// The timer of the page or worker. It has tokio's name, so that adapters need only one.
#[derive(Clone, Copy, Debug)]
pub struct Tokio;

impl Timer for Tokio {
    async fn sleep_until(until: Instant) {
        // A timeout is in whole milliseconds, and may ring a little early.
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            TimeoutFuture::new(LONGEST.min(left.as_millis() + 1) as u32).await;
        }
    }
}
