//! What holds of an origin for any policy, load and server.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redrive::{Action, Answer, Breaker, Call, Effect, Origin, Outcome, Policy, Safety, Tick};

/// How a server treats one request.
#[derive(Clone, Copy, Debug)]
enum Met {
    Silence,
    /// A status, with a hint in seconds and a quota's remaining count if they are given.
    Response {
        status: u16,
        latency: u32,
        hint: Option<u32>,
        remaining: Option<u32>,
    },
}

impl Met {
    fn ending(self, timeout: u32) -> Option<(Outcome, u32)> {
        let Self::Response { status, latency, hint, remaining } = self else { return None };
        let mut headers = Vec::from_iter(hint.map(|hint| ("retry-after", hint.to_string())));
        if let Some(remaining) = remaining {
            headers.push(("ratelimit", format!("\"q\";r={remaining};t={}", hint.unwrap_or(1))));
        }
        let outcome = Policy::DEFAULT.classify(Safety::Read, &Answer::new(status, &headers[..]));
        (latency < timeout).then_some((outcome, latency))
    }
}

#[derive(Debug, Default)]
struct Tally {
    retries_after_timeouts: u32,
    sleeps: u32,
    failed: u32,
    most_attempts: u32,
    ended_at: u64,
}

/// Runs calls that start these `gaps` apart to their ends. The server goes round and round `script`.
fn run(origin: &Origin, policy: &Policy, boot: u32, gaps: &[u32], script: &[Met]) -> Tally {
    let (mut tally, mut script, mut start) = (Tally::default(), script.iter().cycle(), 0);
    let (mut calls, mut agenda) = (Vec::new(), BinaryHeap::new());
    for (n, gap) in gaps.iter().enumerate() {
        start += u64::from(*gap);
        calls.push((Call::new(policy, Safety::Read, n as u32), None, false));
        agenda.push(Reverse((start, n)));
    }
    for _ in 0..2_000_000 {
        let Some(Reverse((now, n))) = agenda.pop() else {
            tally.ended_at -= start;
            return tally;
        };
        let ((call, coming, timed_out), tick) =
            (&mut calls[n], Tick(boot.wrapping_add(now as u32)));
        let action = match coming.take() {
            Some(outcome) => origin.report(call, call.attempts(), outcome, tick),
            None => origin.poll(call, tick),
        };
        let wait = match action {
            Action::Send { attempt, timeout } => {
                tally.retries_after_timeouts += u32::from(*timed_out);
                tally.most_attempts = tally.most_attempts.max(attempt);
                let ending = script.next().unwrap().ending(timeout.0);
                let (outcome, took) =
                    ending.unwrap_or((Outcome::transient(Effect::Unknown), timeout.0));
                (*coming, *timed_out) = (Some(outcome), ending.is_none());
                took
            }
            Action::Sleep(wait) => {
                tally.sleeps += 1;
                wait.0
            }
            Action::Done | Action::GiveUp(_) => {
                tally.failed += u32::from(action != Action::Done);
                tally.ended_at = now;
                continue;
            }
        };
        agenda.push(Reverse((now + u64::from(wait), n)));
    }
    panic!("calls are still waiting");
}

fn policy() -> impl Strategy<Value = Policy> {
    let ms = |range: std::ops::Range<u64>| range.prop_map(Duration::from_millis);
    let deadline = prop::option::of(prop::option::of(ms(1..300_000)));
    let timeout = prop::option::of(ms(100..40_000));
    (0..12u32, ms(0..2000), ms(0..20_000), timeout, deadline, any::<bool>()).prop_map(
        |(retries, base, cap, timeout, deadline, pause)| {
            let policy = Policy::DEFAULT.retries(retries).base_delay(base).max_delay(cap);
            let policy =
                timeout.map_or(policy, |set| policy.attempt_timeout(set)).shared_pause(pause);
            deadline.map_or(policy, |set| set.map_or(policy.no_deadline(), |d| policy.deadline(d)))
        },
    )
}

fn origin() -> impl Strategy<Value = Option<Breaker>> {
    prop::option::weighted(0.2, (1..30u32).prop_map(|count| Breaker::DEFAULT.failures(count)))
}

/// Bursts, steady calls, and rests of up to a day.
fn gaps() -> impl Strategy<Value = Vec<u32>> {
    prop::collection::vec(
        prop_oneof![60 => 0..5u32, 30 => 0..2000u32, 1 => 0..86_400_000u32],
        1..150,
    )
}

