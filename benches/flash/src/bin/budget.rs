//! The `backoff` image, with an origin's retry budget and shared pause.
#![no_std]
#![no_main]

use core::hint::black_box;

use redrive::{Action, Call, Origin, Outcome, Policy, Safety, Tick};
use redrive_bench_flash::{image, input};

image!(work);

static ORIGIN: Origin = Origin::new();

fn work() {
    let origin = black_box(&ORIGIN);
    let mut call = Call::new(black_box(&Policy::DEFAULT), black_box(Safety::Read), input());
    let mut action = origin.poll(&mut call, Tick(input()));
    let succeeded = loop {
        action = match action {
            Action::Send { attempt, timeout } => {
                black_box(timeout);
                let outcome = if input() { Outcome::SUCCESS } else { Outcome::UNCLASSIFIED };
                origin.report(&mut call, attempt, outcome, Tick(input()))
            }
            Action::Sleep(wait) => {
                black_box(wait);
                origin.poll(&mut call, Tick(input()))
            }
            Action::Done => break true,
            Action::GiveUp(_) => break false,
        }
    };
    black_box(succeeded);
}
