//! Until a call has failed, nothing is done to it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use redrive::{Action, Call, Effect, Millis, Origin, Outcome, Policy, Safety, Tick};

use crate::scene::{FAILED, response, secs};

#[derive(Clone, Debug)]
enum Event {
    Start(Policy),
    Poll(usize),
    Meet(usize, Outcome),
    /// The caller goes away, in flight or in a wait.
    Drop(usize),
    Pass(u32),
}

fn event() -> impl Strategy<Value = Event> {
    let default = Policy::DEFAULT;
    let policies = vec![
        default,
        default.attempt_timeout(secs(1)).retries(50),
        default.shared_pause(true),
        default.rate(1, secs(60)),
        Policy::DEVICE,
    ];
    let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "50")];
    let outcomes = vec![
        Outcome::SUCCESS,
        FAILED,
        Outcome::timed_out(Effect::Unknown),
        response(429, &[]),
        response(503, &[]),
        response(503, &[("retry-after", "60")]),
        response(200, &spent),
        response(429, &spent),
    ];
    prop_oneof![
        3 => select(policies).prop_map(Event::Start),
        3 => any::<usize>().prop_map(Event::Poll),
        4 => (any::<usize>(), select(outcomes)).prop_map(|(call, met)| Event::Meet(call, met)),
        1 => any::<usize>().prop_map(Event::Drop),
        2 => select(vec![1, 300, 5000, 25_000, 700_000]).prop_map(Event::Pass),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn after_any_history_a_default_calls_first_attempt_leaves_at_once_and_is_not_cut(
        history in vec(event(), 0..300),
        start: u32,
        safety in select(vec![Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once]),
        takes in 0..600_000u32,
    ) {
        let (origin, mut calls, mut now) = (Origin::new(), Vec::<Call>::new(), Tick(start));
        for event in history {
            let count = calls.len();
            match event {
                Event::Start(policy) => {
                    calls.push(Call::new(&policy, Safety::Keyed, now.0));
                    let _ = origin.poll(&mut calls[count], now);
                }
                Event::Pass(span) => now = now.after(Millis(span)),
                _ if count == 0 => {}
                Event::Poll(n) => _ = origin.poll(&mut calls[n % count], now),
                Event::Meet(n, outcome) => {
                    let call = &mut calls[n % count];
                    let _ = origin.report(call, call.attempts(), outcome, now);
                }
                Event::Drop(n) => _ = calls.swap_remove(n % count),
            }
        }

        let mut call = Call::new(&Policy::DEFAULT, safety, 0);
        let ten_minutes = Action::Send { attempt: 1, timeout: Millis(600_000) };
        prop_assert_eq!(origin.poll(&mut call, now), ten_minutes);
        now = now.after(Millis(takes));
        prop_assert_eq!(origin.poll(&mut call, now), Action::Sleep(Millis(600_000 - takes)));
        prop_assert_eq!(origin.report(&mut call, 1, Outcome::SUCCESS, now), Action::Done);
    }
}