fn script(statuses: &'static [u16]) -> impl Strategy<Value = Vec<Met>> {
    let (hint, remaining) = (prop::option::of(0..100u32), prop::option::weighted(0.2, 0..5u32));
    let response =
        (prop::sample::select(statuses), prop_oneof![0..50u32, 0..9000u32], hint, remaining)
            .prop_map(|(status, latency, hint, remaining)| Met::Response {
                status,
                latency,
                hint,
                remaining,
            });
    prop::collection::vec(prop_oneof![1 => Just(Met::Silence), 3 => response], 1..12)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The default's timeout is only a guess, and `slow.rs` has what follows that.
    #[test]
    fn a_client_that_gets_no_answers_retries_after_a_timeout_once_however_long_it_runs(
        breaker in origin(), policy in policy(), boot: u32, gaps in gaps(),
        script in script(&[429, 500, 503]), timeout in 100..40_000u64,
    ) {
        let policy = policy.attempt_timeout(Duration::from_millis(timeout));
        let origin = breaker.map_or_else(Origin::new, Origin::with_breaker);
        prop_assert!(run(&origin, &policy, boot, &gaps, &script).retries_after_timeouts <= 1);
    }

    /// Healthy means that it answers, and that latency varies by under a twelfth of the timeout.
    #[test]
    fn a_healthy_origin_delays_nothing(
        breaker in origin(), policy in policy(), boot: u32, gaps in gaps(), usual in 0..5000u32,
        answers in prop::collection::vec((prop::sample::select(&[200, 404][..]), 0..2000u32), 1..12),
    ) {
        let script = answers.iter().map(|&(status, more)| {
            Met::Response { status, latency: usual + more, hint: None, remaining: Some(1000) }
        });
        let origin = breaker.map_or_else(Origin::new, Origin::with_breaker);
        let policy = policy.attempt_timeout(Duration::from_secs(32));
        let tally = run(&origin, &policy, boot, &gaps, &script.collect::<Vec<_>>());
        prop_assert_eq!((tally.sleeps, tally.most_attempts), (0, 1));
    }

    #[test]
    fn every_waiting_call_ends_within_its_retries(
        breaker in origin(), policy in policy(), budget: bool, rate in 0..20u32, boot: u32,
        gaps in gaps(), script in script(&[200, 429, 500, 503]),
    ) {
        let origin = breaker.map_or_else(Origin::new, Origin::with_breaker);
        let policy = policy.budget(budget).rate(rate, Duration::from_secs(1));
        let tally = run(&origin, &policy, boot, &gaps, &script);
        prop_assert!(tally.most_attempts <= policy.max_retries() + 1);
        prop_assert!(tally.ended_at < 86_400_000, "{tally:?}");
    }
}

#[test]
fn the_default_timeout_fails_no_slow_call_for_want_of_budget() {
    let (in_turn, at_once) = (&[700_000; 12][..], &[0; 30][..]);
    for (gaps, script) in [
        (in_turn, vec![takes(45_000)]),
        (in_turn, vec![takes(500_000)]),
        (in_turn, vec![takes(10), takes(200_000), takes(200_000)]),
        (at_once, vec![takes(45_000)]),
    ] {
        assert_eq!(run(&Origin::new(), &Policy::DEFAULT, 0, gaps, &script).failed, 0, "{script:?}");
    }
}

fn takes(latency: u32) -> Met {
    Met::Response { status: 200, latency, hint: None, remaining: None }
}

#[test]
fn the_default_timeout_fails_no_call_of_a_slow_batch_on_a_new_or_a_used_client() {
    for (calls, latency) in [(100, 31_000), (100, 45_000), (100, 58_000), (1000, 45_000)] {
        for quick_calls in [0, 20] {
            let origin = Origin::new();
            run(&origin, &Policy::DEFAULT, 0, &vec![100; quick_calls], &[takes(10)]);
            let tally = run(&origin, &Policy::DEFAULT, 5000, &vec![0; calls], &[takes(latency)]);
            let told = (tally.failed, tally.most_attempts);
            assert_eq!(told, (0, 2), "{calls} calls of {latency} ms after {quick_calls}");
        }
    }
}

#[test]
fn calls_give_up_promptly_when_nothing_could_pay_for_a_retry_after_a_timeout() {
    let policy = Policy::DEFAULT.attempt_timeout(Duration::from_millis(500));
    for (calls, quick_calls, within) in [(1, 0, 17_300), (3, 0, 20_000), (1, 20, 35_000)] {
        let origin = Origin::new();
        run(&origin, &policy, 0, &vec![100; quick_calls], &[takes(10)]);
        let tally = run(&origin, &policy, 5000, &vec![0; calls], &[Met::Silence]);
        assert_eq!((tally.failed as usize, tally.retries_after_timeouts), (calls, 1));
        assert!(
            calls + quick_calls > 1 || tally.sleeps == 1,
            "it sleeps only before its retry: {tally:?}"
        );
        assert!(tally.ended_at < within, "{tally:?}");
    }
}
