//! What holds for any policy, any order of events and any clock.

use std::time::Duration;

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use redrive::{Action, Answer, Call, Effect, Jitter, Millis, Outcome, Policy, Safety, Tick};

use crate::scene::{NO_HEADERS, POLICIES, SAFETIES, ms, seeded};

const LONGEST: u32 = Policy::MAX_TIME.as_millis() as u32;

#[derive(Clone, Copy, Debug)]
struct Setup {
    policy: Policy,
    safety: Safety,
    seed: u32,
    start: u32,
    cap: u32,
    deadline: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Sleep as asked, then poll.
    Obey,
    PollAfter(u32),
    Report {
        outcome: Outcome,
        after: u32,
    },
    Misreport {
        outcome: Outcome,
        off_by: u32,
    },
    Cancel,
}

/// Every order of magnitude is as likely as any other.
fn span() -> impl Strategy<Value = u32> {
    (0..=LONGEST, 0..32u32).prop_map(|(millis, shift)| millis >> shift)
}

fn setup() -> impl Strategy<Value = Setup> {
    let jitter = select(&[Jitter::UpperHalf, Jitter::Full, Jitter::None]);
    let times = (span(), span(), span(), span(), option::of(span()));
    let start = prop_oneof![any::<u32>(), u32::MAX - 5000..=u32::MAX];
    (select(&POLICIES), 0..20u32, jitter, times, select(&SAFETIES), any::<u32>(), start).prop_map(
        |(
            preset,
            retries,
            jitter,
            (base, cap, timeout, max_hint, deadline),
            safety,
            seed,
            start,
        )| {
            let policy = preset
                .retries(retries)
                .jitter(jitter)
                .base_delay(ms(base))
                .max_delay(ms(cap))
                .attempt_timeout(ms(timeout))
                .max_hint(ms(max_hint));
            let policy = deadline.map_or(policy.no_deadline(), |limit| policy.deadline(ms(limit)));
            Setup { policy, safety, seed, start, cap, deadline }
        },
    )
}

fn outcome() -> impl Strategy<Value = Outcome> {
    let effect =
        || select(&[Effect::NotApplied, Effect::NotApplied, Effect::Unknown, Effect::Applied]);
    let status = select(&[200, 302, 400, 401, 409, 429, 503]).prop_map(|status| {
        Policy::DEFAULT.classify(Safety::Keyed, &Answer::new(status, NO_HEADERS))
    });
    let bare = prop_oneof![
        16 => effect().prop_map(Outcome::transient),
        4 => status,
        1 => effect().prop_map(Outcome::permanent),
        1 => Just(Outcome::REJECTED),
    ];
    (bare, option::weighted(0.3, span()))
        .prop_map(|(outcome, hint)| hint.map_or(outcome, |hint| outcome.with_hint(ms(hint))))
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        30 => Just(Event::Obey),
        8 => span().prop_map(Event::PollAfter),
        40 => (outcome(), span()).prop_map(|(outcome, after)| Event::Report { outcome, after: after >> 8 }),
        5 => (outcome(), select(&[1, u32::MAX])).prop_map(|(outcome, off_by)| Event::Misreport { outcome, off_by }),
        1 => Just(Event::Cancel),
    ];
    proptest::collection::vec(event, 0..40)
}

/// One step of a call, as an observer with a clock that never wraps saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    at: u64,
    action: Action,
    /// The outcome, if this step reported the attempt in flight.
    reported: Option<Outcome>,
    /// What the attempts that have ended may have done, by the observer's own count.
    evidence: Effect,
    /// What the call says, unless that is provisional because an attempt is in flight.
    effect: Option<Effect>,
}

