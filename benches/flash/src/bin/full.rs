//! Makes a key, then retries an HTTP request under the default policy, with no origin or error body.
#![no_std]
#![no_main]

use core::hint::black_box;

use redrive::{Action, Answer, Call, Key, Policy, Safety, Tick};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    let (policy, safety) = (black_box(&Policy::DEFAULT), black_box(Safety::Keyed));
    let key = Key::from_entropy(input());
    let mut call = Call::new(policy, safety, input());
    let mut action = call.poll(Tick(input()));
    let succeeded = loop {
        action = match action {
            Action::Send { attempt, timeout } => {
                black_box((key.as_bytes(), timeout));
                let headers: &[(&[u8], &[u8])] = input();
                let outcome = policy.classify(safety, &Answer::new(input(), headers).at(input()));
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
