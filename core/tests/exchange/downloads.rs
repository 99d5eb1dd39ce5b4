//! When a download is resumed, begun again or given up.

use std::time::Duration;

use redrive::DownloadError::{Changed, Status};
use redrive::Effect::Applied;
use redrive::Reading::{Buffered, BufferedIfSmall, Streamed};
use redrive::{
    Advice, Download, Hop, Millis, OnChange, Part, Reading, Reason, ResponseError, Safety, Step,
};

use crate::scene::{STEADY, Scene, gave_up, sleep};

const V1: (&str, &str) = ("etag", "\"v1\"");
const V2: (&str, &str) = ("etag", "\"v2\"");
const WHOLE: (&str, &str) = ("content-length", "1000");
const REST: (&str, &str) = ("content-range", "bytes 400-999/1000");

/// A download that broke after 400 of its 1,000 bytes.
fn broken(mut scene: Scene) -> Scene {
    scene.respond(200, &[V1, WHOLE]).unwrap();
    if scene.step() == Step::Deliver {
        scene.exchange.read_on(scene.now);
    }
    scene.receive(400);
    scene.exchange.fault(redrive::Outcome::UNCLASSIFIED);
    scene
}

fn stored(reading: Reading, on_change: OnChange) -> Scene {
    let mut scene = Scene::get(reading);
    scene.exchange.set_download(Download::stored(401, V1.1.as_bytes()).unwrap(), on_change);
    scene
}

#[test]
fn a_body_that_breaks_goes_on_from_that_byte_even_after_a_failure_in_between() {
    let mut scene = broken(Scene::get(Buffered));
    assert_eq!(scene.respond(503, &[]), Ok(Part::New));
    assert_eq!((scene.receive(20), scene.end()), (0..20, sleep(600)));
    assert_eq!((scene.range().unwrap(), scene.exchange.held()), ("bytes=400-999".into(), 400));
    assert_eq!(scene.respond(206, &[V1, REST]), Ok(Part::Rest));
    assert_eq!((scene.receive(600), scene.step()), (0..600, Step::Done));
}

#[test]
fn what_the_caller_has_is_skipped_if_the_server_ignores_the_range() {
    let mut scene = broken(Scene::get(Streamed));
    assert_eq!(scene.respond(200, &[V1, WHOLE]), Ok(Part::Rest));
    assert_eq!(
        (scene.step(), scene.exchange.skip(), scene.exchange.held()),
        (Step::Deliver, 400, 0)
    );
    scene.exchange.read_on(scene.now);
    assert_eq!([300, 300].map(|length| scene.receive(length)), [300..300, 100..300]);
    assert_eq!(scene.exchange.offset(), 600);
}

#[test]
fn a_piece_that_ends_well_but_short_is_a_break() {
    let mut scene = broken(Scene::get(Buffered));
    scene.respond(206, &[V1, ("content-range", "bytes 400-499/1000")]).unwrap();
    scene.receive(100);
    assert_eq!(scene.exchange.end(), Err(ResponseError::EndedShort));
    assert_eq!((scene.step(), scene.range().unwrap()), (sleep(300), "bytes=500-999".into()));
}

#[test]
fn an_attempt_that_gets_further_gives_back_the_retries_and_one_that_does_not_uses_one() {
    let mut scene = broken(Scene::of(STEADY.retries(1), Safety::Read, "GET", Buffered));
    for length in 401..420 {
        scene.respond(200, &[V1, WHOLE]).unwrap();
        scene.receive(length);
        assert_eq!(scene.cut(), sleep(300));
    }
    scene.respond(200, &[V2, WHOLE]).unwrap();
    scene.receive(419);
    assert_eq!(gave_up(scene.cut()), (Reason::AttemptsExhausted, Applied, 21));
}

#[test]
fn progress_does_not_put_off_a_deadline() {
    let mut scene =
        broken(Scene::of(STEADY.deadline(Duration::from_secs(10)), Safety::Read, "GET", Buffered));
    scene.respond(206, &[V1, REST]).unwrap();
    scene.receive(100);
    assert_eq!(gave_up(scene.pass(9700)).0, Reason::Deadline);
}

