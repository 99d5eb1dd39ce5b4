//! Can panic, which the search for symbols must notice.
#![no_std]
#![no_main]

use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    core::hint::black_box(input::<&[u8]>()[0]);
}
