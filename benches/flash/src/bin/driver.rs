//! Retries a fallible step with redrive-embedded's async driver, without an origin.
#![no_std]
#![no_main]

use core::future::poll_fn;
use core::hint::black_box;
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use embedded_hal_async::delay::DelayNs;
use redrive_bench_flash::{image, input};
use redrive_embedded::{Policy, Retry, Safety, Tick, Unshared};

image!(work);

async fn event() {
    poll_fn(|_| if input() { Poll::Ready(()) } else { Poll::Pending }).await;
}

struct Delay;

impl DelayNs for Delay {
    async fn delay_ns(&mut self, ns: u32) {
        black_box(ns);
        event().await;
    }
}

fn work() {
    let retry = Retry::new(Delay, || Tick(input()), input());
    let mut retry = retry.policy(*black_box(&Policy::DEFAULT)).origin(Unshared);
    let mut call = pin!(retry.call(black_box(Safety::Read), async |_| {
        event().await;
        input::<Option<u8>>().ok_or(())
    }));
    let succeeded = loop {
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            break result.is_ok();
        }
    };
    black_box(succeeded);
}
