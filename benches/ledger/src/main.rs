//! `cargo run --release -p redrive-bench-ledger [-- bodies memory sqlite redis postgres transactional]`
//!
//! The two sizes of a store take turns, round by round, so that noise falls on both alike. Each
//! round's keys are removed after it, so that the sizes stay as stated.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

mod bodies;
#[path = "../../../adapters/server/tests/stores/postgres_server.rs"]
mod postgres_server;
mod subject;

use subject::{Result, Subject};

const SIZES: [u64; 2] = [1_000, 1_000_000];
const ROUNDS: u64 = 15;
/// Requests in a round that go one at a time, and that go `CLIENTS` at a time.
const SERIAL: u64 = 100;
const PARALLEL: u64 = 512;
const CLIENTS: usize = 64;
const EXPIRING: u64 = 10_000;

#[derive(Default)]
struct Samples {
    keyless: Vec<Duration>,
    first: Vec<Duration>,
    replay: Vec<Duration>,
    parallel: Vec<Duration>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut stores: Vec<_> = std::env::args().skip(1).collect();
    if stores.is_empty() {
        stores = ["bodies", "memory", "sqlite", "redis", "postgres", "transactional"]
            .map(String::from)
            .into();
    }
    if stores.iter().any(|name| name == "bodies") {
        bodies::measure().await;
        stores.retain(|name| name != "bodies");
    }
    println!(
        "| store | live keys | no key, µs | first, µs | first p99, µs | replay, µs | first, per second | expired keys left |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for store in stores {
        let mut subjects = Vec::new();
        for size in SIZES {
            let subject = Subject::start(&store).await?;
            subject.preload(0..size, Duration::from_secs(24 * 3600)).await?;
            subject.settle().await?;
            subjects.push((size, subject, Samples::default()));
        }
        for round in 0..ROUNDS {
            for (size, subject, samples) in &mut subjects {
                measure(subject, *size, round, samples).await?;
            }
        }
        for (size, subject, mut samples) in subjects {
            let micros = |times: &mut [Duration], percent| quantile(times, percent) * 1e6;
            println!(
                "| {store} | {size} | {:.2} | {:.1} | {:.0} | {:.1} | {:.0} | {} |",
                micros(&mut samples.keyless, 50),
                micros(&mut samples.first, 50),
                micros(&mut samples.first, 99),
                micros(&mut samples.replay, 50),
                PARALLEL as f64 / quantile(&mut samples.parallel, 50),
                expired_left(&subject, size).await?,
            );
        }
    }
    Ok(())
}

async fn measure(subject: &Subject, size: u64, round: u64, samples: &mut Samples) -> Result<()> {
    let new = size + round * (SERIAL + PARALLEL);
    for n in 0..SERIAL {
        samples.keyless.push(subject.time(None, false).await);
        samples.first.push(subject.time(Some(new + n), false).await);
        // Slots are hashes, so neighbouring numbers lie all over the store.
        samples.replay.push(subject.time(Some((round * SERIAL + n) % size), true).await);
    }
    let (start, keys) = (Instant::now(), new + SERIAL..new + SERIAL + PARALLEL);
    let send = async |key| _ = subject.time(Some(key), false).await;
    stream::iter(keys.clone()).for_each_concurrent(CLIENTS, send).await;
    samples.parallel.push(start.elapsed());
    subject.remove(new..keys.end).await
}

/// Lets `EXPIRING` keys expire, and counts those still there after a tenth as many new requests
/// and two seconds.
async fn expired_left(subject: &Subject, size: u64) -> Result<u64> {
    let (lifetime, start, new) = (Duration::from_secs(2), u64::MAX / 2, EXPIRING / 10);
    subject.preload(start..start + EXPIRING, lifetime).await?;
    tokio::time::sleep(lifetime + Duration::from_millis(10)).await;
    let send = async |key| _ = subject.time(Some(key), false).await;
    stream::iter(start - new..start).for_each_concurrent(CLIENTS, send).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    Ok(subject.held().await? - size - new)
}

fn quantile(times: &mut [Duration], percent: usize) -> f64 {
    times.select_nth_unstable(times.len() * percent / 100).1.as_secs_f64()
}
