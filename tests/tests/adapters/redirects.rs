//! Which redirects are followed, and what goes along.

use http::Request;
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Reason, Safety};
use redrive_std::{Report, Retry};
use redrive_tests::{Adapter, FaultServer, Setup, Step, closed_url};

use crate::{QUICK, each_direct, each_of, get, post};

/// Those that can send a request past whatever would add a credential to it.
const CROSSING: [Adapter; 3] = [Adapter::Ureq, Adapter::Reqwest, Adapter::Middleware];

fn to(status: u16, location: impl Into<String>) -> Step {
    Step::status(status).header("location", location)
}

#[tokio::test]
async fn a_read_follows_relative_redirects_within_one_attempt() {
    each_direct(async |adapter| {
        let server =
            FaultServer::start([to(302, "/a/b?x=1#part"), to(308, "../c d"), Step::status(200)]);
        let call = adapter.with(QUICK).call(get(&server).header("x-api-key", "k").body("")?).await;
        assert_eq!(call.summary(), (1, Applied, None));
        let paths: Vec<_> = server.seen().into_iter().map(|seen| seen.path).collect();
        assert_eq!(paths, ["/call", "/a/b?x=1", "/c%20d"]);
        assert_eq!(server.seen()[2].header("x-api-key"), Some("k"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn another_origin_gets_no_credential_key_or_signature() {
    each_of(CROSSING, async |adapter| {
        let other = FaultServer::start([Step::status(200)]);
        let server = FaultServer::start([to(307, other.url("/file"))]);
        let retry = Retry::new(QUICK).before_attempt(|draft| {
            draft.headers.insert("x-mac", "s".parse()?);
            *draft.uri = format!("{}?signature=s", draft.uri).parse()?;
            Ok(())
        });
        let secrets = ["authorization", "cookie", "x-api-key", "idempotency-key"];
        let request =
            secrets.iter().fold(get(&server), |request, name| request.header(*name, "secret"));
        assert!(
            adapter.with(retry).call(request.header("range", "bytes=0-").body("")?).await.is_ok()
        );
        let (first, second) = (&server.seen()[0], &other.seen()[0]);
        assert_eq!((&*first.path, first.header("x-mac")), ("/call?signature=s", Some("s")));
        assert_eq!((&*second.path, second.header("range")), ("/file", Some("bytes=0-")));
        let is_withheld = |name: &&str| second.header(name).is_none_or(str::is_empty);
        assert!(secrets.iter().chain(&["x-mac"]).all(is_withheld));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_host_header_stays_with_its_origin() {
    each_of(CROSSING, async |adapter| {
        let other = FaultServer::start([Step::status(200)]);
        let server = FaultServer::start([to(302, other.url("/file"))]);
        let request = get(&server).header("host", "api.test").body("")?;
        assert!(adapter.with(QUICK).call(request).await.is_ok());
        assert_eq!(server.seen()[0].header("host"), Some("api.test"));
        assert_eq!(other.seen()[0].header("host"), Some(&*other.address().to_string()));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_read_s_body_goes_to_another_origin_only_where_the_redirect_asks_for_it() {
    each_of(CROSSING, async |adapter| {
        for (status, expected) in [(301, ""), (302, ""), (303, ""), (307, "query"), (308, "query")]
        {
            let other = FaultServer::start([to(307, "/moved"), Step::status(200)]);
            let server = FaultServer::start([to(status, other.url("/result"))]);
            let request = get(&server).header("x-api-key", "k").body("query")?;
            assert!(adapter.with(QUICK).call(request).await.is_ok());
            let bodies: Vec<_> = other.seen().into_iter().map(|seen| seen.body).collect();
            assert_eq!(bodies, [expected.as_bytes(); 2], "{status}");
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn what_a_hook_adds_stays_at_its_origin_whatever_its_name() {
    each_of(CROSSING, async |adapter| {
        let other = FaultServer::start([Step::status(200)]);
        let server = FaultServer::start([to(302, other.url("/file"))]);
        let retry = Retry::new(QUICK).before_attempt(|draft| {
            draft.headers.insert("x-mac", "s".parse()?);
            Ok(())
        });
        assert!(adapter.with(retry).call(get(&server).body("")?).await.is_ok());
        let seen = [&server, &other].map(|at| at.seen()[0].header("x-mac").is_some());
        assert_eq!(seen, [true, false]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_loop_of_redirects_ends() {
    each_direct(async |adapter| {
        let server = FaultServer::start([to(302, "/call")]);
        let call = adapter.with(QUICK).call(get(&server).body("")?).await;
        assert_eq!(
            (call.status, call.report.reason(), server.requests()),
            (None, Some(Reason::NotRetryable), 11)
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn redirects_within_an_origin_and_beyond_it_count_towards_one_limit() {
    each_of(CROSSING, async |adapter| {
        for within in [4, 10] {
            let other = FaultServer::start([to(302, "/again")]);
            let away = other.url("/");
            let server = FaultServer::with(move |seen| {
                if seen.index < within { to(302, "/call") } else { to(302, away.clone()) }
            });
            let call = adapter.with(QUICK).call(get(&server).body("")?).await;
            assert_eq!((call.status, server.requests() + other.requests()), (None, 11));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_credential_that_is_added_further_down_does_not_reach_another_origin() {
    each_direct(async |adapter| {
        for name in ["authorization", "x-api-key"] {
            let other = FaultServer::start([to(302, "/again"), Step::status(200)]);
            let server = FaultServer::start([to(302, other.url("/file"))]);
            let client = adapter.set_up(Setup { adds: Some((name, "secret")), ..Setup::default() });
            let call = client.call(Request::get(server.url("/?token=secret")).body("")?).await;
            assert_eq!(call.status, Some(if CROSSING.contains(&adapter) { 200 } else { 302 }));
            assert!(
                other
                    .seen()
                    .iter()
                    .all(|seen| seen.header(name).is_none() && seen.header("referer").is_none())
            );
            assert_eq!(
                server.seen()[0].header(name),
                (adapter != Adapter::Reqwest).then_some("secret")
            );
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_guard_can_refuse_a_hop_to_another_origin() {
    each_of(CROSSING, async |adapter| {
        let other = FaultServer::start([Step::status(200)]);
        let server = FaultServer::start([to(302, other.url("/private"))]);
        let retry = Retry::new(QUICK).before_attempt(|draft| match draft.uri.path() {
            "/private" => Err("not there".into()),
            _ => Ok(()),
        });
        let call = adapter.with(retry).call(get(&server).body("")?).await;
        assert_eq!(
            (call.report.reason(), server.requests(), other.requests()),
            (Some(Reason::NotRetryable), 1, 0)
        );
        assert!(call.says("not there"), "{call:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_follows_307_and_308_within_its_origin() {
    each_direct(async |adapter| {
        let server = FaultServer::start([to(307, "/a"), to(308, "/b"), Step::status(201)]);
        let call =
            adapter.with(QUICK).call(post(&server).extension(Safety::Keyed).body("item")?).await;
        assert_eq!(call.summary(), (1, Applied, None));
        let (first, last) = (&server.seen()[0], &server.seen()[2]);
        assert_eq!(
            (&*last.method, &*last.path, &last.body, last.key()),
            ("POST", "/b", &first.body, first.key())
        );
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_write_is_given_any_other_redirect() {
    each_direct(async |adapter| {
        let stream = redrive_tests::Payload::Stream("a", crate::ms(0));
        for (status, location, body, effect) in [
            (303, "/next".into(), "a".into(), Unknown),
            (307, closed_url(), "a".into(), NotApplied),
            (307, "/next".into(), stream, NotApplied),
        ] {
            let server = FaultServer::start([to(status, location), Step::status(201)]);
            let call =
                adapter.with(QUICK).call(post(&server).extension(Safety::Keyed).body(body)?).await;
            assert_eq!(
                (call.summary(), call.status),
                ((1, effect, Some(Reason::NotRetryable)), Some(status))
            );
            assert_eq!(server.requests(), 1);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_location_that_cannot_be_parsed_is_no_proof_that_a_write_was_not_sent() {
    each_of(Adapter::ALL, async |adapter| {
        for location in ["http://a:99999/", "http://[", "gopher://a/"] {
            let server = FaultServer::start([to(303, location)]);
            let call = adapter.with(QUICK).call(post(&server).body("a")?).await;
            assert_eq!((call.report.effect(), server.requests()), (Unknown, 1), "{call:?}");
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn behind_a_client_that_follows_redirects_no_failed_write_is_trusted() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let theirs = reqwest::Client::builder().no_proxy().build()?;
    let middleware = redrive_reqwest::RetryMiddleware::new(QUICK);
    let client = reqwest_middleware::ClientBuilder::new(theirs.clone()).with(middleware).build();

    let server = FaultServer::start([to(303, "/call"), crate::throttled()]);
    let response = client.post(server.url("/call")).send().await?;
    let report = response.extensions().get::<Report>().unwrap();
    assert_eq!((report.effect(), report.reason()), (Unknown, Some(Reason::UnsafeToRepeat)));
    assert_eq!(server.requests(), 2);

    let server = FaultServer::start([to(303, closed_url())]);
    let client = redrive_reqwest::Client::wrap(theirs, QUICK);
    let error = client.send(client.reqwest().post(server.url("/"))).await.unwrap_err();
    assert_eq!((error.effect(), error.attempts(), server.requests()), (Unknown, 1, 1));
    Ok(())
}

#[tokio::test]
async fn a_reqwest_response_keeps_its_url_once_it_is_buffered() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let server = FaultServer::start([to(301, "/moved"), Step::status(200).body("here")]);
    let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), QUICK)?;
    let response = client.send(client.reqwest().get(server.url("/"))).await?;
    assert_eq!((response.url().path(), response.remote_addr()), ("/moved", Some(server.address())));
    assert_eq!((response.content_length(), response.text().await?.as_str()), (Some(4), "here"));
    Ok(())
}

#[tokio::test]
async fn reqwest_s_default_credentials_do_not_reach_another_origin() -> anyhow::Result<()> {
    redrive_tests::crypto();
    let secrets = [http::header::AUTHORIZATION, http::header::COOKIE];
    let defaults = secrets.clone().map(|name| (name, http::HeaderValue::from_static("secret")));
    let builder =
        reqwest::Client::builder().no_proxy().default_headers(defaults.into_iter().collect());
    let client = redrive_reqwest::Client::new(builder, QUICK)?;
    // Beside a credential that reqwest would not drop, they can only be emptied.
    for (header, there) in [("x-api-version", None), ("x-api-key", Some(""))] {
        let other = FaultServer::start([to(302, "/again"), Step::status(200)]);
        let server = FaultServer::start([to(302, other.url("/"))]);
        let response =
            client.send(client.reqwest().get(server.url("/")).header(header, "1")).await?;
        assert_eq!(response.url().as_str(), other.url("/again"));
        for name in &secrets {
            assert_eq!(server.seen()[0].headers[name], "secret");
            assert!(
                other.seen().iter().all(|seen| seen.header(name.as_str()) == there
                    && seen.header("x-api-key").is_none())
            );
        }
    }
    // Nor do they come back where the request overrode them.
    let other = FaultServer::start([Step::status(200)]);
    let server = FaultServer::start([to(302, other.url("/"))]);
    let request = client.reqwest().get(server.url("/")).bearer_auth("own").header("x-api-key", "1");
    client.send(request).await?;
    assert!(secrets.iter().all(|name| other.seen()[0].header(name.as_str()) == Some("")));
    Ok(())
}

#[test]
fn ureq_can_be_told_that_a_status_is_no_error() -> anyhow::Result<()> {
    let server = FaultServer::start([Step::status(503), Step::status(404)]);
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    let response = redrive_ureq::Client::new(config, QUICK).send(get(&server).body(())?)?;
    assert_eq!((response.status().as_u16(), server.requests()), (404, 2));
    Ok(())
}

#[tokio::test]
async fn a_reqwest_client_follows_as_many_redirects_as_its_driver_says() -> anyhow::Result<()> {
    redrive_tests::crypto();
    for most in [0, 2] {
        let driver = redrive_reqwest::Driver::new(QUICK).direct_with_redirects(most);
        let client = redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), driver)?;
        let looping = FaultServer::start([to(302, "/")]);
        let server = FaultServer::start([to(302, looping.url("/"))]);
        let result = client.send(client.reqwest().get(server.url("/"))).await;
        assert_eq!((result.is_ok(), looping.requests()), (most == 0, most as usize));
    }
    Ok(())
}
