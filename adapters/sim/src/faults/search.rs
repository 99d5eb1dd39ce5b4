//! Draws a script from a seed, and shrinks one that fails.

use std::cell::RefCell;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prop_oneof;
use proptest::sample::select;
use proptest::strategy::{BoxedStrategy, Just, Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestRng, TestRunner};

use super::{ServerFault, Trace};

/// One more than the default policy's attempts, so that some calls run out of them.
const MOST_STEPS: usize = 8;

pub(super) struct Search(BoxedStrategy<Vec<ServerFault>>);

impl Search {
    /// For a test that sends this many requests when nothing fails.
    pub(super) fn new(requests: usize) -> Self {
        // Mostly short, but at times past the usual timeouts and limits on hints.
        let time = |long: u64| prop_oneof![1..=5u64, 1..=long].prop_map(Duration::from_secs);
        let status = || select(&[500, 502, 503, 504][..]);
        let gap = 1..=requests.saturating_sub(1).max(1) as u32;
        // A fault shrinks toward those listed before it.
        let step = prop_oneof![
            if requests > 1 { 12 } else { 1 } => gap.prop_map(ServerFault::Pass),
            2 => Just(ServerFault::Refused),
            2 => Just(ServerFault::LostBefore),
            3 => Just(ServerFault::LostAfter),
            2 => status().prop_map(ServerFault::ErrorBefore),
            2 => status().prop_map(ServerFault::ErrorAfter),
            2 => time(90).prop_map(ServerFault::Throttled),
            1 => time(90).prop_map(ServerFault::Unavailable),
            2 => Just(ServerFault::CutRequest),
            2 => Just(ServerFault::CutResponse),
            2 => time(180).prop_map(ServerFault::Slow),
            2 => time(600).prop_map(ServerFault::Outage),
        ];
        Self(vec(step, 1..=MOST_STEPS).boxed())
    }

    fn draw(&self, seed: u64) -> (TestRunner, impl ValueTree<Value = Vec<ServerFault>> + use<>) {
        let entropy = fastrand::Rng::with_seed(!seed).u128(..).to_be_bytes();
        let rng = TestRng::from_seed(RngAlgorithm::XorShift, &entropy);
        let config = Config { failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, rng);
        let tree = self.0.new_tree(&mut runner).expect("the strategy has no filter");
        (runner, tree)
    }

    pub(super) fn script(&self, seed: u64) -> Vec<ServerFault> {
        self.draw(seed).1.current()
    }

    /// The simplest run that fails the same check as `failed`, whose script its seed drew.
    pub(super) fn shrink(&self, failed: Trace, play: impl Fn(&[ServerFault]) -> Trace) -> Trace {
        let ((mut runner, tree), check) = (self.draw(failed.seed), failed.violations[0].check);
        // The trace is kept, since a client with randomness of its own may not fail twice alike.
        let simplest = RefCell::new(failed);
        let still_fails = |script: &[ServerFault]| {
            let trace = play(script);
            trace.violates(check) && {
                simplest.replace(trace);
                true
            }
        };
        let _ = runner.run_one(tree, |script| match still_fails(&script) {
            true => Err(TestCaseError::fail("")),
            false => Ok(()),
        });
        // proptest tries to drop each step once, before simplifying others makes more needless.
        // Nor does it know that a fault may only be there to move a later one along.
        loop {
            let script = simplest.borrow().script.clone();
            let with =
                |n: usize, step: &[ServerFault]| joined([&script[..n], step, &script[n + 1..]]);
            let needless = |n: usize| {
                let is_fault = !matches!(script[n], ServerFault::Pass(_));
                still_fails(&with(n, &[]))
                    || is_fault && still_fails(&with(n, &[ServerFault::Pass(1)]))
            };
            if !(0..script.len()).rev().any(needless) {
                return simplest.take();
            }
        }
    }
}

/// The parts in order, with each run of passes as one step.
fn joined(parts: [&[ServerFault]; 3]) -> Vec<ServerFault> {
    let mut script = Vec::new();
    for step in parts.concat() {
        match (script.last_mut(), step) {
            (Some(ServerFault::Pass(requests)), ServerFault::Pass(more)) => *requests += more,
            _ => script.push(step),
        }
    }
    script
}