#[test]
fn a_changed_file_begins_again_within_the_attempt_unless_the_caller_has_some_of_it() {
    for mut scene in [broken(Scene::get(Buffered)), stored(Buffered, OnChange::Restart)] {
        assert_eq!(scene.respond(206, &[V2, REST]), Ok(Part::New));
        let attempts = scene.exchange.call().attempts();
        assert_eq!((scene.next_request(), scene.range()), (Some(Hop::Restart), None));
        assert_eq!(scene.exchange.call().attempts(), attempts);
    }
    for mut scene in [broken(Scene::get(Streamed)), stored(Buffered, OnChange::Fail)] {
        assert_eq!(scene.respond(200, &[V2, WHOLE]), Err(ResponseError::Download(Changed)));
        assert_eq!(gave_up(scene.step()).0, Reason::NotRetryable);
    }
}

#[test]
fn a_whole_new_file_is_taken_as_it_comes_unless_the_request_had_a_range_of_its_own() {
    let mut scene = broken(Scene::get(Buffered));
    assert_eq!(scene.respond(200, &[V2, WHOLE]), Ok(Part::New));
    assert_eq!(
        (scene.exchange.offset(), scene.receive(1000), scene.end()),
        (0, 0..1000, Step::Done)
    );

    let mut scene = Scene::get(Buffered);
    scene.respond(206, &[V1, REST]).unwrap();
    scene.receive(100);
    assert_eq!(scene.cut(), sleep(300));
    scene.respond(200, &[V2, WHOLE]).unwrap();
    assert_eq!(scene.next_request(), Some(Hop::Restart));
}

#[test]
fn no_other_response_passes_for_the_rest_of_a_file_that_the_caller_is_reading() {
    assert_eq!(
        broken(Scene::get(Streamed)).respond(304, &[V1]),
        Err(ResponseError::Download(Status(304)))
    );
    let mut scene = broken(Scene::get(Streamed));
    scene.advice = Some(Advice::Accept);
    scene.respond(404, &[]).unwrap();
    assert_eq!(gave_up(scene.end()).0, Reason::NotRetryable);
}

#[test]
fn a_stored_file_that_is_whole_needs_no_body() {
    let mut scene = stored(Streamed, OnChange::Fail);
    assert_eq!(scene.respond(206, &[V1, ("content-range", "bytes 400-400/401")]), Ok(Part::Rest));
    assert_eq!(scene.step(), Step::Done);
}

#[test]
fn a_body_that_the_users_rule_refuses_is_fetched_anew() {
    let pieces = [
        (Scene::get(Buffered), (200, WHOLE), None),
        (stored(Buffered, OnChange::Fail), (206, REST), Some("bytes=401-999")),
    ];
    for (mut scene, (status, extent), range) in pieces {
        scene.advice = Some(Advice::Retry);
        scene.respond(status, &[V1, extent]).unwrap();
        scene.receive(1000);
        assert_eq!(
            (scene.end(), scene.range().as_deref(), scene.exchange.held()),
            (sleep(300), range, 0)
        );
    }
}

#[test]
fn only_a_get_is_resumed_and_not_a_small_one_that_can_be_fetched_again() {
    for scene in [Scene::of(STEADY, Safety::Read, "POST", Buffered), Scene::get(BufferedIfSmall)] {
        let mut scene = broken(scene);
        assert_eq!((scene.step(), scene.range()), (sleep(300), None));
    }
    let mut alone = Scene::get(Streamed);
    alone.exchange.stop_resuming();
    assert_eq!(broken(alone).step(), Step::Broken);
}

