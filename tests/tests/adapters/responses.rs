//! How responses are read.

use http::Request;
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::Reason;
use redrive_std::{Reading, Retry};
use redrive_tests::{Adapter, FaultServer, Step};

use crate::{QUICK, TIMEOUT, buffered, each, each_direct, each_of, get, ms, post, throttled};

#[tokio::test]
async fn a_buffered_body_that_breaks_or_stalls_is_retried() {
    each(async |adapter| {
        let half = Step::status(200).body("half");
        let whole = Step::status(200).body("whole");
        let server = FaultServer::start([
            half.clone().truncated(),
            half.clone().chunked().truncated(),
            half.stalled(),
            whole,
        ]);
        let call = adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(get(&server).body("")?).await;
        assert_eq!((call.summary(), &call.body[..]), ((4, Applied, None), &b"whole"[..]));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_whose_answer_broke_is_reported_as_applied() {
    each(async |adapter| {
        for step in [Step::status(201).truncated(), Step::status(201).stalled()] {
            let server = FaultServer::start([step]);
            let call =
                adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(post(&server).body("")?).await;
            assert_eq!(
                (call.summary(), call.status),
                ((1, Applied, Some(Reason::UnsafeToRepeat)), Some(201))
            );
            assert!(call.error.is_some());
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_buffered_body_past_the_limit_is_a_clear_error() {
    each(async |adapter| {
        let client = adapter.with(Retry::new(QUICK).max_response_size(1000));
        // The first is refused for the length that it declares: its body never comes.
        let declared = Step::status(200).body([0; 1001]).trickle(ms(60_000));
        for step in [declared, Step::status(200).body([0; 1001]).chunked()] {
            let server = FaultServer::start([step]);
            let call = client.call(buffered(&server).body("")?).await;
            assert_eq!(call.summary(), (1, Applied, Some(Reason::NotRetryable)));
            assert!(call.says("larger than the limit of 1000 bytes"), "{call:?}");
        }
        let server = FaultServer::start([Step::status(200).body([0; 1000]).chunked()]);
        assert_eq!(client.call(buffered(&server).body("")?).await.body.len(), 1000);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_head_response_has_no_body_to_wait_for() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(200).body([0; 2000])]);
        let client = adapter.with(Retry::new(QUICK).max_response_size(1000));
        assert!(client.call(Request::head(server.url("/")).body("")?).await.is_ok());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn events_and_long_downloads_outlast_the_timeout_and_the_deadline() {
    each(async |adapter| {
        let events = Step::status(200).body("data: 1\n\n").chunked().trickle(ms(200));
        let server = FaultServer::start([events]);
        let client = adapter.with(QUICK.attempt_timeout(TIMEOUT).deadline(TIMEOUT));
        for reading in [Reading::Streamed, Reading::BufferedIfSmall] {
            let call = client.call(get(&server).extension(reading).body("")?).await;
            assert_eq!((call.summary(), &call.body[..]), ((1, Applied, None), &b"data: 1\n\n"[..]));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn only_a_small_declared_body_is_buffered_when_the_reader_is_unknown() {
    each(async |adapter| {
        for (size, requests) in [(100, 2), (100_000, 1)] {
            let step = Step::status(200).body(vec![0; size]);
            let server = FaultServer::start([step.clone().truncated(), step]);
            let request = get(&server).extension(Reading::BufferedIfSmall).body("")?;
            let call = adapter.with(QUICK).call(request).await;
            assert_eq!((server.requests(), call.is_ok()), (requests, requests == 2), "{call:?}");
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn failed_responses_are_drained_so_that_their_connection_is_kept() {
    each(async |adapter| {
        let failure = Step::status(503).body([b'x'; 20_000]);
        let server = FaultServer::start([
            failure.clone(),
            Step::status(503),
            failure.chunked(),
            Step::status(200),
        ]);
        // hyper returns a connection to its pool from another task, which needs a moment.
        assert!(
            adapter
                .with(QUICK.base_delay(ms(200)).max_delay(ms(200)))
                .call(get(&server).body("")?)
                .await
                .is_ok()
        );
        assert!(server.seen().iter().all(|seen| seen.port == server.seen()[0].port));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_error_body_that_never_ends_does_not_hide_its_status() {
    each_direct(async |adapter| {
        let server = FaultServer::start([throttled().body("slow").stalled(), Step::status(201)]);
        let call = adapter.with(QUICK).call(post(&server).body("")?).await;
        assert_eq!(call.summary(), (2, Applied, None));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_last_response_and_its_hint_reach_the_caller() {
    each(async |adapter| {
        let last = Step::status(429).header("Retry-After", "3600").body("come back");
        let server = FaultServer::start([Step::status(500).body("a"), last]);
        let call = adapter.with(QUICK).call(get(&server).body("")?).await;
        assert_eq!(call.summary(), (2, Unknown, Some(Reason::HintTooLong)));
        assert_eq!((call.status, &call.body[..]), (Some(429), &b"come back"[..]));
        assert_eq!(call.report.hint(), Some(ms(3_600_000)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_huge_error_body_arrives_whole_or_says_that_it_was_cut() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(400).body(vec![b'x'; 3 << 20])]);
        let call = adapter.with(QUICK).call(get(&server).body("")?).await;
        assert_eq!(call.summary(), (1, NotApplied, Some(Reason::NotRetryable)));
        assert!(call.body.len() == 3 << 20 || call.says("too long or slow to keep whole"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_buffered_call_does_not_wait_for_the_end_of_a_final_error_body() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(400).body("slow").stalled()]);
        let call = adapter.with(QUICK).call(buffered(&server).body("")?).await;
        assert_eq!((call.status, call.report.attempts()), (Some(400), 1));
        assert!(call.error.is_some());
        // The server would hold the connection for a minute.
        crate::until(|| server.connections().0 == 0).await;
        assert!(server.seen()[0].at.elapsed() < ms(60_000));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_short_body_with_no_length_is_read_ahead_unless_it_is_live() {
    each_of(Adapter::ALL.into_iter().skip(2), async |adapter| {
        for (kind, requests) in
            [("application/json", 2), ("text/event-stream", 1), ("application/grpc", 1)]
        {
            let step = Step::status(200).header("content-type", kind).body("{}").chunked();
            let server = FaultServer::start([step.clone().truncated(), step]);
            let call = adapter
                .with(QUICK)
                .call(get(&server).extension(Reading::BufferedIfSmall).body("")?)
                .await;
            assert_eq!((server.requests(), call.is_ok()), (requests, requests == 2), "{call:?}");
        }
        Ok(())
    })
    .await;
}
