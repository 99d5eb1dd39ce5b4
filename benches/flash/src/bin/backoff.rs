//! Retries a fallible step with jittered backoff.
#![no_std]
#![no_main]

use core::hint::black_box;

use redrive::{Action, Call, Outcome, Policy, Safety, Tick};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    let mut call = Call::new(black_box(&Policy::DEFAULT), black_box(Safety::Read), input());
    let mut action = call.poll(Tick(input()));
    let succeeded = loop {
        action = match action {
            Action::Send { attempt, timeout } => {
                black_box(timeout);
                let outcome = if input() { Outcome::SUCCESS } else { Outcome::UNCLASSIFIED };
                call.report(attempt, outcome, Tick(input()))
            }
            Action::Sleep(wait) => {
                black_box(wait);
                call.poll(Tick(input()))
            }
            Action::Done => break true,
            Action::GiveUp(_) => break false,
        }
    };
    black_box(succeeded);
}
