//! The load that a fleet offers, and the faults that it meets.

use crate::StormError;

/// The load that a fleet offers, and the faults that it meets. Times are in seconds.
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
    /// Calls that all start at time zero.
    pub burst: u32,
    /// Callers that each make one call after another.
    pub workers: u32,
    /// For how long calls start. The run goes on until the last one ends.
    pub length: f64,
    /// The attempt timeout, which replaces the policy's.
    pub timeout: f64,
    /// A round trip to the idle server.
    pub latency: f64,
    /// The chance that a request gets a 503.
    pub flaky: f64,
    /// The chance that a request is applied and its answer lost.
    pub lossy: f64,
    /// The server is down from the first time until the second.
    pub fault: (f64, f64),
    /// While down, the server drops requests instead of answering 503.
    pub silent: bool,
    /// Requests a second through a queue that also serves abandoned ones. Zero is no limit.
    pub capacity: f64,
    /// Requests admitted in each second; the others get a 429. Zero is no limit.
    pub quota: u32,
    /// The `Retry-After` on each 429 and 503. Zero sends none.
    pub retry_after: f64,
}

const YEAR: f64 = 365.0 * 86_400.0;
const DAY: f64 = 86_400.0;

impl Scenario {
    /// The most calls in one run.
    pub const MAX_CALLS: u64 = 200_000_000;

    /// 200 calls a second for two minutes to a healthy server, with a timeout of 1 s.
    pub const DEFAULT: Self = Self {
        rate: 200.0,
        burst: 0,
        workers: 0,
        length: 120.0,
        timeout: 1.0,
        latency: 0.02,
        flaky: 0.0,
        lossy: 0.0,
        fault: (0.0, 0.0),
        silent: false,
        capacity: 0.0,
        quota: 0,
        retry_after: 0.0,
    };

    const METASTABLE: Self = Self {
        rate: 280.0,
        length: 180.0,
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

    pub(crate) fn is_down(&self, seconds: f64) -> bool {
        (self.fault.0..self.fault.1).contains(&seconds)
    }

    pub(crate) fn check(&self) -> Result<(), StormError> {
        let ranges = [
            ("`rate`", self.rate, 0.0, 1e7),
            ("`length`", self.length, 0.001, YEAR),
            ("`timeout`", self.timeout, 0.001, DAY),
            ("`latency`", self.latency, 0.0, DAY),
            ("`flaky`", self.flaky, 0.0, 1.0),
            ("`lossy`", self.lossy, 0.0, 1.0),
            ("the start of `fault`", self.fault.0, 0.0, YEAR),
            ("the end of `fault`", self.fault.1, self.fault.0, YEAR),
            ("`capacity`", self.capacity, 0.0, 1e9),
            ("`retry_after`", self.retry_after, 0.0, YEAR),
        ];
        for (name, value, least, most) in ranges {
            StormError::unless_within(name, value, least, most)?;
        }
        let each_worker = self.length / self.latency.min(self.timeout).max(0.001);
        let calls =
            self.rate * self.length + f64::from(self.burst) + f64::from(self.workers) * each_worker;
        StormError::unless_within("the number of calls", calls.ceil(), 1.0, Self::MAX_CALLS as f64)
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self::DEFAULT
    }
}
