//! Retries a fallible step with backon's jittered backoff.
#![no_std]
#![no_main]

use core::hint::black_box;

use backon::{BackoffBuilder, ExponentialBuilder};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    // Set one by one, which makes a smaller image than a whole builder behind `black_box`.
    let policy = ExponentialBuilder::new().with_jitter().with_max_times(input());
    let policy = policy.with_min_delay(input()).with_max_delay(input());
    let mut backoff = policy.with_jitter_seed(input()).build();
    let succeeded = loop {
        if input() {
            break true;
        }
        let Some(wait) = backoff.next() else { break false };
        black_box(wait);
    };
    black_box(succeeded);
}
