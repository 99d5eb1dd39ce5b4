//! How request bodies are sent, and sent again.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use http::Request;
use redrive::Effect::{Applied, Unknown};
use redrive::{Reason, Safety};
use redrive_tests::{FaultServer, Payload, Step};

use crate::{QUICK, TIMEOUT, each, ms, post};

/// Ten pieces, each large enough to count as progress.
fn long() -> &'static str {
    "x".repeat(10 * Payload::PIECE).leak()
}

fn bodies(server: &FaultServer) -> Vec<String> {
    server.seen().into_iter().map(|seen| String::from_utf8_lossy(&seen.body).into()).collect()
}

#[tokio::test]
async fn a_long_body_in_memory_is_resent_whole_with_its_length() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(503), Step::status(200)]);
        let body: Vec<u8> = (0..1_000_003u32).map(|n| (n % 251) as u8).collect();
        assert!(
            adapter
                .with(QUICK)
                .call(post(&server).extension(Safety::Keyed).body(body.clone())?)
                .await
                .is_ok()
        );
        let whole = server
            .seen()
            .into_iter()
            .filter(|seen| seen.body == body && seen.header("content-length") == Some("1000003"));
        assert_eq!(whole.count(), 2);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_stream_is_sent_once_and_the_result_says_so() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(503), Step::status(200)]);
        let request = post(&server).extension(Safety::Keyed).body(Payload::Stream("abc", ms(0)))?;
        let call = adapter.with(QUICK).call(request).await;
        assert_eq!(call.summary(), (1, Unknown, Some(Reason::NotReplayable)));
        assert_eq!(bodies(&server), ["abc"]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_rebuilt_body_is_built_for_each_attempt() {
    each(async |adapter| {
        for sized in [true, false] {
            let server = FaultServer::start([Step::lose(), Step::status(200)]);
            let request = post(&server)
                .extension(Safety::Keyed)
                .body(Payload::rebuilt(["abc", "abc"], sized))?;
            assert_eq!(adapter.with(QUICK).call(request).await.summary(), (2, Applied, None));
            assert_eq!(bodies(&server), ["abc", "abc"]);
            assert_eq!(server.seen()[1].header("content-length"), sized.then_some("3"));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_body_that_comes_back_short_empty_or_not_at_all_never_goes_out() {
    each(async |adapter| {
        for sized in [true, false] {
            for texts in [vec!["abc", "a"], vec!["abc", ""], vec!["abc"]] {
                let server = FaultServer::start([Step::status(503), Step::status(200)]);
                let request =
                    post(&server).extension(Safety::Keyed).body(Payload::rebuilt(texts, sized))?;
                let call = adapter.with(QUICK).call(request).await;
                assert_eq!(
                    (call.report.effect(), call.report.reason()),
                    (Unknown, Some(Reason::Rejected))
                );
                assert_eq!(bodies(&server), ["abc"]);
            }
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_slow_upload_that_makes_progress_outlasts_the_timeout() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(200)]);
        let request = post(&server).body(Payload::Stream(long(), ms(200)))?;
        let call = adapter.with(QUICK.attempt_timeout(TIMEOUT)).call(request).await;
        assert_eq!((call.summary(), bodies(&server)), ((1, Applied, None), vec![long().into()]));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_deadline_that_the_caller_set_cuts_even_an_upload_that_makes_progress() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(200)]);
        let request = post(&server).body(Payload::Stream(long(), ms(200)))?;
        let call = adapter.with(QUICK.deadline(TIMEOUT)).call(request).await;
        assert!(call.says("timed out"), "{call:?}");
        assert_eq!(server.requests(), 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_long_body_that_the_server_reads_slowly_is_not_cut() {
    each(async |adapter| {
        const SIZE: u64 = 40 << 20;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/", listener.local_addr()?);
        std::thread::spawn(move || -> std::io::Result<()> {
            let mut stream = BufReader::new(listener.accept()?.0);
            while stream.read_line(&mut String::new())? > 2 {}
            for _ in 0..20 {
                std::thread::sleep(ms(100));
                std::io::copy(&mut stream.by_ref().take(SIZE / 20), &mut std::io::sink())?;
            }
            stream.get_mut().write_all(b"HTTP/1.1 204 \r\n\r\n")
        });
        let request = Request::post(url).body(vec![0; SIZE as usize])?;
        let call = adapter.with(QUICK.attempt_timeout(ms(1500))).call(request).await;
        assert_eq!(call.summary(), (1, Applied, None), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_upload_that_the_server_stops_reading_times_out() {
    each(async |adapter| {
        let deaf = TcpListener::bind("127.0.0.1:0")?;
        let request =
            Request::post(format!("http://{}/", deaf.local_addr()?)).body(vec![0; 40 << 20])?;
        let call = adapter.with(QUICK.attempt_timeout(ms(500))).call(request).await;
        assert_eq!(call.summary(), (1, Unknown, Some(Reason::UnsafeToRepeat)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_multipart_form_is_rebuilt_with_its_boundary_and_length() -> anyhow::Result<()> {
    use reqwest::multipart::Form;

    redrive_tests::crypto();
    let server = FaultServer::start([Step::status(503), Step::status(200)]);
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), QUICK)?;
    let (plain, url) = (client.reqwest().clone(), server.url("/"));
    let request = plain.put(&url);
    let rebuild = redrive_reqwest::Rebuild::new(move || {
        std::future::ready(Ok(plain.put(&url).multipart(Form::new().text("to", "zoë"))))
    });
    let response = client.send(request).with(rebuild).await?;
    assert_eq!((response.status().as_u16(), server.requests()), (200, 2));
    for (seen, body) in server.seen().iter().zip(bodies(&server)) {
        let boundary =
            seen.header("content-type").and_then(|text| text.split_once("boundary=")).unwrap().1;
        assert!(body.contains("zoë") && body.ends_with(&format!("--{boundary}--\r\n")));
        assert!(seen.header("content-length").is_some());
        assert_eq!(seen.body, server.seen()[0].body);
    }
    Ok(())
}

#[tokio::test]
async fn a_rebuilt_form_replaces_the_type_and_length_of_the_request_s_own() -> anyhow::Result<()> {
    use reqwest::multipart::{Form, Part};

    redrive_tests::crypto();
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), QUICK)?;
    let with_length: fn() -> Part = || Part::text("a longer text than the first");
    let without: fn() -> Part = || {
        let text = http_body_util::Full::new(bytes::Bytes::from("a text of no known length"));
        Part::stream(reqwest::Body::wrap(http_body_util::BodyExt::map_frame(text, |frame| frame)))
    };
    for (part, lengths) in [(with_length, 1), (without, 0)] {
        let server = FaultServer::start([Step::status(200)]);
        let (plain, url) = (client.reqwest().clone(), server.url("/"));
        let request = plain.put(&url).multipart(Form::new().text("to", "short"));
        let rebuild = redrive_reqwest::Rebuild::new(move || {
            std::future::ready(Ok(plain.put(&url).multipart(Form::new().part("to", part()))))
        });
        client.send(request).with(rebuild).await?;
        let seen = &server.seen()[0];
        let count = |name| seen.headers.get_all(name).iter().count();
        assert_eq!((count("content-type"), count("content-length")), (1, lengths));
        let boundary = seen.header("content-type").unwrap().split_once("boundary=").unwrap().1;
        assert!(bodies(&server)[0].ends_with(&format!("--{boundary}--\r\n")));
    }
    Ok(())
}

#[test]
fn ureq_opens_a_file_anew_for_each_attempt() -> anyhow::Result<()> {
    let server = FaultServer::start([Step::reset(), Step::status(200)]);
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "report")?;
    let client =
        redrive_ureq::Client::new(ureq::Agent::config_builder().proxy(None).build(), QUICK);
    let put =
        |path: &std::path::Path| Request::put(server.url("/")).body(redrive_ureq::Body::file(path));
    client.send(put(file.path())?)?;
    let missing = client.send(put(&file.path().with_extension("gone"))?).unwrap_err();
    assert_eq!(missing.reason(), Reason::Rejected);
    assert!(format!("{:#}", anyhow::Error::new(missing)).contains(".gone: "));
    let longer = redrive_ureq::Body::stream(&b"report"[..], Some(3));
    assert!(client.send(Request::put(server.url("/")).body(longer)?).is_err());
    assert_eq!(bodies(&server), ["report", "report"]);
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn ureq_hears_a_server_that_answers_an_upload_early_and_hangs_up() -> anyhow::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let request = Request::put(format!("http://{}/", listener.local_addr()?));
    std::thread::spawn(move || -> std::io::Result<()> {
        let mut stream = listener.accept()?.0;
        stream.read_exact(&mut [0; 1000])?;
        stream.write_all(b"HTTP/1.1 429 \r\nretry-after: 3600\r\ncontent-length: 0\r\n\r\n")
    });
    let call =
        redrive_tests::Adapter::Ureq.with(QUICK).call(request.body(vec![0; 40 << 20])?).await;
    assert_eq!((call.report.attempts(), call.report.reason()), (1, Some(Reason::HintTooLong)));
    Ok(())
}
