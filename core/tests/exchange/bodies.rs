//! How much of a body is part of its attempt.

use std::time::Duration;

use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::Reading::{Buffered, BufferedIfSmall, Streamed};
use redrive::{Advice, Outcome, Reason, ResponseError, Safety, Step};

use crate::scene::{STEADY, Scene, gave_up, read, sleep};

const TIMED: redrive::Policy = STEADY.attempt_timeout(Duration::from_secs(5));

#[test]
fn a_success_is_read_or_delivered_by_its_length_and_its_type() {
    let first_step = |reading, headers: &[_]| {
        let mut scene = Scene::get(reading);
        scene.respond(200, headers).unwrap();
        scene.step()
    };
    let (small, large) = ([("content-length", "65536")], [("content-length", "65537")]);
    assert_eq!(first_step(Buffered, &large), read(600_000));
    assert_eq!(first_step(Streamed, &small), Step::Deliver);
    assert_eq!(first_step(BufferedIfSmall, &small), read(600_000));
    assert_eq!(first_step(BufferedIfSmall, &large), Step::Deliver);
    assert_eq!(first_step(BufferedIfSmall, &[("accept", "text/event-stream")]), read(250));
    for live in ["Text/Event-Stream; charset=utf-8", "application/grpc+proto"] {
        assert_eq!(first_step(BufferedIfSmall, &[("Content-Type", live)]), Step::Deliver);
    }
}

#[test]
fn a_body_with_no_length_is_read_ahead_until_it_ends_breaks_or_proves_long_or_slow() {
    let after = |then: fn(&mut Scene) -> Step| {
        let mut scene = Scene::get(BufferedIfSmall);
        scene.respond(200, &[]).unwrap();
        scene.receive(65_536);
        then(&mut scene)
    };
    assert_eq!(after(Scene::end), Step::Done);
    assert_eq!(after(Scene::cut), sleep(300));
    assert_eq!(after(|scene| scene.pass(250)), Step::Deliver);
    let longer = |scene: &mut Scene| {
        scene.receive(1);
        scene.step()
    };
    assert_eq!(after(longer), Step::Deliver);
}

#[test]
fn a_write_whose_success_broke_was_applied() {
    let mut scene = Scene::of(STEADY, Safety::Once, "POST", Buffered);
    scene.respond(201, &[]).unwrap();
    assert_eq!(gave_up(scene.cut()), (Reason::UnsafeToRepeat, Applied, 1));
}

#[test]
fn a_buffered_body_over_the_limit_ends_the_call_as_soon_as_that_is_known() {
    let (mut declared, mut found) = (Scene::get(Buffered), Scene::get(Buffered));
    assert_eq!(
        declared.respond(200, &[("content-length", "1048577")]),
        Err(ResponseError::TooLarge)
    );
    found.respond(200, &[]).unwrap();
    found.receive(1 << 20);
    assert_eq!(found.exchange.received(1), Err(ResponseError::TooLarge));
    for mut scene in [declared, found] {
        assert_eq!(gave_up(scene.step()), (Reason::NotRetryable, Applied, 1));
    }
}

#[test]
fn a_failure_is_judged_by_its_status_however_its_body_goes() {
    let long = |scene: &mut Scene| {
        scene.receive(1 << 20);
        scene.receive(1);
        scene.step()
    };
    for (then, has_stalled) in [
        (Scene::cut as fn(&mut Scene) -> Step, false),
        (|scene| scene.pass(1000), true),
        (long, false),
    ] {
        let mut scene = Scene::of(STEADY, Safety::Once, "POST", Buffered);
        scene.respond(400, &[]).unwrap();
        assert_eq!(gave_up(then(&mut scene)), (Reason::NotRetryable, NotApplied, 1));
        assert_eq!(scene.exchange.has_stalled(), has_stalled);
    }
}

#[test]
fn a_cancellation_during_a_failures_body_ends_the_call_with_that_failures_effect() {
    let mut scene = Scene::of(STEADY, Safety::Once, "POST", Buffered);
    scene.respond(429, &[("retry-after", "1")]).unwrap();
    scene.exchange.fault(Outcome::cancelled(Unknown));
    assert_eq!(gave_up(scene.step()), (Reason::Cancelled, NotApplied, 1));
}

#[test]
fn an_attempt_times_out_waiting_for_its_head_or_its_body() {
    let mut scene = Scene::of(TIMED, Safety::Read, "GET", Buffered);
    scene.next_request();
    assert_eq!([scene.pass(4000), scene.pass(1000)], [sleep(1000), sleep(300)]);
    scene.respond(200, &[]).unwrap();
    assert_eq!([scene.pass(4000), scene.pass(1000)], [read(1000), sleep(600)]);
}

#[test]
fn a_failure_that_the_users_rule_accepts_is_read_like_a_success_and_judged_once() {
    let accepted = |reading| {
        let mut scene = Scene::get(reading);
        scene.advice = Some(Advice::Accept);
        scene.respond(404, &[]).unwrap();
        scene
    };
    assert_eq!(accepted(Buffered).end(), Step::Done);
    assert_eq!(accepted(Streamed).pass(1000), Step::Deliver);
    assert_eq!(accepted(Buffered).cut(), sleep(300));
    let mut slow = accepted(Buffered);
    assert_eq!(slow.pass(1000), read(599_000));
    slow.advice = Some(Advice::Retry);
    assert_eq!(slow.end(), Step::Done);
}

#[test]
fn a_delivered_body_with_a_length_may_be_silent_for_the_timeout_while_the_caller_waits() {
    let mut scene = Scene::of(TIMED, Safety::Read, "GET", Streamed);
    scene.respond(200, &[("content-length", "10")]).unwrap();
    assert_eq!(scene.pass(0), Step::Deliver);
    for _ in 0..2 {
        scene.now = scene.now.after(redrive::Millis(3_600_000));
        assert_eq!(scene.read_on(), read(5000));
    }
    assert_eq!(scene.pass(5000), Step::Broken);
}

#[test]
fn a_delivered_body_with_no_length_is_limited_only_by_a_deadline() {
    for (policy, timeout) in [(TIMED, u32::MAX), (TIMED.deadline(Duration::from_secs(60)), 60_000)]
    {
        let mut scene = Scene::of(policy, Safety::Read, "GET", Streamed);
        scene.respond(200, &[]).unwrap();
        assert_eq!(
            [scene.step(), scene.read_on(), scene.end()],
            [Step::Deliver, read(timeout), Step::Done]
        );
    }
}

#[test]
fn a_body_of_exactly_the_limit_is_buffered() {
    let mut scene = Scene::get(Buffered);
    scene.respond(200, &[("content-length", "1048576")]).unwrap();
    assert_eq!((scene.receive(1 << 20), scene.end()), (0..1 << 20, Step::Done));
}

#[test]
fn a_failures_body_can_change_its_verdict_and_is_read_unless_it_is_an_event_stream() {
    let mut scene = Scene::get(Buffered);
    scene.body = r#"{"error": {"code": "insufficient_quota"}}"#;
    scene.respond(429, &[("content-type", "application/json")]).unwrap();
    assert_eq!(scene.step(), read(1000));
    assert_eq!(gave_up(scene.end()), (Reason::NotRetryable, NotApplied, 1));

    let mut scene = Scene::get(Buffered);
    scene.respond(500, &[("content-type", "text/event-stream")]).unwrap();
    assert_eq!(scene.step(), sleep(300));
}
