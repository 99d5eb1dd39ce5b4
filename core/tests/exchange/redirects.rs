//! Which redirects are followed, and what a failure behind one proves.

use redrive::Effect::{NotApplied, Unknown};
use redrive::{Hop, Outcome, Reading, Reason, Redirects, ResponseError, Safety, Step};

use crate::scene::{STEADY, Scene, gave_up, read, sleep};

fn post() -> Scene {
    Scene::of(STEADY, Safety::Once, "POST", Reading::Buffered)
}

/// The hop that follows a redirect with this status.
fn hop(scene: &mut Scene, status: u16, to: &'static str) -> Option<Hop> {
    scene.head(status, &[("location", to)]).unwrap();
    scene.exchange.end().unwrap();
    scene.next_request().filter(|&hop| hop != Hop::First)
}

#[test]
fn a_plain_read_follows_every_redirect_and_any_other_request_only_307_and_308_within_its_origin() {
    let followed = |safety, method, to| -> Vec<u16> {
        let is_followed = |&status: &u16| {
            let mut scene = Scene::of(STEADY, safety, method, Reading::Buffered);
            scene.next_request();
            hop(&mut scene, status, to).is_some()
        };
        (200..600).filter(is_followed).collect()
    };
    for method in ["GET", "HEAD"] {
        assert_eq!(followed(Safety::Read, method, "other"), [301, 302, 303, 307, 308]);
    }
    for (safety, method) in [(Safety::Read, "POST"), (Safety::Once, "GET"), (Safety::Keyed, "POST")]
    {
        assert_eq!(followed(safety, method, "same"), [307, 308]);
        assert!(followed(safety, method, "other").is_empty());
    }
}

#[test]
fn a_chain_that_has_left_its_origin_stays_untrusted_and_a_body_that_was_dropped_stays_dropped() {
    let mut scene = Scene::get(Reading::Buffered);
    scene.next_request();
    let hops = [(307, "other"), (302, "same"), (308, "same")]
        .map(|(status, to)| hop(&mut scene, status, to));
    assert_eq!(hops, [true, false, false].map(|keeps_body| Some(Hop::OtherOrigin { keeps_body })));
}

#[test]
fn one_redirect_too_many_ends_the_call_and_each_attempt_counts_afresh() {
    let mut scene = Scene::get(Reading::Buffered);
    for attempt in 1..=2 {
        assert_eq!(scene.next_request(), Some(Hop::First));
        assert!((0..3).all(|_| hop(&mut scene, 302, "same") == Some(Hop::SameOrigin)));
        if attempt == 1 {
            assert_eq!(scene.cut(), sleep(300));
        }
    }
    assert_eq!(scene.head(302, &[("location", "same")]), Err(ResponseError::TooManyRedirects));
    assert_eq!(gave_up(scene.step()), (Reason::NotRetryable, Unknown, 2));
}

#[test]
fn a_request_that_cannot_be_sent_again_follows_nothing() {
    let mut scene = post();
    scene.exchange.stop_resuming();
    scene.next_request();
    assert_eq!(hop(&mut scene, 307, "same"), None);
}

#[test]
fn a_redirects_body_is_waited_for_for_a_second() {
    let mut scene = Scene::get(Reading::Buffered);
    scene.respond(302, &[("location", "same")]).unwrap();
    assert_eq!(scene.pass(999), read(1));
    assert!(matches!(scene.pass(1), redrive::Step::Send { hop: Hop::SameOrigin, .. }));
}

#[test]
fn behind_a_transport_that_may_redirect_no_failure_of_a_write_proves_anything() {
    let failures: [fn(&mut Scene); 2] = [
        |scene| scene.exchange.fault(Outcome::transient(NotApplied)),
        |scene| {
            scene.head(429, &[("retry-after", "0")]).unwrap();
            scene.exchange.end().unwrap();
        },
    ];
    for fail in failures {
        let (mut direct, mut hidden) = (post(), post());
        hidden.exchange.set_redirects(Redirects::Hidden);
        for scene in [&mut direct, &mut hidden] {
            scene.next_request();
            fail(scene);
        }
        assert_eq!(direct.step(), sleep(300));
        assert_eq!(gave_up(hidden.step()), (Reason::UnsafeToRepeat, Unknown, 1));
    }
}

#[test]
fn a_request_that_the_transport_never_had_was_not_applied_behind_any_transport() {
    let mut scene = post();
    scene.exchange.set_redirects(Redirects::Hidden);
    scene.next_request();
    scene.exchange.unsent(Outcome::UNPREPARED);
    scene.next_request();
    scene.exchange.unsent(Outcome::REJECTED);
    assert_eq!(gave_up(scene.step()), (Reason::Rejected, NotApplied, 1));
}

#[test]
fn an_attempt_counts_even_if_a_hook_rejects_its_second_hop() {
    let mut scene = post();
    scene.next_request();
    hop(&mut scene, 307, "same");
    scene.exchange.unsent(Outcome::REJECTED);
    assert_eq!(gave_up(scene.step()), (Reason::NotRetryable, NotApplied, 1));
}

#[test]
fn behind_such_a_transport_a_listed_status_counts_only_from_the_requests_own_url() {
    let policy = STEADY.retries(0).not_applied(&[503]);
    for (status, is_own_url, effect) in
        [(503, true, NotApplied), (503, false, Unknown), (400, true, Unknown)]
    {
        let mut scene = Scene::of(policy, Safety::Once, "POST", Reading::Buffered);
        scene.exchange.set_redirects(Redirects::Hidden);
        scene.is_own_url = is_own_url;
        scene.respond(status, &[]).unwrap();
        assert_eq!(gave_up(scene.end()).1, effect);
    }
}

#[test]
fn a_second_hop_that_could_not_be_prepared_is_retried() {
    let mut scene = Scene::get(Reading::Buffered);
    scene.respond(302, &[("location", "same")]).unwrap();
    assert!(scene.exchange.is_redirecting());
    assert!(matches!(scene.end(), Step::Send { hop: Hop::SameOrigin, .. }));
    assert_eq!((scene.exchange.is_redirecting(), scene.exchange.redirects_left()), (false, 2));
    scene.exchange.unsent(Outcome::UNPREPARED);
    assert_eq!(scene.step(), sleep(300));
}
