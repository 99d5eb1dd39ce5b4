//! Other libraries' retry rules, as clients of the simulator.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use fastrand::Rng;
use redrive::Effect;
use redrive_sim::{Client, Met, Next};
use retry_policies::policies::ExponentialBackoff;
use retry_policies::{RetryDecision, RetryPolicy};
use tokio::runtime::Runtime;
use tokio::time::Instant;
use tower::retry::budget::{Budget, TpsBudget};

/// Whose rules. `Aws` and `Grpc` are models; the others run the library's own code.
#[derive(Clone, Copy)]
pub(crate) enum Library {
    Backon,
    ReqwestRetry,
    Tower,
    Aws,
    Grpc,
}

/// One client of a peer.
pub(crate) struct Peer<'a> {
    rules: Rules<'a>,
    retries: u32,
    timeout: Duration,
}

enum Rules<'a> {
    Backon,
    ReqwestRetry,
    Tower(TpsBudget, &'a Clock),
    Aws { tokens: u32 },
    Grpc { tenths: u32 },
}

const AWS_TOKENS: u32 = 500;
const AWS_PRICE: u32 = 14;
const GRPC_TENTHS: u32 = 100;

/// tokio's paused clock, which `TpsBudget` reads, kept in step with the simulator's.
pub(crate) struct Clock {
    pub(crate) runtime: Runtime,
    start: Instant,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().expect("a runtime");
        Self { start: runtime.block_on(async { Instant::now() }), runtime }
    }

    /// The budget counts in whole seconds, so a tenth is fine enough.
    fn advance_to(&self, now: Duration) {
        let behind = now.saturating_sub(self.start.elapsed());
        if behind >= Duration::from_millis(100) {
            self.runtime.block_on(tokio::time::advance(behind));
        }
    }
}

pub(crate) struct Call {
    retried: u32,
    rng: Rng,
}

impl<'a> Peer<'a> {
    pub(crate) fn new(
        library: Library,
        attempts: u32,
        timeout: Duration,
        clock: &'a Clock,
    ) -> Self {
        let rules = match library {
            Library::Backon => Rules::Backon,
            Library::ReqwestRetry => Rules::ReqwestRetry,
            Library::Tower => Rules::Tower(TpsBudget::default(), clock),
            Library::Aws => Rules::Aws { tokens: AWS_TOKENS },
            Library::Grpc => Rules::Grpc { tenths: GRPC_TENTHS },
        };
        Self { rules, retries: attempts - 1, timeout }
    }

    /// The wait before the call's next retry, which the caller has checked is within its count.
    fn retry(&mut self, Call { retried, rng }: &mut Call, now: Duration) -> Option<Duration> {
        let mut backoff = |base: f64, cap: f64, (least, most): (f64, f64)| {
            let ceiling = cap.min(base * f64::from(1 << *retried));
            Duration::from_secs_f64(ceiling * (least + (most - least) * rng.f64()))
        };
        match &mut self.rules {
            Rules::Backon => {
                let builder = ExponentialBuilder::default().with_max_times(self.retries as usize);
                builder.build().nth(*retried as usize)
            }
            Rules::ReqwestRetry => {
                let policy = ExponentialBackoff::builder().build_with_max_retries(self.retries);
                let asked = SystemTime::now();
                match policy.should_retry(asked, *retried) {
                    RetryDecision::Retry { execute_after } => {
                        Some(execute_after.duration_since(asked).unwrap_or_default())
                    }
                    RetryDecision::DoNotRetry => None,
                }
            }
            // The budget has no waits of its own, so it gets redrive's.
            Rules::Tower(budget, clock) => {
                clock.advance_to(now);
                budget.withdraw().then(|| backoff(0.3, 10.0, (0.5, 1.0)))
            }
            Rules::Aws { tokens } => {
                *tokens = tokens.checked_sub(AWS_PRICE)?;
                Some(backoff(0.05, 20.0, (0.0, 1.0)))
            }
            Rules::Grpc { tenths } => {
                (*tenths > GRPC_TENTHS / 2).then(|| backoff(0.1, 1.0, (0.8, 1.2)))
            }
        }
    }
}

impl Client for Peer<'_> {
    type Call = Call;

    fn call(&mut self, seed: u32) -> Call {
        Call { retried: 0, rng: Rng::with_seed(seed.into()) }
    }

    fn wake(&mut self, call: &mut Call, now: Duration) -> Next {
        if let (Rules::Tower(budget, clock), 0) = (&self.rules, call.retried) {
            clock.advance_to(now);
            budget.deposit();
        }
        Next::Send(self.timeout)
    }

    fn met(&mut self, call: &mut Call, met: Met, now: Duration) -> Next {
        match (&mut self.rules, met.is_success()) {
            (Rules::Aws { tokens }, true) => {
                *tokens = AWS_TOKENS.min(*tokens + if call.retried > 0 { AWS_PRICE } else { 1 });
            }
            (Rules::Grpc { tenths }, true) => *tenths = GRPC_TENTHS.min(*tenths + 1),
            (Rules::Grpc { tenths }, false) => *tenths = tenths.saturating_sub(10),
            _ => {}
        }
        if met.is_success() {
            return Next::Done;
        }
        let wait = if call.retried < self.retries { self.retry(call, now) } else { None };
        call.retried += 1;
        wait.map_or(Next::GiveUp(Effect::Unknown), Next::Sleep)
    }
}
