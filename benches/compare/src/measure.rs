//! Medians of interleaved runs.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Instant;

use tokio::runtime::{Builder, Runtime};

const RUNS: usize = 101;

/// Does some work this many times.
pub(crate) type Side<'a> = Box<dyn FnMut(u32) + 'a>;

pub(crate) fn repeat<'a, T>(mut work: impl FnMut() -> T + 'a) -> Side<'a> {
    Box::new(move |rounds| (0..rounds).for_each(|_| drop(black_box(work()))))
}

pub(crate) static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("a runtime"));

pub(crate) fn repeat_async<'a, T>(mut work: impl AsyncFnMut() -> T + 'a) -> Side<'a> {
    Box::new(move |rounds| {
        RUNTIME.block_on(async {
            for _ in 0..rounds {
                black_box(work().await);
            }
        });
    })
}

/// Each side's median nanoseconds for one round.
pub(crate) fn medians<const N: usize>(rounds: u32, mut sides: [Side<'_>; N]) -> [f64; N] {
    let mut times = [(); N].map(|()| Vec::new());
    for run in 0..RUNS {
        for side in (0..N).map(|turn| (turn + run) % N) {
            let began = Instant::now();
            sides[side](rounds);
            times[side].push(began.elapsed().as_secs_f64() * 1e9 / f64::from(rounds));
        }
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[RUNS / 2]
    })
}

pub(crate) fn row(name: &str, ours: f64, peer: Option<f64>) {
    let peer = peer.map_or("null".into(), |peer| format!("{peer:.1}"));
    println!(r#"{{"name":"{name}","ours":{ours:.1},"peer":{peer}}}"#);
}

/// Prints the time that each side adds to `bare`.
pub(crate) fn added(name: &str, rounds: u32, [bare, ours, peer]: [Side<'_>; 3]) {
    let [bare, ours, peer] = medians(rounds, [bare, ours, peer]);
    row(name, ours - bare, Some(peer - bare));
}
