//! The attempt's timeout and the call's deadline.

use std::time::Duration;

use redrive::{Action, Call, Effect, Millis, Outcome, Policy, Reason, Safety, Tick, TimeLimit};
use redrive_sim::Script;

use crate::scene::{LOST, POLICIES, STEADY, gave_up, in_flight, ms, secs, send, sleep, waiting};

#[test]
fn an_attempt_may_take_30_s_or_15_s_in_frontmail() {
    for (policy, timeout) in POLICIES.into_iter().zip([30_000, 15_000, 30_000]) {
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
    let mut call = in_flight(&STEADY, Safety::Keyed);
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
fn the_default_timeout_doubles_and_an_attempt_that_none_could_follow_gets_ten_minutes() {
    let read = |policy| Call::new(&policy, Safety::Read, 0);
    assert_eq!(timeouts(read(STEADY)), [30, 60, 600]);
    assert_eq!(timeouts(read(STEADY.no_deadline())), [30, 60, 120, 240, 480, 600, 600]);
    assert_eq!(timeouts(read(STEADY.retries(0))), [600]);
    assert_eq!(timeouts(read(STEADY).not_replayable()), [600]);
    assert_eq!(timeouts(Call::new(&STEADY, Safety::Once, 0)), [600]);
    assert_eq!(timeouts(read(STEADY).retried_outside()), [30]);
}

#[test]
fn only_a_timeout_makes_the_next_one_longer() {
    assert_eq!(waiting(&STEADY, Safety::Read, LOST).poll(Tick(300)), send(2, 30_000));
}

#[test]
fn a_timeout_that_was_set_is_kept_exactly_and_the_default_deadline_does_not_cut_it() {
    let of = |policy, safety| timeouts(Call::new(&policy, safety, 0));
    assert_eq!(of(STEADY.attempt_timeout(secs(50)), Safety::Read), [50, 50, 50]);
    assert_eq!(of(STEADY.attempt_timeout(secs(5)), Safety::Once), [5]);
    assert_eq!(of(STEADY.attempt_timeout(secs(900)), Safety::Read), [900]);
    assert_eq!(of(STEADY.no_attempt_timeout(), Safety::Read), [u32::MAX / 1000]);
    assert_eq!(of(Policy::OPENEMAIL, Safety::Read), [30, 30, 30]);
}

#[test]
fn a_transports_timeout_replaces_only_the_guess() {
    let first = |policy: Policy| policy.transport_timeout(secs(600)).first_timeout();
    assert_eq!(first(STEADY), Some(secs(600)));
    assert_eq!(first(STEADY.attempt_timeout(secs(5))), Some(secs(5)));
    assert_eq!(first(STEADY.no_attempt_timeout()), None);
}

#[test]
fn the_default_deadline_makes_room_for_a_hint_that_was_allowed() {
    let script = Script::new().status(429).header("retry-after", "300").status(200);
    assert!(script.run(&STEADY.max_hint(secs(300)), Safety::Read).is_ok());
    let chosen = STEADY.deadline(secs(120)).max_hint(secs(300));
    assert_eq!(script.run(&chosen, Safety::Read).reason(), Some(Reason::Deadline));
}

#[test]
fn a_call_names_the_limit_that_cuts_its_attempt() {
    let limit = |policy: Policy, at| in_flight(&policy, Safety::Read).limit_at(Tick(at));
    assert_eq!(limit(STEADY, 30_000), TimeLimit::DefaultTimeout(Millis(30_000)));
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
fn an_upload_that_advances_is_cut_only_by_a_deadline_that_someone_chose() {
    let timeout =
        |policy: Policy, at| in_flight(&policy, Safety::Read).timeout_after_progress(Tick(at));
    assert_eq!(timeout(STEADY.no_deadline(), 500_000), Millis(30_000));
    let chosen = STEADY.deadline(secs(120));
    assert_eq!(timeout(chosen, 10_000), Millis(30_000));
    assert_eq!(timeout(chosen, 110_000), Millis(10_000));
    assert_eq!(timeout(chosen, 500_000), Millis(0));
}

#[test]
fn a_transfer_that_has_left_no_time_for_a_retry_is_not_cut_by_the_default() {
    let mut call = in_flight(&STEADY, Safety::Read);
    assert_eq!(call.timeout_after_progress(Tick(89_699)), Millis(30_000));
    assert_eq!(call.limit_at(Tick(119_699)), TimeLimit::DefaultTimeout(Millis(30_000)));
    assert_eq!(call.timeout_after_progress(Tick(89_700)), Millis(600_000));
    assert_eq!(call.limit_at(Tick(689_700)), TimeLimit::DefaultTimeout(Millis(600_000)));

    call.advanced();
    assert_eq!(call.timeout_after_progress(Tick(500_000)), Millis(30_000), "it can be resumed");
    let chosen = in_flight(&STEADY.attempt_timeout(secs(30)), Safety::Read);
    assert_eq!(chosen.timeout_after_progress(Tick(500_000)), Millis(30_000));
}

#[test]
fn the_default_bears_a_silent_body_for_longer_if_it_cannot_be_resumed() {
    let silences =
        |policy| [true, false].map(|can| in_flight(&policy, Safety::Read).silence_timeout(can).0);
    assert_eq!(silences(STEADY), [30_000, 600_000]);
    assert_eq!(silences(STEADY.attempt_timeout(secs(2))), [2000, 2000]);
}

#[test]
fn the_default_timeout_is_what_a_first_attempt_gets() {
    for safety in crate::scene::SAFETIES {
        let first = Call::new(&Policy::DEFAULT, safety, 0).poll(Tick(0));
        assert_eq!(first, send(1, Call::default_timeout(safety).0));
    }
}
