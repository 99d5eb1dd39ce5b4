//! Sends a batch through nginx's `limit_req`, and prints a table. It needs `nginx` on the path.
//!
//! The runs mostly wait, so they go side by side, each with its own thread, client and limiter.

mod nginx;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use redrive_reqwest::{Policy, RetryMiddleware};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tokio::task::JoinSet;

use self::nginx::{Limiter, Nginx};

const CALLS: u32 = 2000;
const AT_A_TIME: u32 = 64;
const RATE: u32 = 50;

#[derive(Clone, Copy)]
enum Subject {
    Default,
    Paced,
    Declared,
    Peer,
}

impl Subject {
    fn name(self) -> &'static str {
        match self {
            Self::Default => "redrive",
            Self::Paced => "redrive, `shared_pause(true)`",
            Self::Declared => "redrive, rate declared",
            Self::Peer => "reqwest-retry",
        }
    }

    fn client(self) -> Result<ClientWithMiddleware> {
        let stack = ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?);
        let declared = Policy::DEFAULT.rate(RATE, Duration::from_secs(1));
        // As in reqwest-retry's README.
        let backoff = ExponentialBackoff::builder().build_with_max_retries(3);
        Ok(match self {
            Self::Default => stack.with(RetryMiddleware::default()),
            Self::Paced => stack.with(RetryMiddleware::new(Policy::DEFAULT.shared_pause(true))),
            Self::Declared => stack.with(RetryMiddleware::new(declared)),
            Self::Peer => stack.with(RetryTransientMiddleware::new_with_policy(backoff)),
        }
        .build())
    }
}

/// How many calls failed, and how long all took. Each has a path of its own.
#[tokio::main(flavor = "current_thread")]
async fn batch(client: ClientWithMiddleware, url: String) -> (u32, Duration) {
    let (began, next, mut workers) = (Instant::now(), Arc::new(AtomicU32::new(0)), JoinSet::new());
    for _ in 0..AT_A_TIME {
        let (client, url, next) = (client.clone(), url.clone(), Arc::clone(&next));
        workers.spawn(async move {
            let mut failed = 0;
            while let call @ ..CALLS = next.fetch_add(1, Relaxed) {
                let response = client.get(format!("{url}{call}")).send().await;
                failed += u32::from(!response.is_ok_and(|response| response.status() == 200));
            }
            failed
        });
    }
    (workers.join_all().await.into_iter().sum(), began.elapsed())
}

fn main() -> Result<()> {
    let mut runs = Vec::new();
    for (burst, status) in [(20, 429), (20, 503), (0, 429), (0, 503)] {
        let limiter = Limiter { rate: RATE, burst, status };
        runs.extend(
            [Subject::Default, Subject::Paced, Subject::Declared, Subject::Peer]
                .map(|it| (limiter, it)),
        );
    }
    let nginx = Nginx::start(&runs.iter().map(|run| run.0).collect::<Vec<_>>())?;
    let mut batches = Vec::new();
    for (n, (_, subject)) in runs.iter().enumerate() {
        let (client, url) = (subject.client()?, nginx.url(n));
        batches.push(std::thread::spawn(move || batch(client, url)));
        // So that one run's first burst does not slow another's.
        std::thread::sleep(Duration::from_millis(300));
    }
    println!("| burst | status | client | failed | refused | time | over the least |");
    println!("|--:|--:|---|--:|--:|--:|--:|");
    for (n, ((limiter, subject), batch)) in runs.into_iter().zip(batches).enumerate() {
        let (failed, took) = batch.join().map_err(|_| anyhow!("a batch panicked"))?;
        let (Limiter { rate, burst, status }, took) = (limiter, took.as_secs_f64());
        let least = f64::from(CALLS - burst - 1) / f64::from(rate);
        println!(
            "| {burst} | {status} | {} | {failed} | {} | {took:.1} s | {:.2} |",
            subject.name(),
            nginx.refusals(n)?,
            took / least,
        );
    }
    Ok(())
}
