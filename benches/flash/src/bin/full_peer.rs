//! Makes a key with uuid, then retries with backon, and reads `Retry-After` as seconds or with
//! date_header. It is handed the header's value, and has no rule about what is safe to repeat.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    let mut key = [0; uuid::fmt::Hyphenated::LENGTH];
    uuid::Builder::from_random_bytes(input()).into_uuid().hyphenated().encode_lower(&mut key);
    // Set one by one, which makes a smaller image than a whole builder behind `black_box`.
    let policy = ExponentialBuilder::new().with_jitter().with_max_times(input());
    let policy = policy.with_min_delay(input()).with_max_delay(input());
    let mut backoff = policy.with_jitter_seed(input()).build();
    let succeeded = loop {
        black_box(&key);
        match input::<u16>() {
            200..300 => break true,
            408 | 429 | 500.. => {}
            _ => break false,
        }
        let Some(wait) = backoff.next() else { break false };
        black_box(retry_after(input(), input()).unwrap_or(wait));
    };
    black_box(succeeded);
}

fn retry_after(value: &str, unix_now: u64) -> Option<Duration> {
    let until = || Some(date_header::parse(value.as_bytes()).ok()?.saturating_sub(unix_now));
    value.parse().ok().or_else(until).map(Duration::from_secs)
}
