//! What the calls of one client share: jitter that differs, the budget, the pacer, the breaker.

use std::collections::HashSet;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redrive::{Breaker, Holdup, Policy, Reason, Safety};
use redrive_std::{Cancel, Deadline, Options, Retry, Scope};
use redrive_tests::{Adapter, FaultServer, Setup, Step};

use crate::{QUICK, each, get, ms, post, until};

/// The first wait of a call through each of `count` clones of a new client.
fn first_waits(count: usize) -> Vec<Duration> {
    let (waits, cancel) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Cancel::new())));
    let day = Duration::from_secs(86_400);
    let retry =
        Retry::new(Policy::DEFAULT.base_delay(day).max_delay(day).no_deadline()).on_retry({
            let (waits, cancel) = (Arc::clone(&waits), Arc::clone(&cancel));
            move |event| {
                waits.lock().unwrap().push(event.wait);
                std::mem::take(&mut *cancel.lock().unwrap()).cancel();
            }
        });
    for clone in vec![retry; count] {
        let options = Options::new(Safety::Read).cancel(cancel.lock().unwrap().clone());
        clone.run(options, |_| Err::<(), _>("down")).unwrap_err();
    }
    std::mem::take(&mut waits.lock().unwrap())
}

#[test]
fn clones_of_one_client_draw_different_jitter() {
    assert_eq!(first_waits(4).into_iter().collect::<HashSet<_>>().len(), 4);
}

#[test]
fn separate_processes_draw_different_jitter() {
    const NAME: &str = "sharing::separate_processes_draw_different_jitter";
    if std::env::var_os("JITTER_CHILD").is_some() {
        return println!("drew {:?}", first_waits(1));
    }
    let draw = |_| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args([NAME, "--exact", "--nocapture"]).env("JITTER_CHILD", "1").output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        text.split_once("drew ").unwrap().1.lines().next().unwrap().to_owned()
    };
    assert_eq!((0..4).map(draw).collect::<HashSet<_>>().len(), 4);
}

const PACED: Policy = QUICK.shared_pause(true);

#[tokio::test]
async fn an_outage_gets_every_first_attempt_but_few_retries_and_spares_other_origins() {
    each(async |adapter| {
        let (down, client) = (FaultServer::start([Step::status(503)]), adapter.with(QUICK));
        let mut calls = tokio::task::JoinSet::new();
        for _ in 0..100 {
            let (client, request) = (client.clone(), get(&down).body("")?);
            calls.spawn(async move { client.call(request).await });
        }
        let calls = calls.join_all().await;
        assert!(calls.iter().all(|call| call.report.attempts() >= 1 && call.status == Some(503)));
        assert!(calls.iter().any(|call| call.report.reason() == Some(Reason::Overloaded)));
        assert!(
            down.requests() < 200,
            "{} requests, where plain backoff sends 700",
            down.requests()
        );

        let flaky = FaultServer::start([Step::status(503), Step::status(503), Step::status(200)]);
        assert!(client.call(get(&flaky).body("")?).await.is_ok());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn one_hint_holds_back_the_other_calls_to_that_origin_only_if_they_are_paced() {
    each(async |adapter| {
        let server =
            FaultServer::start([Step::status(429).header("retry-after", "50"), Step::status(200)]);
        let client = adapter.with(PACED);
        client.call(get(&server).extension(PACED.retries(0)).body("")?).await;
        let hurried = client.call(post(&server).extension(Deadline(ms(5000))).body("")?).await;
        assert_eq!((hurried.report.reason(), server.requests()), (Some(Reason::Deadline), 1));
        assert!(client.call(get(&server).extension(QUICK).body("")?).await.is_ok());

        let other = FaultServer::start([Step::status(200)]);
        assert!(client.call(get(&other).extension(Deadline(ms(5000))).body("")?).await.is_ok());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_throttle_holds_back_only_its_own_scope() {
    each(async |adapter| {
        let server = FaultServer::with(|seen| match seen.index {
            0 | 1 => Step::status(429).header("retry-after", "50"),
            _ => Step::status(200),
        });
        let retry = Retry::new(PACED.retries(0).deadline(ms(20_000)));
        let client = adapter.with(retry.clone());
        let call = async |path, token, scope: Option<&str>| {
            let mut request = http::Request::get(server.url(path)).header("authorization", token);
            if let Some(scope) = scope {
                request = request.extension(Scope::new(scope));
            }
            anyhow::Ok(client.call(request.body("")?).await.report.attempts())
        };
        assert_eq!([call("/search", "a", None).await?, call("/x", "s1", Some("s")).await?], [1, 1]);

        assert_eq!(call("/search?again", "a", None).await?, 0);
        assert_eq!(call("/y", "s2", Some("s")).await?, 0);
        let held: Vec<_> = retry.pacing().into_iter().filter(|it| it.1.pause() > ms(0)).collect();
        let names: Vec<_> = held.iter().map(|(name, _)| name.clone()).collect();
        assert_eq!(names, [server.url(""), server.url(" in s")]);
        assert!(held.iter().all(|(_, pacing)| pacing.holdup() == Some(Holdup::Throttled)));

        assert_eq!(call("/items", "b", None).await?, 0, "it knows no paths or accounts");
        assert_eq!(call("/search", "a", Some("other")).await?, 1);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_call_waits_for_a_quota_that_a_success_said_was_spent() {
    each(async |adapter| {
        let spent = Step::status(200).header("ratelimit", r#""default";r=0;t=1"#);
        let (server, client) = (FaultServer::start([spent]), adapter.with(PACED));
        for _ in 0..2 {
            assert!(client.call(get(&server).body("")?).await.is_ok());
        }
        let seen = server.seen();
        assert!(seen[1].at - seen[0].at >= ms(990));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_declared_rate_spaces_the_calls_of_all_accounts() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(200)]);
        let (client, began) = (adapter.with(QUICK.rate(20, ms(1000))), std::time::Instant::now());
        for account in 0..6 {
            let request = get(&server).header("authorization", account).body("")?;
            assert!(client.call(request).await.is_ok());
        }
        assert!(began.elapsed() >= ms(250));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_open_breaker_fails_calls_without_a_request() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(503)]);
        let client = adapter.with(Retry::new(QUICK.retries(0)).breaker(Breaker::DEFAULT));
        let mut last = None;
        for _ in 0..60 {
            last = Some(client.call(get(&server).body("")?).await.report);
        }
        assert_eq!(
            last.map(|report| (report.attempts(), report.reason())),
            Some((0, Some(Reason::Overloaded)))
        );
        assert!(server.requests() < 40);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_stalled_read_is_hedged_and_a_write_never_is() {
    each(async |adapter| {
        if adapter == Adapter::Ureq {
            return Ok(());
        }
        let setup = Setup { retry: QUICK.into(), hedge_after: Some(ms(200)), ..Setup::default() };
        let client = adapter.set_up(setup);
        let server = FaultServer::start([Step::hang(), Step::status(200)]);
        let read = client.call(get(&server).body("")?).await;
        assert_eq!((read.is_ok(), read.report.attempts(), server.requests()), (true, 1, 2));
        until(|| server.connections().0 == 1).await;

        let server = FaultServer::start([Step::status(200).after(ms(500))]);
        assert!(client.call(post(&server).extension(Safety::Keyed).body("")?).await.is_ok());
        assert_eq!(server.requests(), 1);
        Ok(())
    })
    .await;
}
