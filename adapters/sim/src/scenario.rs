//! The load that a fleet offers, and the faults that it meets.

use crate::StormError;

/// The load that a fleet offers, and the faults that it meets. Times are in seconds, and shares
/// and chances are from 0 to 1.
///
/// ```
/// use redrive_sim::Scenario;
///
/// let restart = Scenario { rate: 50.0, fault: (10.0, 18.0), ..Scenario::DEFAULT };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scenario {
    /// Calls a second from the whole fleet, at random times.
    pub rate: f64,
    /// Calls that are all due at time zero.
    pub burst: u32,
    /// How many of the burst's calls run at a time. Zero is all of them.
    pub concurrency: u32,
    /// Callers that each make one call after another.
    pub workers: u32,
    /// Each client makes a call this often, whatever became of its last. Zero makes none.
    pub every: f64,
    /// Those periodic calls all fall on the same instants, as with cron.
    pub aligned: bool,
    /// Each call comes from a new process, which remembers nothing.
    pub one_shot: bool,
    /// For how long calls start. The run goes on until the last one ends.
    pub length: f64,
    /// Calls that start before this time are left out of the figures.
    pub warm_up: f64,
    /// The attempt timeout, which replaces the policy's. Zero leaves the policy's.
    pub timeout: f64,

    /// A round trip to the idle server.
    pub latency: f64,
    /// A round trip for a request that is turned away. Zero is `latency`.
    pub refusal_latency: f64,
    /// Round trips vary by 40% either way, and one in a hundred takes two to five times as long.
    pub uneven: bool,
    /// The quickest kind of request takes `latency` divided by this, and the rest lie between.
    pub spread: f64,
    /// The chance that a request gets a 503.
    pub flaky: f64,
    /// The chance that a request is applied and its answer lost.
    pub lossy: f64,
    /// The `Retry-After` on each response that `flaky`, `fault` or `quota` fails. Zero sends none.
    pub retry_after: f64,

    /// The fault lasts from the first time until the second.
    pub fault: (f64, f64),
    /// The share of requests that fail during the fault.
    pub failing: f64,
    /// The share of calls that go to a broken endpoint, which fails every request during the
    /// fault. They are left out of the figures.
    pub broken: f64,
    /// The status with which those requests fail.
    pub fault_status: u16,
    /// They are dropped instead.
    pub silent: bool,
    /// Their connections are refused instead.
    pub refused: bool,
    /// During the fault, answers take this many times as long.
    pub slower: f64,
    /// The share of `capacity` that is lost during the fault.
    pub brownout: f64,

    /// Requests a second that the server takes from its queue. Zero is no limit.
    pub capacity: f64,
    /// What it does with more than that.
    pub overload: Overload,
    /// The longest wait in the queue that a request is admitted to. Zero is no limit.
    pub queue: f64,
    /// What it costs to shed a request, as a share of serving it.
    pub shed_cost: f64,

    /// Requests admitted in each `window`. Zero is no limit.
    pub quota: u32,
    /// The time that the quota is for.
    pub window: f64,
    /// The quota is a token bucket that refills evenly, and not all at once as a window ends.
    pub bucket: bool,
    /// The status of a request over the quota.
    pub quota_status: u16,
    /// Its `Retry-After` says when the quota next admits a request.
    pub quota_hints: bool,
    /// Responses carry `x-ratelimit-limit`, `x-ratelimit-remaining` and `x-ratelimit-reset`.
    pub quota_headers: bool,
}

/// What a server does when requests come faster than its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overload {
    /// It serves even those whose client has left, and drops what does not fit the queue.
    Queue,
    /// The same, but it spends nothing on a request whose client will not wait for the answer.
    Cancel,
    /// It answers 503 at once to what does not fit the queue.
    Shed,
}

const YEAR: f64 = 365.0 * 86_400.0;
const DAY: f64 = 86_400.0;

impl Scenario {
    /// The most calls in one run.
    pub const MAX_CALLS: u64 = 200_000_000;

    /// 200 calls a second for two minutes to a healthy server.
    pub const DEFAULT: Self = Self {
        rate: 200.0,
        burst: 0,
        concurrency: 0,
        workers: 0,
        every: 0.0,
        aligned: false,
        one_shot: false,
        length: 120.0,
        warm_up: 0.0,
        timeout: 0.0,
        latency: 0.02,
        refusal_latency: 0.0,
        uneven: false,
        spread: 1.0,
        flaky: 0.0,
        lossy: 0.0,
        retry_after: 0.0,
        fault: (0.0, 0.0),
        failing: 1.0,
        broken: 0.0,
        fault_status: 503,
        silent: false,
        refused: false,
        slower: 1.0,
        brownout: 0.0,
        capacity: 0.0,
        overload: Overload::Queue,
        queue: 0.0,
        shed_cost: 0.0,
        quota: 0,
        window: 1.0,
        bucket: false,
        quota_status: 429,
        quota_hints: false,
        quota_headers: false,
    };

    const METASTABLE: Self = Self {
        rate: 280.0,
        length: 180.0,
        timeout: 1.0,
        fault: (20.0, 30.0),
        silent: true,
        capacity: 300.0,
        ..Self::DEFAULT
    };

