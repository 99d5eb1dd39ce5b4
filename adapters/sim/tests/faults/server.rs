//! What each fault does, and what the server records of it.

use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, UnexpectedEof};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Request, Response};
use http_body_util::Full;
use redrive_sim::faults::{Check, Ending, FaultTest, FaultyServer, Work};
use tokio::time::{sleep, timeout};

use crate::{driver, failed, fetch, insist, keyed_order, order, post, scripted, secs};

#[test]
fn each_fault_shows_the_client_one_thing_and_applies_or_does_not() {
    for (fault, seen, applied) in [
        ("ok", Ok((201, None)), 1),
        ("refused", Err(ConnectionRefused), 0),
        ("cut-request", Err(ConnectionReset), 0),
        ("lost-before", Err(ConnectionReset), 0),
        ("lost-after", Err(ConnectionReset), 1),
        ("cut-response", Err(UnexpectedEof), 1),
        ("slow:40", Ok((201, None)), 1),
        ("500-before", Ok((500, None)), 0),
        ("504-after", Ok((504, None)), 1),
        ("throttled:1.5", Ok((429, Some("2"))), 0),
        ("unavailable:3", Ok((503, Some("3"))), 0),
        ("outage:60", Ok((503, None)), 0),
        ("token-expired", Ok((401, None)), 0),
    ] {
        let trace = scripted(fault).trace(1, async |server| {
            let response = fetch(&server, order(None, "7")).await;
            let got = response.as_ref().map_err(|error| error.kind()).map(|response| {
                let hint = response.headers().get("retry-after");
                (response.status().as_u16(), hint.map(|hint| hint.to_str().unwrap()))
            });
            assert_eq!(got, seen);
        });
        assert_eq!((failed(&trace), trace.applied()), (vec![], applied), "{trace}");
    }
}

#[test]
fn an_outage_lasts_its_time_and_the_script_goes_on_after_it() {
    let trace = scripted("ok:2,outage:25,refused").trace(1, async |server| {
        for _ in 0..7 {
            let _ = fetch(&server, Request::new(Full::default())).await;
            sleep(secs(10)).await;
        }
    });
    let met: Vec<_> =
        trace.exchanges.iter().map(|it| it.fault.map_or("-".into(), |f| f.to_string())).collect();
    assert_eq!(met.join(" "), "- - outage:25 outage:25 outage:25 refused -");
}

#[test]
fn slow_work_outlasts_its_client_and_holds_its_key_meanwhile() {
    let trace = scripted("slow:40").trace(1, async |server| {
        for wait in [1, 60, 0] {
            let _ = timeout(secs(5), fetch(&server, order(Some("a"), "7"))).await;
            sleep(secs(wait)).await;
        }
    });
    let [first, second, third] = &trace.exchanges[..] else { panic!("{trace}") };
    assert_eq!((first.work, first.ended), (Work::Applied, Some((secs(5), Ending::Abandoned))));
    assert!(matches!(second.ended, Some((_, Ending::Answered(s, Some(_)))) if s == 409), "{trace}");
    assert_eq!((second.work, third.work, failed(&trace)), (Work::NotRun, Work::Replayed, vec![]));
}

