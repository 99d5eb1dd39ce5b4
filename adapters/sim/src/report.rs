//! What a storm cost the callers and the server.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// What a storm cost the callers and the server. The same seed gives an equal report.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The seed that reproduces this run.
    pub seed: u64,
    /// The timeout of the run's first attempt.
    pub timeout: Duration,
    /// Calls made, less those that the scenario leaves out of the figures.
    pub calls: u64,
    /// Calls that gave up.
    pub failed: u64,
    /// The time that those took to give up, added together.
    pub time_to_fail: Duration,
    /// Calls whose first attempt was delayed, or never made.
    pub held: u64,
    /// Requests sent.
    pub sends: u64,
    /// Calls whose work the server did.
    pub applied: u64,
    /// Writes that the server did again for the same call.
    pub duplicates: u64,
    /// Calls that told their caller "not applied" or "applied" when the opposite was true.
    pub misreported: u64,
    /// The most calls that were under way at once, in flight or waiting.
    pub most_at_once: usize,
    /// The scenario's length in equal slices: seconds, unless it is very long or short.
    pub timeline: Vec<Slice>,
    /// The length of a slice.
    pub slice: Duration,
    pub(crate) calls_in_fault: u64,
    pub(crate) sends_in_fault: u64,
    /// How many calls took each number of milliseconds.
    pub(crate) took: BTreeMap<u64, u64>,
}

/// What happened in one slice of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slice {
    /// Requests sent.
    pub sends: u64,
    /// Calls that ended well.
    pub successes: u64,
}

impl Report {
    /// The share of calls that gave up, from 0 to 100.
    pub fn failed_percent(&self) -> f64 {
        100.0 * self.failed as f64 / self.calls.max(1) as f64
    }

    /// Requests sent for each call made.
    pub fn sends_per_call(&self) -> f64 {
        self.sends as f64 / self.calls.max(1) as f64
    }

    /// Requests sent for each call made during the fault, if any call was.
    pub fn fault_load(&self) -> Option<f64> {
        (self.calls_in_fault > 0).then(|| self.sends_in_fault as f64 / self.calls_in_fault as f64)
    }

    /// The mean time until a call had its result, good or bad.
    pub fn mean(&self) -> Duration {
        let ms: f64 = self.took.iter().map(|(ms, calls)| *ms as f64 * *calls as f64).sum();
        Duration::from_secs_f64(ms / 1e3 / self.calls.max(1) as f64)
    }

    /// The time within which 99% of calls had their result, good or bad.
    pub fn p99(&self) -> Duration {
        let mut faster = 0;
        let reached = self.took.iter().find(|(_, calls)| {
            faster += **calls;
            faster > self.calls * 99 / 100
        });
        Duration::from_millis(reached.map_or(0, |(ms, _)| *ms))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, calls, failed, sends, duplicates, misreported, .. } = self;
        write!(
            f,
            "seed {seed}: {failed} of {calls} calls failed, {sends} requests, \
             {duplicates} duplicates, {misreported} misreported, p99 {:?}",
            self.p99()
        )
    }
}

/// The same line as `Display`: a failed assertion should show the seed, not the timeline.
impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
