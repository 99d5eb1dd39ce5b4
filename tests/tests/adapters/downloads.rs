//! A download that breaks goes on from where it stood.

use redrive::Download;
use redrive_std::Reading::{self, Buffered, BufferedIfSmall, Streamed};
use redrive_tests::{Adapter, FaultServer, Observed, Seen, Setup, Step};

use crate::{QUICK, TIMEOUT, each, each_of, get};

const LENGTH: usize = 300_000;
/// Those whose streamed bodies can make requests of their own.
const STREAMING: [Adapter; 5] =
    [Adapter::Ureq, Adapter::Tower, Adapter::TowerOneLiner, Adapter::Reqwest, Adapter::Middleware];

fn file(version: u8) -> Vec<u8> {
    (0..LENGTH).map(|at| (at % 251) as u8 ^ version).collect()
}

fn whole(version: u8) -> Step {
    Step::status(200).header("etag", format!("\"{version}\"")).body(file(version))
}

fn part(version: u8, first: usize, last: usize) -> Step {
    let step = Step::status(206).header("etag", format!("\"{version}\""));
    step.header("content-range", format!("bytes {first}-{last}/{LENGTH}"))
        .body(&file(version)[first..=last])
}

/// What a server that keeps to RFC 9110 answers.
fn serve(seen: &Seen, version: u8) -> Step {
    let unchanged = seen.header("if-range").is_none_or(|tag| tag == format!("\"{version}\""));
    let range =
        seen.header("range").filter(|_| unchanged).and_then(|range| range[6..].split_once('-'));
    match range.map(|(first, last)| (first.parse().unwrap(), last.parse().unwrap_or(LENGTH - 1))) {
        None => whole(version),
        Some((LENGTH.., _)) => {
            Step::status(416).header("content-range", format!("bytes */{LENGTH}"))
        }
        Some((first, last)) => part(version, first, last),
    }
}

fn readings(adapter: Adapter) -> &'static [Reading] {
    if STREAMING.contains(&adapter) { &[Buffered, Streamed, BufferedIfSmall] } else { &[Buffered] }
}

async fn fetch(adapter: Adapter, request: http::request::Builder, reading: Reading) -> Observed {
    let is_default = reading == BufferedIfSmall && adapter != Adapter::Ureq;
    let request = if is_default { request } else { request.extension(reading) };
    adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(request.body("").unwrap()).await
}

