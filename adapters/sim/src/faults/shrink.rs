//! Cuts a script that fails down to the faults that it needs.

use std::cell::RefCell;
use std::time::Duration;

use proptest::test_runner::TestCaseError;

use super::search::{LONGEST_OUTAGE, Search};
use super::{ServerFault, Trace};

/// The simplest run that fails the same check as `failed`, whose script its seed drew.
pub(super) fn shrink(
    search: &Search,
    failed: Trace,
    play: impl Fn(&[ServerFault]) -> Trace,
) -> Trace {
    let ((mut runner, tree), check) = (search.draw(failed.seed), failed.violations[0].check);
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
    loop {
        let script = simplest.borrow().script.clone();
        if !shorter(&script).any(|script| still_fails(&script)) {
            return simplest.take();
        }
    }
}

/// Scripts with fewer faults or fewer steps, which proptest does not try. Any stretch of steps may
/// be needless, or be there only to move a later fault along, or to use up a call's retries.
fn shorter(script: &[ServerFault]) -> impl Iterator<Item = Vec<ServerFault>> {
    let stretches = (0..script.len())
        .rev()
        .flat_map(|start| (start + 1..=script.len()).map(move |end| (start, end)));
    stretches.flat_map(move |(start, end)| {
        let faults = script[start..end].iter().filter(|it| !matches!(it, ServerFault::Pass(_)));
        let outages = [LONGEST_OUTAGE / 60, LONGEST_OUTAGE / 10, LONGEST_OUTAGE]
            .map(|seconds| vec![ServerFault::Outage(Duration::from_secs(seconds))]);
        let mut stand_ins = vec![vec![]];
        match faults.count() {
            0 => {}
            1 => stand_ins.push(vec![ServerFault::Pass(1)]),
            _ => stand_ins.extend(outages),
        }
        stand_ins.into_iter().map(move |steps| joined([&script[..start], &steps, &script[end..]]))
    })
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