#[test]
fn a_304_is_the_answer_to_a_stored_download_and_not_to_one_that_has_begun() {
    let mut scene = stored(Buffered, OnChange::Fail);
    assert_eq!(scene.respond(304, &[V1]), Ok(Part::New));
    assert_eq!((scene.step(), scene.end()), (Step::Read { timeout: Millis(600_000) }, Step::Done));

    let mut scene = broken(Scene::get(Buffered));
    assert_eq!(scene.respond(304, &[V1]), Ok(Part::New));
    assert_eq!(scene.next_request(), Some(Hop::Restart));

    let mut scene = Scene::get(Streamed);
    scene.respond(200, &[V1, WHOLE]).unwrap();
    assert_eq!(scene.step(), Step::Deliver);
    scene.exchange.read_on(scene.now);
    assert_eq!(scene.cut(), sleep(300));
    assert_eq!(scene.respond(304, &[V1]), Err(ResponseError::Download(Status(304))));
}

#[test]
fn a_416_shows_that_an_empty_stored_file_is_whole() {
    let mut scene = Scene::get(Buffered);
    scene.exchange.set_download(Download::stored(0, V1.1.as_bytes()).unwrap(), OnChange::Fail);
    assert_eq!(scene.respond(416, &[("content-range", "bytes */0")]), Ok(Part::Rest));
    assert_eq!(scene.step(), Step::Done);
}

#[test]
fn a_part_of_a_new_file_is_not_taken_for_all_of_it_even_as_a_200() {
    for (status, headers) in [(200, &[V2, ("content-range", "bytes 0-9/1000")][..]), (412, &[])] {
        let mut scene = broken(Scene::get(Buffered));
        assert_eq!(scene.respond(status, headers), Ok(Part::New));
        assert_eq!(scene.next_request(), Some(Hop::Restart));
    }
}

#[test]
fn the_rest_of_a_file_is_read_as_its_start_was() {
    let mut scene = Scene::get(BufferedIfSmall);
    scene.respond(200, &[V1, ("content-length", "100000")]).unwrap();
    assert_eq!(scene.step(), Step::Deliver);
    scene.exchange.read_on(scene.now);
    scene.receive(99_000);
    assert_eq!(scene.cut(), sleep(300));
    scene.respond(206, &[V1, ("content-range", "bytes 99000-99999/100000")]).unwrap();
    assert_eq!(scene.step(), Step::Deliver);
    // This piece declares no length, but the file has one.
    assert_eq!(scene.read_on(), Step::Read { timeout: Millis(600_000) });

    let mut scene = Scene::get(BufferedIfSmall);
    scene.respond(200, &[V1]).unwrap();
    scene.receive(400);
    assert_eq!(scene.cut(), sleep(300));
    scene.respond(206, &[V1, ("content-range", "bytes 400-99999/100000")]).unwrap();
    assert_eq!((scene.receive(99_600), scene.step()), (0..99_600, Step::Done));
}

#[test]
fn a_body_with_no_length_that_ends_before_the_bytes_that_are_kept_is_short() {
    let mut scene = stored(Buffered, OnChange::Fail);
    assert_eq!((scene.respond(200, &[V1]), scene.receive(100).len()), (Ok(Part::Rest), 0));
    assert_eq!(scene.exchange.end(), Err(ResponseError::EndedShort));
}

#[test]
fn a_caller_who_asks_for_more_during_a_wait_does_not_shorten_it() {
    let mut scene = broken(Scene::get(Streamed));
    assert_eq!((scene.step(), scene.read_on()), (sleep(300), sleep(300)));
}

#[test]
fn an_attempt_that_gets_further_gives_back_the_whole_allowance_for_hints() {
    let mut scene = broken(Scene::get(Buffered));
    let put_off = |scene: &mut Scene| {
        scene.respond(503, &[("retry-after", "50")]).unwrap();
        scene.end()
    };
    assert!((0..2).all(|_| matches!(put_off(&mut scene), Step::Sleep(_))));
    scene.respond(206, &[V1, REST]).unwrap();
    scene.receive(1);
    assert_eq!(scene.cut(), sleep(300));
    assert!((0..2).all(|_| matches!(put_off(&mut scene), Step::Sleep(_))));
    assert_eq!(gave_up(put_off(&mut scene)).0, Reason::HintTooLong);
}