#[tokio::test]
async fn a_file_that_is_cut_more_often_than_there_are_retries_arrives_whole_and_once() {
    each(async |adapter| {
        for &reading in readings(adapter) {
            let server = FaultServer::with(|seen| serve(seen, 1).cut_after(20_000));
            let call = fetch(adapter, get(&server), reading).await;
            assert!(call.is_ok() && call.body == file(1), "{reading:?}: {:?}", call.error);
            assert_eq!((call.status, server.requests()), (Some(200), LENGTH / 20_000));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_download_goes_on_after_a_stall_an_outage_or_a_server_that_ignores_ranges() {
    each(async |adapter| {
        for &reading in readings(adapter) {
            let server = FaultServer::with(|seen| match seen.index {
                0 => whole(1).cut_after(70_000).stalled(),
                1 => Step::status(503),
                2 => whole(1).cut_after(90_000),
                _ => part(1, 80_000, LENGTH - 1),
            });
            let call = fetch(adapter, get(&server), reading).await;
            assert!(call.is_ok() && call.body == file(1), "{reading:?}: {:?}", call.error);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_request_with_a_range_of_its_own_gets_just_that() {
    each(async |adapter| {
        for &reading in readings(adapter) {
            let server = FaultServer::with(|seen| {
                if seen.index == 2 { whole(1) } else { serve(seen, 1).cut_after(40_000) }
            });
            let call =
                fetch(adapter, get(&server).header("range", "bytes=1000-199999"), reading).await;
            assert!(
                call.status == Some(206) && call.body == file(1)[1000..200_000],
                "{reading:?}: {:?}",
                call.error
            );
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_file_that_changed_or_a_wrong_range_is_never_a_mix() {
    each(async |adapter| {
        for &reading in readings(adapter) {
            for second in [
                whole(2),
                part(2, 100_000, LENGTH - 1),
                part(1, 100_001, LENGTH - 1),
                Step::status(416),
                Step::status(304),
            ] {
                let server = FaultServer::start([whole(1).cut_after(100_000), second, whole(2)]);
                let call = fetch(adapter, get(&server), reading).await;
                // The caller of a buffered call has seen nothing yet, so it can be given the new file.
                let is_new = call.is_ok() && call.body == file(2) && reading == Buffered;
                assert!(is_new || !call.is_ok(), "{reading:?}: {:?}", call.report);
            }
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_buffered_file_that_begins_again_and_breaks_again_has_nothing_of_the_old_one() {
    each(async |adapter| {
        for second_break in [50_000, 100_000, 200_000] {
            let server = FaultServer::with(move |seen| match seen.index {
                0 => whole(1).cut_after(100_000),
                1 => whole(2).cut_after(second_break),
                _ => serve(seen, 2),
            });
            let call = fetch(adapter, get(&server), Buffered).await;
            assert!(call.is_ok() && call.body == file(2), "{second_break}: {:?}", call.error);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn whatever_breaks_and_changes_a_download_that_succeeds_is_one_whole_file() {
    each_of([Adapter::Ureq, Adapter::Tower, Adapter::Reqwest], async |adapter| {
        let mut successes = 0;
        for seed in 0..60 {
            let server = FaultServer::with(move |seen| {
                let mut rng = fastrand::Rng::with_seed(seed << 16 | seen.index as u64);
                let version = rng.u8(1..=2);
                let step = match rng.u8(..6) {
                    0 => return Step::status(503).body("later"),
                    1 => whole(version),
                    _ => serve(seen, version),
                };
                if rng.u8(..4) == 0 { step } else { step.cut_after(rng.usize(..LENGTH / 2)) }
            });
            let reading = [Buffered, Buffered, Streamed][seed as usize % 3];
            let call = fetch(adapter, get(&server), reading).await;
            assert!(!call.is_ok() || call.body == file(1) || call.body == file(2), "seed {seed}");
            successes += u32::from(call.is_ok());
        }
        assert!(successes >= 20, "{successes}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_piece_that_declares_no_length_is_still_held_to_the_timeout() {
    each_of(STREAMING, async |adapter| {
        let server = FaultServer::with(|seen| match seen.index {
            0 => whole(1).cut_after(100_000),
            1 => serve(seen, 1).chunked().cut_after(50_000).stalled(),
            _ => serve(seen, 1),
        });
        let call = fetch(adapter, get(&server), Streamed).await;
        assert!(call.is_ok() && call.body == file(1), "{:?}", call.error);
        assert_eq!(server.requests(), 3);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_download_that_does_not_advance_uses_up_its_retries() {
    each(async |adapter| {
        for &reading in readings(adapter) {
            let server = FaultServer::start([whole(1).cut_after(100_000)]);
            assert!(!fetch(adapter, get(&server), reading).await.is_ok());
            assert_eq!(server.requests(), 7, "{reading:?}");
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn without_a_strong_validator_or_a_length_nothing_is_resumed() {
    each_of(STREAMING, async |adapter| {
        for step in [Step::status(200).header("etag", "W/\"1\"").body(file(1)), whole(1).chunked()]
        {
            let server = FaultServer::start([step.cut_after(100_000)]);
            assert!(!fetch(adapter, get(&server), Streamed).await.is_ok());
            assert_eq!(server.requests(), 1);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_rest_is_asked_of_the_first_url_with_its_credentials_so_a_signed_one_may_expire() {
    each_of([Adapter::Ureq, Adapter::Middleware], async |adapter| {
        let store =
            FaultServer::with(|seen| match seen.path == format!("/?signature={}", seen.index) {
                true => serve(seen, 1).cut_after(100_000),
                false => Step::status(403),
            });
        let url = store.url("/?signature=");
        let server = FaultServer::with(move |seen| match seen.header("authorization") {
            Some("secret") => Step::status(302).header("location", format!("{url}{}", seen.index)),
            _ => Step::status(401),
        });
        let client = adapter.set_up(Setup {
            retry: QUICK.into(),
            adds: Some(("authorization", "secret")),
            ..Setup::default()
        });
        let call = client.call(get(&server).extension(Streamed).body("")?).await;
        assert!(call.body == file(1) && store.requests() == 3, "{:?}", call.error);
        assert!(store.seen().iter().all(|seen| seen.header("authorization").is_none()));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_later_process_goes_on_from_a_stored_offset_and_validator() {
    each(async |adapter| {
        for reading in [Buffered, Streamed, BufferedIfSmall] {
            let from = async |offset: usize, server: FaultServer| {
                let stored = Download::stored(offset as u64, b"\"1\"").unwrap();
                fetch(adapter, get(&server).extension(stored), reading).await
            };
            let most = if readings(adapter).contains(&reading) { 100_000 } else { LENGTH };
            for (offset, server) in [
                (1000, FaultServer::with(move |seen| serve(seen, 1).cut_after(most))),
                (1000, FaultServer::start([whole(1)])),
                (LENGTH - 10, FaultServer::with(|seen| serve(seen, 1))),
                (LENGTH, FaultServer::with(|seen| serve(seen, 1))),
            ] {
                let call = from(offset, server).await;
                assert!(
                    call.is_ok() && call.body == file(1)[offset..],
                    "{reading:?} {offset}: {:?}",
                    call.error
                );
            }
            let changed = FaultServer::with(|seen| {
                serve(seen, 1 + u8::from(seen.index > 0)).cut_after(100_000)
            });
            assert!(!from(1000, changed).await.is_ok());
            assert!(!from(1000, FaultServer::start([whole(2)])).await.is_ok());
            let same_size = FaultServer::start([part(2, LENGTH - 1, LENGTH - 1)]);
            assert!(!from(LENGTH, same_size).await.is_ok());
        }
        Ok(())
    })
    .await;
}

#[test]
fn a_stored_download_of_a_file_that_has_changed_fails_with_a_download_error() {
    let server = FaultServer::start([whole(2)]);
    let request = get(&server).extension(Download::stored(1000, b"\"1\"").unwrap());
    let error = redrive_ureq::Client::default().stream(request.body(()).unwrap()).unwrap_err();
    let cause = error.last_error().and_then(|cause| cause.downcast_ref());
    assert_eq!(cause, Some(&redrive_ureq::DownloadError::Changed));
}

#[test]
fn the_head_of_a_stored_download_describes_the_bytes_that_the_caller_gets() {
    let server = FaultServer::with(|seen| serve(seen, 1));
    let request = get(&server).extension(Download::stored(1000, b"\"1\"").unwrap());
    let response = redrive_ureq::Client::default().stream(request.body(()).unwrap()).unwrap();
    assert_eq!(server.seen()[0].header("range"), Some("bytes=999-"));
    assert_eq!(response.headers()["content-length"], "299000");
    assert_eq!(response.headers()["content-range"], "bytes 1000-299999/300000");
}

#[tokio::test]
async fn a_redirect_that_has_moved_to_another_file_with_the_same_etag_is_never_a_mix() {
    let following = [Adapter::Ureq, Adapter::Tower, Adapter::Reqwest, Adapter::Middleware];
    each_of(following, async |adapter| {
        let files = |seen: &Seen| match (&*seen.path, seen.header("range")) {
            ("/old", _) => whole(1).cut_after(100_000),
            ("/new", Some(_)) => part(1, 100_000, LENGTH - 1).body(&file(2)[100_000..]),
            _ => whole(1).body(file(2)),
        };
        // reqwest follows a redirect to another origin by itself, and tower follows none.
        let store = FaultServer::with(files);
        let origins = [Some(String::new()), (adapter != Adapter::Tower).then(|| store.url(""))];
        for origin in origins.into_iter().flatten() {
            for reading in [Buffered, Streamed] {
                let origin = origin.clone();
                let server = FaultServer::with(move |seen| match (&*seen.path, seen.index) {
                    ("/call", 0) => Step::status(302).header("location", format!("{origin}/old")),
                    ("/call", _) => Step::status(302).header("location", format!("{origin}/new")),
                    _ => files(seen),
                });
                let call = fetch(adapter, get(&server), reading).await;
                assert_eq!(call.is_ok(), reading == Buffered, "{:?}", call.error);
                assert!(reading == Streamed || call.body == file(2));
            }
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_file_with_only_a_date_goes_on_under_a_precondition() {
    const MODIFIED: &str = "Thu, 14 Jan 2027 08:00:00 GMT";
    each(async |adapter| {
        let first = Step::status(200).header("last-modified", MODIFIED).body(file(1));
        let first = first.header("date", "Fri, 15 Jan 2027 08:00:00 GMT").cut_after(100_000);
        let rest = Step::status(206).header("content-range", "bytes 100000-299999/300000");
        let server = FaultServer::start([first.clone(), rest.body(&file(1)[100_000..])]);
        assert!(fetch(adapter, get(&server), Buffered).await.body == file(1));
        let asked = &server.seen()[1];
        assert_eq!(asked.header("if-unmodified-since"), Some(MODIFIED));
        assert_eq!(asked.header("range"), Some("bytes=100000-299999"));

        let changed = FaultServer::start([first, Step::status(412), whole(2)]);
        assert!(fetch(adapter, get(&changed), Buffered).await.body == file(2));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_latin_1_text_is_resumed() {
    each_of(STREAMING, async |adapter| {
        let server = FaultServer::with(|seen| {
            serve(seen, 1).header("content-type", "text/csv; charset=ISO-8859-1").cut_after(200_000)
        });
        let call = fetch(adapter, get(&server), Streamed).await;
        assert!(call.is_ok() && call.body == file(1), "{:?}", call.error);
        Ok(())
    })
    .await;
}

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/core_client.rs"]
mod core_client;

#[test]
fn the_client_over_the_core_alone_follows_a_redirect_and_resumes_or_begins_again() {
    redrive_tests::crypto();
    for last in [1, 2] {
        let cdn = FaultServer::with(move |seen| match seen.index {
            0 => whole(1).cut_after(100_000),
            1 => Step::status(503).body("busy"),
            _ => serve(seen, last),
        });
        let hub = FaultServer::start([Step::status(302).header("location", cdn.url("/file"))]);
        let client = core_client::Client::new(crate::QUICK);
        assert!(client.get(&hub.url("/").parse().unwrap()).unwrap() == file(last));
        assert_eq!(cdn.seen()[2].header("range"), Some("bytes=100000-299999"));
    }
    let gone = FaultServer::start([Step::status(404)]);
    let error = core_client::Client::new(crate::QUICK).get(&gone.url("/").parse().unwrap());
    assert!(format!("{:#}", error.unwrap_err()).ends_with("404 Not Found"));
}
