//! The attempt's timeout and the call's deadline.

use std::time::Duration;

use redrive::{Action, Call, Effect, Millis, Outcome, Policy, Reason, Safety, Tick, TimeLimit};
use redrive_sim::Script;

use crate::scene::{
    LOST, POLICIES, STEADY, gave_up, in_flight, ms, secs, send, sleep, waiting, waits_ms,
};

#[test]
fn an_attempt_may_be_silent_for_ten_minutes_or_as_long_as_in_the_presets_sdk() {
    for (policy, timeout) in POLICIES.into_iter().zip([600_000, 15_000, 30_000]) {
        assert_eq!(Call::new(&policy, Safety::Read, 0).poll(Tick(0)), send(1, timeout));
    }
}

#[test]
fn each_attempt_gets_a_whole_timeout() {
    let mut call = waiting(&STEADY.attempt_timeout(secs(2)), Safety::Read, LOST);
    assert_eq!(call.poll(Tick(300)), send(2, 2000));
}

#[test]
fn a_poll_in_flight_sleeps_out_the_timeout_and_then_counts_the_attempt_as_lost() {
    let mut call = in_flight(&STEADY.attempt_timeout(secs(30)), Safety::Keyed);
    assert_eq!(call.poll(Tick(29_999)), sleep(1));
    assert_eq!(call.poll(Tick(30_000)), sleep(300));
    assert_eq!(call.effect(), Effect::Unknown);
    let once = gave_up(in_flight(&STEADY, Safety::Once).poll(Tick(600_000)));
    assert_eq!(once.reason(), Reason::UnsafeToRepeat);
}

/// The timeout of each attempt of a call that never gets an answer.
fn timeouts(mut call: Call) -> Vec<u32> {
    let (mut now, mut seconds) = (Tick(0), Vec::new());
    loop {
        now = match call.poll(now) {
            Action::Send { timeout, .. } => {
                seconds.push(timeout.0 / 1000);
                now.after(timeout)
            }
            Action::Sleep(wait) => now.after(wait),
            Action::Done | Action::GiveUp(_) => return seconds,
        }
    }
}

#[test]
fn ten_silent_minutes_end_the_call() {
    let failure = gave_up(in_flight(&STEADY, Safety::Read).poll(Tick(600_000)));
    assert_eq!((failure.reason(), failure.effect()), (Reason::Silent, Effect::Unknown));
}

#[test]
fn any_byte_breaks_the_silence_but_a_timeout_that_was_set_needs_4_kib() {
    let mut call = in_flight(&STEADY, Safety::Read);
    call.progress(1, Tick(500_000));
    call.progress(0, Tick(900_000));
    assert_eq!(call.poll(Tick(900_000)), sleep(200_000));
    assert_eq!(call.report(1, redrive::Outcome::UNCLASSIFIED, Tick(900_000)), sleep(300));

    let mut call = in_flight(&STEADY.attempt_timeout(secs(600)), Safety::Read);
    call.progress(4095, Tick(500_000));
    assert_eq!(call.poll(Tick(500_000)), sleep(100_000));
}

#[test]
fn a_deadline_replaces_the_ten_minutes_and_a_function_has_no_limit() {
    assert_eq!(timeouts(Call::new(&STEADY.deadline(secs(3600)), Safety::Read, 0)), [3600]);
    let mut function = Call::new(&STEADY, Safety::Read, 0).without_backstop();
    assert_eq!(function.poll(Tick(0)), send(1, u32::MAX));
    for days in 1..100u32 {
        assert_eq!(function.poll(Tick(days.wrapping_mul(86_400_000))), sleep(u32::MAX));
    }
    let chosen = Call::new(&STEADY.attempt_timeout(secs(5)).retries(1), Safety::Read, 0);
    assert_eq!(timeouts(chosen.without_backstop()), [5, 5]);
}

#[test]
fn a_timeout_that_was_set_is_kept_exactly() {
    let of = |policy, safety| timeouts(Call::new(&policy, safety, 0));
    assert_eq!(of(STEADY.attempt_timeout(secs(50)), Safety::Read), [50; 7]);
    assert_eq!(of(STEADY.attempt_timeout(secs(5)), Safety::Once), [5]);
    assert_eq!(of(STEADY.attempt_timeout(secs(900)), Safety::Read), [900; 7]);
    assert_eq!(
        Call::new(&STEADY.no_attempt_timeout(), Safety::Read, 0).poll(Tick(0)),
        send(1, u32::MAX)
    );
    assert_eq!(of(Policy::OPENEMAIL, Safety::Read), [30, 30, 30]);
}

#[test]
fn a_transports_timeout_replaces_only_the_default() {
    let first = |policy: Policy| policy.transport_timeout(secs(600)).timeout();
    assert_eq!(first(STEADY), Some(secs(600)));
    assert_eq!(first(STEADY.attempt_timeout(secs(5))), Some(secs(5)));
    assert_eq!(first(STEADY.no_attempt_timeout()), None);
}

