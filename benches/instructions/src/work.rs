//! The work of each row, once with redrive and once with its peer.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, BlockingRetryable, ExponentialBuilder};
use http::{Request, Response};
use redrive::{Action, Answer, Call, Millis, Outcome, Policy, Safety, Tick, UnixTime};

/// One piece of work, done two ways. Each function does it once, with the seed that it is given.
pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) ours: fn(u32),
    pub(crate) peer: fn(u32),
}

/// What the loop around the work costs.
pub(crate) const IDLE: Row = Row { name: "idle", ours: |_| (), peer: |_| () };

pub(crate) const ROWS: [Row; 5] = [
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
    Row { name: "plan", ours: |_| _ = black_box(plan()), peer: |_| _ = black_box(look_up_key()) },
    Row {
        name: "classify",
        ours: |_| _ = black_box(classify()),
        peer: |_| _ = black_box(look_up_signals()),
    },
];

/// The numbers of [`Policy::DEFAULT`].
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

static REQUEST: LazyLock<Request<()>> = LazyLock::new(|| {
    Request::get("https://api.test/v1/things/7?expand=owner")
        .header("accept", "application/json")
        .header("authorization", "Bearer 0123456789")
        .header("x-client-version", "1.2.3")
        .body(())
        .unwrap()
});

static RESPONSE: LazyLock<Response<()>> = LazyLock::new(|| {
    Response::builder()
        .header("date", DATE)
        .header("content-type", "application/json")
        .header("content-length", "512")
        .header("cache-control", "no-store")
        .header("server", "nginx")
        .header("x-request-id", "0123456789")
        .body(())
        .unwrap()
});

#[inline(always)]
fn plan() -> Option<Safety> {
    black_box(&Policy::DEFAULT).plan_request(black_box(&*REQUEST)).ok().map(|plan| plan.safety)
}

/// What hand-written retry code would do instead.
#[inline(always)]
fn look_up_key() -> bool {
    let request = black_box(&*REQUEST);
    request.headers().contains_key("idempotency-key") || request.method().is_idempotent()
}

#[inline(always)]
fn classify() -> bool {
    let response = black_box(&*RESPONSE);
    let answer = Answer::new(response.status().as_u16(), response.headers());
    black_box(&Policy::DEFAULT).classify(black_box(Safety::Read), &answer).is_success()
}

/// What hand-written code would do to find a gRPC failure, or one vendor's quota.
#[inline(always)]
fn look_up_signals() -> bool {
    let response = black_box(&*RESPONSE);
    let has = |name| response.headers().contains_key(name);
    response.status().is_success() && !has("grpc-status") && !has("x-ratelimit-remaining")
}

#[test]
fn both_sides_of_each_row_do_the_work() {
    assert!(matches!(decision(1), Some(Millis(150..=300))));
    assert!(matches!(backon_decision(1).map(Millis::from), Some(Millis(300..=600))));
    assert_eq!((call(1), backon_call(1)), (Ok(4), Ok(4)));
    assert!(plan() == Some(Safety::Read) && look_up_key() && classify() && look_up_signals());
    assert_eq!(date(), Some(UnixTime::from_secs(784_111_777)));
    assert_eq!(httpdate_date(), Some(SystemTime::UNIX_EPOCH + Duration::from_secs(784_111_777)));
}