/// Plays the events, and then obeys the call for long enough to time out every retry.
fn play(setup: Setup, events: &[Event]) -> Vec<Step> {
    let mut call = Call::new(&setup.policy, setup.safety, setup.seed);
    let (mut at, mut asked, mut evidence) = (0u64, 0, Effect::NotApplied);
    let mut flight: Option<(u32, u64)> = None;
    let tick = |at: u64| Tick(setup.start.wrapping_add(at as u32));
    let rest = std::iter::repeat_n(&Event::Obey, 2 * (setup.policy.max_retries() as usize + 1));
    let step = |&event: &Event| {
        let mut reported = None;
        let action = match event {
            Event::Obey | Event::PollAfter(_) => {
                at += u64::from(if let Event::PollAfter(span) = event { span } else { asked });
                if flight.take_if(|(_, timeout_at)| at >= *timeout_at).is_some() {
                    evidence = evidence.max(Effect::Unknown);
                }
                call.poll(tick(at))
            }
            Event::Report { outcome, after } => {
                if flight.take().is_some() {
                    at += u64::from(after);
                    (reported, evidence) = (Some(outcome), evidence.max(outcome.effect()));
                }
                call.report(call.attempts(), outcome, tick(at))
            }
            Event::Misreport { outcome, off_by } => {
                call.report(call.attempts().wrapping_add(off_by), outcome, tick(at))
            }
            Event::Cancel => {
                if flight.take().is_some() {
                    evidence = evidence.max(Effect::Unknown);
                }
                call.cancel()
            }
        };
        asked = match action {
            Action::Send { attempt, timeout: Millis(timeout) } => {
                assert_eq!(
                    flight.replace((attempt, at + u64::from(timeout))),
                    None,
                    "two in flight"
                );
                timeout
            }
            Action::Sleep(Millis(wait)) => wait,
            Action::Done | Action::GiveUp(_) => 0,
        };
        Step { at, action, reported, evidence, effect: flight.is_none().then(|| call.effect()) }
    };
    [Event::Obey].iter().chain(events).chain(rest).map(step).collect()
}

fn sends(steps: &[Step]) -> impl Iterator<Item = &Step> {
    steps.iter().filter(|step| matches!(step.action, Action::Send { .. }))
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn every_call_ends_within_its_retries_and_stays_ended(setup in setup(), events in events()) {
        let steps = play(setup, &events);
        let end = steps.iter().position(|step| matches!(step.action, Action::Done | Action::GiveUp(_)));
        let after = &steps[end.expect("the call never ended")..];
        prop_assert!(after.iter().all(|step| step.action == after[0].action));
        prop_assert!(sends(&steps).count() as u32 <= setup.policy.max_retries() + 1);
    }

    #[test]
    fn a_once_call_is_sent_only_while_it_was_not_applied(setup in setup(), events in events()) {
        let steps = play(Setup { safety: Safety::Once, ..setup }, &events);
        prop_assert!(sends(&steps).all(|step| step.evidence == Effect::NotApplied));
    }

    #[test]
    fn a_key_is_never_leant_on_after_23_hours(setup in setup(), events in events()) {
        let steps = play(Setup { safety: Safety::Keyed, ..setup }, &events);
        prop_assert!(sends(&steps).all(|step| step.evidence == Effect::NotApplied || step.at < 23 * 3_600_000));
    }

    #[test]
    fn the_effect_is_the_highest_that_any_attempt_had_so_it_never_falls(setup in setup(), events in events()) {
        for step in play(setup, &events) {
            prop_assert!(step.effect.is_none_or(|effect| effect == step.evidence), "{:?}", step);
            if let Action::GiveUp(failure) = step.action {
                prop_assert_eq!(failure.effect(), step.evidence);
            }
        }
    }

    #[test]
    fn no_attempt_starts_before_its_hint(setup in setup(), events in events()) {
        let mut not_before = 0;
        for step in play(setup, &events) {
            if let Action::Send { .. } = step.action {
                prop_assert!(step.at >= not_before);
            }
            if let Some(hint) = step.reported.and_then(|outcome| outcome.hint()) {
                not_before = step.at + hint.as_millis() as u64;
            }
        }
    }

    #[test]
    fn no_attempt_starts_or_runs_past_the_deadline(setup in setup(), events in events()) {
        let deadline = setup.deadline.map_or(u64::MAX, u64::from);
        for step in play(setup, &events) {
            if let Action::Send { timeout, .. } = step.action {
                prop_assert!(step.at < deadline && step.at + u64::from(timeout.0) <= deadline);
            }
        }
    }

    #[test]
    fn no_wait_exceeds_the_cap_unless_a_hint_asks(setup in setup(), events in events()) {
        for step in play(setup, &events) {
            if let (Some(outcome), Action::Sleep(wait)) = (step.reported, step.action) {
                let hinted = outcome.hint().unwrap_or_default() * 11 / 10;
                prop_assert!(Duration::from(wait) <= ms(setup.cap).max(hinted), "{:?}", step);
            }
        }
    }

    #[test]
    fn where_the_clock_starts_and_wraps_makes_no_difference(setup in setup(), events in events()) {
        prop_assert_eq!(play(setup, &events), play(Setup { start: 0, ..setup }, &events));
    }
}