#[test]
fn hints_add_up_to_twice_the_longest_unless_the_user_has_spoken_of_a_deadline() {
    let ended = |policy: Policy| {
        let run = Script::new().status(429).header("retry-after", "60").run(&policy, Safety::Read);
        (run.attempts(), run.reason().unwrap())
    };
    assert_eq!(ended(STEADY), (3, Reason::HintTooLong));
    assert_eq!(ended(STEADY.max_hint(secs(120))), (5, Reason::HintTooLong));
    assert_eq!(ended(STEADY.no_deadline()), (7, Reason::AttemptsExhausted));
    assert_eq!(ended(STEADY.deadline(secs(3600))), (7, Reason::AttemptsExhausted));
}

#[test]
fn a_429_that_names_no_wait_has_a_backoff_eight_times_as_long() {
    let waits = |policy: Policy| waits_ms(&Script::new().status(429).run(&policy, Safety::Read));
    assert_eq!(waits(STEADY.retries(4)), [2400, 4800, 9600, 10_000]);
    assert_eq!(waits(Policy::FRONTMAIL.jitter(redrive::Jitter::None)), [300, 600, 1200]);
}

#[test]
fn a_call_names_the_limit_that_cuts_its_attempt() {
    let limit = |policy: Policy, at| in_flight(&policy, Safety::Read).limit_at(Tick(at));
    assert_eq!(limit(STEADY, 600_000), TimeLimit::DefaultTimeout(Millis(600_000)));
    let chosen = STEADY.attempt_timeout(secs(2)).deadline(secs(3));
    assert_eq!(limit(chosen, 2000), TimeLimit::AttemptTimeout(Millis(2000)));
    assert_eq!(limit(chosen, 3000), TimeLimit::Deadline);
}

#[test]
fn the_presets_have_no_deadline() {
    for policy in [Policy::FRONTMAIL, Policy::OPENEMAIL, Policy::DEFAULT.no_deadline()] {
        let policy = policy.retries(3).attempt_timeout(Duration::MAX);
        let run = Script::new().timeout().run(&policy, Safety::Read);
        assert_eq!(run.reason(), Some(Reason::AttemptsExhausted));
        assert!(run.elapsed() >= 4 * Policy::MAX_TIME);
    }
}

#[test]
fn a_wait_that_would_end_at_or_past_the_deadline_gives_up_now() {
    let run =
        |deadline| Script::new().lost().status(200).run(&STEADY.deadline(deadline), Safety::Read);
    assert_eq!((run(ms(300)).reason(), run(ms(300)).elapsed()), (Some(Reason::Deadline), ms(0)));
    assert!(run(ms(301)).is_ok());
}

#[test]
fn a_hint_past_the_deadline_gives_up_now_and_is_reported() {
    let script = Script::new().status(429).header("retry-after", "10");
    let run = script.run(&STEADY.deadline(secs(5)), Safety::Read);
    assert_eq!((run.reason(), run.elapsed()), (Some(Reason::Deadline), ms(0)));
    assert_eq!(run.failure().unwrap().hint(), Some(secs(10)));
}

#[test]
fn an_attempts_timeout_is_cut_to_the_time_that_is_left() {
    let mut call = Call::new(&STEADY.deadline(secs(1)), Safety::Read, 0);
    assert_eq!(call.poll(Tick(0)), send(1, 1000));
    assert_eq!(call.report(1, LOST, Tick(100)), sleep(300));
    assert_eq!(call.poll(Tick(400)), send(2, 600));
}

#[test]
fn the_deadline_runs_from_the_first_poll() {
    let mut call = Call::new(&STEADY.deadline(secs(1)), Safety::Read, 0);
    assert_eq!(call.poll(Tick(5_000_000)), send(1, 1000));
}

#[test]
fn a_deadline_of_zero_sends_nothing() {
    let run = Script::new().status(200).run(&STEADY.deadline(Duration::ZERO), Safety::Once);
    assert_eq!((run.attempts(), run.reason()), (0, Some(Reason::Deadline)));
    assert_eq!(run.effect(), Effect::NotApplied);
}

#[test]
fn a_success_that_is_reported_past_the_deadline_is_still_a_success() {
    let mut call = in_flight(&STEADY.deadline(secs(1)), Safety::Once);
    assert_eq!(call.report(1, Outcome::SUCCESS, Tick(5000)), Action::Done);
}

#[test]
fn a_timeout_starts_anew_with_each_4_kib_and_a_deadline_does_not() {
    let mut call = in_flight(&STEADY.attempt_timeout(secs(30)).deadline(secs(70)), Safety::Read);
    let mut left_after = |bytes, at| {
        call.progress(bytes, Tick(at));
        call.time_left(Tick(at)).0
    };
    assert_eq!(left_after(4095, 10_000), 20_000);
    assert_eq!(left_after(1, 20_000), 30_000);
    assert_eq!(left_after(4095, 30_000), 20_000);
    assert_eq!(left_after(1 << 30, 49_000), 21_000);
}

#[test]
fn connecting_may_take_30_s_or_a_longer_timeout() {
    let policies =
        [STEADY, STEADY.no_attempt_timeout(), STEADY.attempt_timeout(secs(1)), Policy::DEVICE];
    assert_eq!(policies.map(|policy| policy.connect_timeout().as_secs()), [30, 30, 30, 180]);
}
