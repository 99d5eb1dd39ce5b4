//! Many calls that have failed once and are waiting, each in a task of its own.

use std::future::ready;
use std::io::{Error, ErrorKind};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use redrive_tokio::{Driver, Policy, Safety};

use crate::measure::{RUNTIME, row};

/// Each measurement has a process of its own, so that freed memory does not flatter the next.
pub(crate) const CHILD: &str = "sleep:";

const HOUR: Duration = Duration::from_secs(3600);

static FAILED: AtomicU32 = AtomicU32::new(0);

fn fail() -> std::future::Ready<Result<(), Error>> {
    FAILED.fetch_add(1, Relaxed);
    ready(Err(ErrorKind::ConnectionRefused.into()))
}

fn resident_bytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux's /proc");
    let kib = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
    kib.and_then(|kib| kib.parse::<f64>().ok()).expect("a resident size") * 1024.0
}

/// Prints the nanoseconds and the bytes for each call.
pub(crate) fn child(argument: &str) -> ExitCode {
    let (side, calls) = argument[CHILD.len()..].split_once(':').expect("a side and a count");
    let calls: u32 = calls.parse().expect("a count");
    let policy =
        Policy::DEFAULT.base_delay(HOUR).max_delay(HOUR).attempt_timeout(Duration::from_secs(30));
    let driver: &Driver = Box::leak(Box::new(Driver::new(policy)));
    let backoff = ExponentialBuilder::new().with_min_delay(HOUR).with_max_delay(HOUR).with_jitter();
    RUNTIME.block_on(async {
        let (began, before) = (Instant::now(), resident_bytes());
        for _ in 0..calls {
            if side == "ours" {
                tokio::spawn(driver.run(Safety::Read, |_| fail()));
            } else {
                let attempt =
                    async || tokio::time::timeout(Duration::from_secs(30), fail()).await?;
                tokio::spawn(attempt.retry(backoff));
            }
        }
        while FAILED.load(Relaxed) < calls {
            tokio::task::yield_now().await;
        }
        let each = |total: f64| total / f64::from(calls);
        println!("{} {}", each(began.elapsed().as_nanos() as f64), each(resident_bytes() - before));
    });
    ExitCode::SUCCESS
}

pub(crate) fn run() {
    for calls in [100_000, 1_000_000] {
        let [ours, peer] = ["ours", "peer"].map(|side| {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let output = child.arg(format!("{CHILD}{side}:{calls}")).output().unwrap().stdout;
            let figures = String::from_utf8(output).unwrap();
            Vec::from_iter(figures.split_whitespace().map(|figure| figure.parse::<f64>().unwrap()))
        });
        row(&format!("sleeping_{calls}_ns_each"), ours[0], Some(peer[0]));
        row(&format!("sleeping_{calls}_bytes_each"), ours[1], Some(peer[1]));
    }
}
