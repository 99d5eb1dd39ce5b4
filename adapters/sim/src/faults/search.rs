//! Draws a script from a seed.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prop_oneof;
use proptest::sample::select;
use proptest::strategy::{BoxedStrategy, Just, Strategy, Union, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::ServerFault;
use super::plan::Plan;

/// One more than the default policy's attempts, so that some calls run out of them.
const MOST_STEPS: usize = 8;
/// In seconds, unless it is to outlast the keys.
pub(super) const LONGEST_OUTAGE: u64 = 600;
/// No fault is drawn to outlast keys that are kept for longer than this.
const LONGEST_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

type Weighted = Vec<(u32, BoxedStrategy<ServerFault>)>;

/// Odd seeds draw any faults. Even ones make one call give up, which chance seldom does to a
/// client that retries well. That is where an application's own code takes over.
pub(super) struct Search {
    any: BoxedStrategy<Vec<ServerFault>>,
    aimed: BoxedStrategy<Vec<ServerFault>>,
}

impl Search {
    /// `extra` are the faults that the test has asked for, besides the usual ones.
    pub(super) fn new(plan: &Plan, extra: &[ServerFault], key_lifetime: Option<Duration>) -> Self {
        let requests = plan.requests.max(1) as u32;
        let special = special(plan, extra, key_lifetime);
        let or_special = |weight, usual| {
            Union::new_weighted([vec![(weight, usual)], special.clone()].concat()).boxed()
        };
        let any = vec(or_special(24, usual(requests)), 1..=MOST_STEPS);
        let aimed = (0..requests, first_failure(), vec(or_special(12, long_failure()), 1..=2))
            .prop_map(|(served, first, rest)| {
                let pass = (served > 0).then_some(ServerFault::Pass(served));
                pass.into_iter().chain([first]).chain(rest).collect()
            });
        Self { any: any.boxed(), aimed: aimed.boxed() }
    }

    pub(super) fn draw(
        &self,
        seed: u64,
    ) -> (TestRunner, impl ValueTree<Value = Vec<ServerFault>> + use<>) {
        let entropy = fastrand::Rng::with_seed(!seed).u128(..).to_be_bytes();
        let rng = TestRng::from_seed(RngAlgorithm::XorShift, &entropy);
        let config = Config { failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, rng);
        let scripts = if seed % 2 == 1 { &self.any } else { &self.aimed };
        let tree = scripts.new_tree(&mut runner).expect("the strategy has no filter");
        (runner, tree)
    }

    pub(super) fn script(&self, seed: u64) -> Vec<ServerFault> {
        self.draw(seed).1.current()
    }
}

/// Mostly short, but at times past the usual timeouts and limits on hints.
fn time(long: u64) -> impl Strategy<Value = Duration> {
    prop_oneof![1..=5u64, 1..=long].prop_map(Duration::from_secs)
}

fn status() -> impl Strategy<Value = u16> {
    select(&[500, 502, 503, 504][..])
}

/// A fault shrinks toward those listed before it.
fn usual(requests: u32) -> BoxedStrategy<ServerFault> {
    let gap = 1..=(requests - 1).max(1);
    prop_oneof![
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
        2 => time(LONGEST_OUTAGE).prop_map(ServerFault::Outage),
    ]
    .boxed()
}

/// Mostly the work is done, and the client may not learn of it. Otherwise it is provably not done,
/// and the wait is longer than most clients sit out.
fn first_failure() -> impl Strategy<Value = ServerFault> {
    prop_oneof![
        3 => Just(ServerFault::LostAfter),
        2 => status().prop_map(ServerFault::ErrorAfter),
        1 => Just(ServerFault::CutResponse),
        2 => (1..=LONGEST_OUTAGE).prop_map(Duration::from_secs).prop_map(ServerFault::Slow),
        2 => Just(ServerFault::Throttled(Duration::from_secs(90))),
    ]
}

/// A failure that may outlast a call's patience, or seem to prove that nothing was applied.
fn long_failure() -> BoxedStrategy<ServerFault> {
    let long = |most: u64| (1..=most).prop_map(Duration::from_secs);
    prop_oneof![
        1 => Just(ServerFault::Refused),
        2 => long(90).prop_map(ServerFault::Throttled),
        3 => long(LONGEST_OUTAGE).prop_map(ServerFault::Outage),
    ]
    .boxed()
}

/// The faults that only some tests are ready for.
fn special(plan: &Plan, extra: &[ServerFault], key_lifetime: Option<Duration>) -> Weighted {
    let mut faults: Weighted = extra.iter().map(|fault| (4, Just(*fault).boxed())).collect();
    let mut downtime = time(180).boxed();
    if let Some(lifetime) = key_lifetime.filter(|lifetime| *lifetime <= LONGEST_LIFETIME) {
        let over = lifetime.as_secs() + 1;
        let long = prop_oneof![Just(over), over / 2..=over * 2].prop_map(Duration::from_secs);
        faults.push((6, long.clone().prop_map(ServerFault::Outage).boxed()));
        downtime = prop_oneof![downtime, long].boxed();
    }
    if plan.awaits > 0 {
        let crash = (prop_oneof![0..=4u32, 0..=plan.awaits], downtime)
            .prop_map(|(after, down)| ServerFault::Crash { after, down });
        faults.push((12, crash.boxed()));
    }
    faults
}
