//! Wakes from deep sleep and retries a keyed HTTP request, with the core and no driver.
#![no_std]
#![no_main]

use core::hint::black_box;

use redrive::{Action, Answer, Call, Checkpoint, Elapsed, Identity, Key, Policy, Safety, Tick};
use redrive_bench_flash::{image, input};

image!(work);

fn work() {
    let (policy, safety) = (black_box(&Policy::DEVICE), black_box(Safety::Keyed));
    let restore = |stored: Checkpoint| stored.restore(Elapsed::Uptime(input()), Tick(input()));
    let mut uplink = Checkpoint::from_bytes(input()).map(restore).unwrap_or_default();
    let mut call = Call::new(policy, safety, input());
    let identity = Identity::new(None, input());
    let Ok(entropy) = uplink.resume(&mut call, identity, Tick(input())) else { return };
    let entropy = entropy.unwrap_or(input());
    let key = Key::from_entropy(entropy);
    loop {
        match uplink.poll(&mut call, Tick(input())) {
            Action::Send { attempt, timeout } => {
                black_box((key.as_bytes(), timeout));
                let headers: &[(&[u8], &[u8])] = input();
                let outcome = policy.classify(safety, &Answer::new(input(), headers));
                let _ = uplink.report(&mut call, attempt, outcome, Tick(input()));
            }
            Action::Sleep(wait) => _ = black_box(wait),
            Action::Done | Action::GiveUp(_) => break,
        }
    }
    uplink.keep(&call, identity, Some(entropy), Tick(input()));
    black_box(uplink.checkpoint(Tick(input())).at(input()).to_bytes());
}