    /// The built-in scenarios, with their names.
    pub const BUILT_IN: &[(&str, Self)] = &[
        ("flaky10", Self { flaky: 0.1, ..Self::DEFAULT }),
        ("flaky30", Self { flaky: 0.3, ..Self::DEFAULT }),
        ("flaky50", Self { flaky: 0.5, ..Self::DEFAULT }),
        ("flaky80", Self { flaky: 0.8, ..Self::DEFAULT }),
        ("blip", Self { length: 60.0, fault: (20.0, 23.0), ..Self::DEFAULT }),
        ("outage", Self { fault: (30.0, 90.0), ..Self::DEFAULT }),
        ("metastable", Self::METASTABLE),
        ("backlog", Self { timeout: 30.0, ..Self::METASTABLE }),
        ("quota", Self { rate: 0.0, burst: 1000, quota: 50, retry_after: 1.0, ..Self::DEFAULT }),
        ("restart", Self { silent: false, retry_after: 5.0, ..Self::METASTABLE }),
        (
            "shedding",
            Self {
                rate: 200.0,
                flaky: 0.01,
                fault: (0.0, 0.0),
                retry_after: 10.0,
                ..Self::METASTABLE
            },
        ),
    ];

    /// The built-in scenario of this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let known = Self::BUILT_IN.iter().find(|known| known.0.eq_ignore_ascii_case(name.trim()));
        known.map(|known| known.1)
    }

    pub(crate) fn in_fault(&self, seconds: f64) -> bool {
        (self.fault.0..self.fault.1).contains(&seconds)
    }

    pub(crate) fn check(&self) -> Result<(), StormError> {
        let unless_off = |value: f64| if value == 0.0 { 0.0 } else { 0.001 };
        let ranges = [
            ("`rate`", self.rate, 0.0, 1e7),
            ("`every`", self.every, unless_off(self.every), YEAR),
            ("`length`", self.length, 0.001, YEAR),
            ("`warm_up`", self.warm_up, 0.0, self.length),
            ("`timeout`", self.timeout, unless_off(self.timeout), YEAR),
            ("`latency`", self.latency, 0.0, DAY),
            ("`refusal_latency`", self.refusal_latency, 0.0, DAY),
            ("`spread`", self.spread, 1.0, 1e6),
            ("`flaky`", self.flaky, 0.0, 1.0),
            ("`lossy`", self.lossy, 0.0, 1.0),
            ("`retry_after`", self.retry_after, 0.0, YEAR),
            ("the start of `fault`", self.fault.0, 0.0, YEAR),
            ("the end of `fault`", self.fault.1, self.fault.0, YEAR),
            ("`failing`", self.failing, 0.0, 1.0),
            ("`broken`", self.broken, 0.0, 0.99),
            ("`fault_status`", self.fault_status.into(), 400.0, 599.0),
            ("`slower`", self.slower, 1.0, 1e6),
            ("`brownout`", self.brownout, 0.0, 0.999),
            ("`capacity`", self.capacity, 0.0, 1e9),
            ("`queue`", self.queue, 0.0, YEAR),
            ("`shed_cost`", self.shed_cost, 0.0, 1.0),
            ("`window`", self.window, 1e-6, YEAR),
            ("`quota_status`", self.quota_status.into(), 400.0, 599.0),
        ];
        for (name, value, least, most) in ranges {
            StormError::unless_within(name, value, least, most)?;
        }
        self.check_needs()
    }

    /// A field that would do nothing is refused, or the figures would pass for its result.
    fn check_needs(&self) -> Result<(), StormError> {
        let (fault, capacity) = (self.fault.0 < self.fault.1, self.capacity > 0.0);
        let (quota, sheds) = (self.quota > 0, self.overload == Overload::Shed);
        let needs = [
            ("`concurrency`", self.concurrency > 0, "a `burst`", self.burst > 0),
            ("`aligned`", self.aligned, "`every`", self.every > 0.0),
            ("`failing`", self.failing < 1.0, "a `fault`", fault),
            ("`broken`", self.broken > 0.0, "a `fault`", fault),
            ("`refused`", self.refused, "a `fault` that is not `silent`", fault && !self.silent),
            ("`fault_status`", self.fault_status != 503, "a `fault`", fault),
            ("`slower`", self.slower > 1.0, "a `fault`", fault),
            ("`brownout`", self.brownout > 0.0, "a `fault` and a `capacity`", fault && capacity),
            ("`overload`", self.overload != Overload::Queue, "a `capacity`", capacity),
            ("`queue`", self.queue > 0.0, "a `capacity`", capacity),
            ("a server that sheds", sheds, "a `queue`", self.queue > 0.0),
            ("`shed_cost`", self.shed_cost > 0.0, "a server that sheds", sheds),
            ("`window`", self.window != 1.0, "a `quota`", quota),
            ("`bucket`", self.bucket, "a `quota`", quota),
            ("`quota_status`", self.quota_status != 429, "a `quota`", quota),
            ("`quota_hints`", self.quota_hints, "a `quota`", quota),
            ("`quota_headers`", self.quota_headers, "a `quota`", quota),
        ];
        let unmet = needs.into_iter().find(|&(_, set, _, met)| set && !met);
        unmet.map_or(Ok(()), |(name, _, needs, _)| Err(StormError::Incomplete { name, needs }))
    }

    pub(crate) fn check_calls(&self, clients: u32) -> Result<(), StormError> {
        let timeout = if self.timeout > 0.0 { self.timeout } else { f64::INFINITY };
        let each_worker = self.length / self.latency.min(timeout).max(0.001);
        let each_client = if self.every > 0.0 { self.length / self.every } else { 0.0 };
        let calls = self.rate * self.length
            + f64::from(self.burst)
            + f64::from(self.workers) * each_worker
            + f64::from(clients) * each_client;
        StormError::unless_within("the number of calls", calls.ceil(), 1.0, Self::MAX_CALLS as f64)
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self::DEFAULT
    }
}
