//! Retries a fallible step with backon's jittered backoff.
#![no_std]
#![no_main]

use core::hint::black_box;

use backon::{BackoffBuilder, ExponentialBuilder};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    let policy = black_box(&const { ExponentialBuilder::new().with_jitter() });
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