#[test]
fn keys_follow_the_ledger() {
    scripted("ok").without(Check::OneKey).without(Check::SameBody).run(async |server| {
        let send = async |key, body| fetch(&server, order(Some(key), body)).await.unwrap();
        let (first, copy) = (send("a", "7").await, send("\"a\"", "7").await);
        assert_eq!(
            (copy.body(), copy.headers()["idempotent-replayed"] == "true"),
            (first.body(), true)
        );
        assert_eq!(send("a", "8").await.body(), r#"{"error":{"code":"idempotency_conflict"}}"#);
        assert_eq!(send("\"a", "9").await.status(), 400);
        assert_eq!(server.settled().await.applied(), 1);
    });
}

#[test]
fn a_key_is_forgotten_after_its_lifetime() {
    let applied = |test: FaultTest, wait| {
        let trace = test.trace(1, async |server| {
            while fetch(&server, order(Some("a"), "7")).await.is_err() {
                sleep(secs(wait)).await;
            }
        });
        trace.applied()
    };
    let lasting = |lifetime| scripted("lost-after").key_lifetime(lifetime);
    assert_eq!([86_399, 86_400].map(|wait| applied(scripted("lost-after"), wait)), [1, 2]);
    assert_eq!([59, 60].map(|wait| applied(lasting(secs(60)), wait)), [1, 2]);
    assert_eq!(applied(lasting(Duration::MAX), 86_400), 1);
}

#[test]
fn a_key_is_not_forgotten_while_its_work_runs() {
    let trace = scripted("slow:100").key_lifetime(secs(10)).trace(1, async |server| {
        _ = timeout(secs(90), fetch(&server, order(Some("a"), "7"))).await;
        assert_eq!(fetch(&server, order(Some("a"), "7")).await.unwrap().status(), 409);
    });
    assert_eq!((failed(&trace), trace.applied()), (vec![], 1));
}

#[test]
fn a_request_that_arrives_twice_needs_a_key() {
    let test = FaultTest::new().seeds(200).duplicating_requests();
    test.run(async |server| keyed_order(&server, &driver(&server), "7").await);
    let trace = test.check(async |server| post(&server, "/orders", None, "7").await).unwrap_err();
    let message = "POST /orders was applied twice, by request 1 and its copy";
    assert_eq!((&*trace.violations[0].message, trace.applied()), (message, 2));
    let keyed = scripted("twice").trace(1, async |server| {
        assert_eq!(fetch(&server, order(Some("a"), "7")).await.unwrap().status(), 409);
    });
    assert_eq!((failed(&keyed), keyed.applied()), (vec![], 1));
}

#[test]
fn a_token_that_has_expired_stays_so_and_a_new_one_works() {
    scripted("ok,token-expired").run(async |server| {
        for (token, status) in [("a", 200), ("a", 401), ("a", 401), ("b", 200), ("a", 401)] {
            let request = Request::get("/").header("authorization", token).body("".into());
            assert_eq!(fetch(&server, request.unwrap()).await.unwrap().status(), status);
        }
    });
}

#[test]
fn a_new_key_that_comes_with_a_new_token_is_found() {
    let client = async |server: FaultyServer| {
        let mut session = server.key();
        for _ in 0..4 {
            let mut request = order(Some(session.as_str()), "7");
            request.headers_mut().insert("authorization", session.as_str().parse().unwrap());
            match fetch(&server, request).await.map(|response| response.status().as_u16()) {
                Ok(201) => break,
                Ok(401) => session = server.key(),
                _ => sleep(secs(100)).await,
            }
        }
    };
    FaultTest::new().seeds(200).run(client);
    let trace = FaultTest::new().seeds(200).expiring_tokens().check(client).unwrap_err();
    assert!(trace.violates(Check::AppliedOnce) && trace.faults().count() == 2, "{trace}");
}

#[test]
fn keys_may_come_in_another_header() {
    let client = async |server| {
        let request = || Request::post("/orders").header("x-request-id", "a").body("7".into());
        insist(&server, 2, |_| request().unwrap()).await;
    };
    assert_eq!(scripted("lost-after").trace(1, client).applied(), 2);
    let test = scripted("lost-after").key_header(HeaderName::from_static("x-request-id"));
    assert_eq!(test.trace(1, client).applied(), 1);
}

#[test]
fn the_users_handler_does_the_work_once() {
    FaultTest::new().seeds(300).run(async |server| {
        let orders = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&orders);
        server.service(tower::service_fn(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            async { Response::builder().status(202).body(Full::<Bytes>::from("queued")) }
        }));
        let result = keyed_order(&server, &driver(&server), "7").await;
        let applied = server.settled().await.applied();
        assert!(applied <= 1 && applied == orders.load(Ordering::Relaxed) as usize);
        result
    });
}

#[test]
fn a_handlers_refusal_is_not_applied_and_its_replay_is_no_duplicate() {
    let trace = scripted("ok").ignoring_keys().trace(1, async |server| {
        let seen = AtomicU32::new(0);
        server.handler(move |_| {
            let response = match seen.fetch_add(1, Ordering::Relaxed) {
                0 => Response::builder().status(422),
                1 => Response::builder(),
                _ => Response::builder().header("idempotent-replayed", "true"),
            };
            async { response.body("").unwrap() }
        });
        for _ in 0..3 {
            fetch(&server, order(Some("a"), "7")).await.unwrap();
        }
    });
    let work: Vec<_> = trace.exchanges.iter().map(|exchange| exchange.work).collect();
    assert_eq!(work, [Work::Failed(422.try_into().unwrap()), Work::Applied, Work::Replayed]);
    assert_eq!(failed(&trace), []);
}
