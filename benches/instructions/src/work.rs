//! The work of each row, once with redrive and once with its peer.

use std::hint::black_box;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use redrive::{Action, Call, Millis, Outcome, Policy, Safety, Tick, UnixTime};

/// One piece of work, done two ways. Each function does it once, with the seed that it is given.
pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) ours: fn(u32),
    pub(crate) peer: fn(u32),
}

/// What the loop around the work costs.
pub(crate) const IDLE: Row = Row { name: "idle", ours: |_| (), peer: |_| () };

pub(crate) const ROWS: [Row; 3] = [
    Row {
        name: "decision",
        ours: |seed| _ = black_box(decision(seed)),
        peer: |seed| _ = black_box(backon_decision(seed)),
    },
    Row {
        name: "call",
        ours: |seed| _ = black_box(call(seed)),
        peer: |seed| _ = black_box(backon_call(seed)),
    },
    Row { name: "date", ours: |_| _ = black_box(date()), peer: |_| _ = black_box(httpdate_date()) },
];

/// The numbers of [`Policy::DEFAULT`], without its deadline, which would cost backon more.
const BACKON: ExponentialBuilder = ExponentialBuilder::new()
    .with_jitter()
    .with_min_delay(Duration::from_millis(300))
    .with_max_delay(Duration::from_secs(10))
    .with_max_times(6);

const DATE: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

fn now() -> Tick {
    black_box(Tick(0))
}

fn start(seed: u32) -> Call {
    Call::new(black_box(&Policy::DEFAULT), black_box(Safety::Read), seed)
}

#[inline(always)]
fn decision(seed: u32) -> Option<Millis> {
    let mut call = start(seed);
    let Action::Send { attempt, .. } = call.poll(now()) else { return None };
    let Action::Sleep(wait) = call.report(attempt, Outcome::UNCLASSIFIED, now()) else {
        return None;
    };
    Some(wait)
}

#[inline(always)]
fn backon_decision(seed: u32) -> Option<Duration> {
    black_box(&BACKON).with_jitter_seed(seed.into()).build().next()
}

/// Fails three times, then returns how often it was called.
fn flaky() -> impl FnMut() -> Result<u32, ()> {
    let mut calls = 0;
    move || {
        calls += 1;
        black_box(if calls > 3 { Ok(calls) } else { Err(()) })
    }
}

#[inline(always)]
fn call(seed: u32) -> Result<u32, ()> {
    let (mut call, mut send, mut now) = (start(seed), flaky(), now());
    let (mut action, mut result) = (call.poll(now), Err(()));
    while let Action::Send { attempt, .. } = action {
        result = send();
        let outcome = result.map_or(Outcome::UNCLASSIFIED, |_| Outcome::SUCCESS);
        action = call.report(attempt, outcome, black_box(now));
        while let Action::Sleep(wait) = action {
            now = now.after(black_box(wait));
            action = call.poll(now);
        }
    }
    result
}

#[inline(always)]
fn backon_call(seed: u32) -> Result<u32, ()> {
    let policy = black_box(&BACKON).with_jitter_seed(seed.into());
    flaky().retry(policy).sleep(|wait| _ = black_box(wait)).call()
}

#[inline(always)]
fn date() -> Option<UnixTime> {
    UnixTime::parse(black_box(DATE.as_bytes()), black_box(None))
}

#[inline(always)]
fn httpdate_date() -> Option<SystemTime> {
    httpdate::parse_http_date(black_box(DATE)).ok()
}

#[test]
fn both_sides_of_each_row_do_the_work() {
    assert!(matches!(decision(1), Some(Millis(150..=300))));
    assert!(matches!(backon_decision(1).map(Millis::from), Some(Millis(300..=600))));
    assert_eq!((call(1), backon_call(1)), (Ok(4), Ok(4)));
    assert_eq!(date(), Some(UnixTime::from_secs(784_111_777)));
    assert_eq!(httpdate_date(), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(784_111_777)));
}
