//! Each check fails what it should, and passes what only looks like it.

use std::future::pending;

use http::{Method, Request, Response};
use http_body_util::Full;
use redrive::{Effect, Safety};
use redrive_sim::faults::{Check, FaultTest, FaultyServer};
use tokio::time::{sleep, timeout};

use crate::{driver, failed, fetch, insist, keyed_order, order, scripted, secs};

#[test]
fn a_duplicate_is_found_even_if_the_retry_shares_nothing_with_the_first_request() {
    let trace = scripted("lost-after").trace(1, async |server| {
        insist(&server, 2, |n| order(Some(&format!("key{n}")), &format!("sent at {n}"))).await;
    });
    assert_eq!(failed(&trace), [Check::AppliedOnce, Check::OneKey]);
}

#[test]
fn only_a_write_that_is_not_repeatable_can_be_a_duplicate() {
    let twice = |test: FaultTest, method: Method| {
        let request =
            |_| Request::builder().method(&method).uri("/search").body("7".into()).unwrap();
        test.trace(1, async |server| insist(&server, 2, request).await).violates(Check::AppliedOnce)
    };
    let methods = [Method::GET, Method::PUT, Method::DELETE, Method::PATCH, Method::POST];
    assert_eq!(
        methods.map(|method| twice(scripted("lost-after"), method)),
        [false, false, false, true, true]
    );
    assert!(!twice(scripted("lost-after").safety(|_, _| Safety::Read), Method::POST));
    assert!(!twice(scripted("lost-after").without(Check::AppliedOnce), Method::POST));
}

#[test]
fn one_call_may_send_a_batch_of_writes_to_one_address() {
    FaultTest::new().seeds(300).run(async |server| {
        let driver = driver(&server);
        let send = |part| keyed_order(&server, &driver, part);
        let _ = tokio::join!(send("a"), send("b"), send("c"));
    });
    let trace = scripted("ok,lost-after").trace(1, async |server| {
        for part in ["a", "b", "c"] {
            insist(&server, 2, |_| order(None, part)).await;
        }
    });
    assert_eq!(trace.violations[0].message, "POST /orders was applied twice, by requests 2 and 3");
}

#[test]
fn the_same_write_in_two_calls_is_no_duplicate_in_turn_or_at_once() {
    FaultTest::new().seeds(300).run(async |server| {
        let driver = driver(&server);
        let call = || server.call(keyed_order(&server, &driver, "7"));
        call().await;
        tokio::join!(call(), call());
    });
}

#[test]
fn two_like_calls_at_once_that_are_not_marked_get_the_advice_to_mark_them() {
    let found = FaultTest::new().check(async |server| {
        let call = || insist(&server, 1, |_| order(None, "7"));
        tokio::join!(call(), call());
    });
    assert!(found.unwrap_err().to_string().contains("wrap each in `server.call`"));
}

#[test]
fn a_fault_is_found_late_in_a_long_test_and_only_its_call_is_shown() {
    let found = FaultTest::new().without(Check::Hints).check(async |server| {
        for n in 1..=40 {
            server.call(insist(&server, if n == 33 { 2 } else { 1 }, |_| order(None, "7"))).await;
        }
    });
    let trace = found.unwrap_err();
    let text = trace.to_string();
    assert_eq!((failed(&trace), trace.faults().count()), (vec![Check::AppliedOnce], 1), "{text}");
    assert!(text.contains("REDRIVE_FAULTS=ok:32,"), "{text}");
    assert!(text.contains("in call 33") && !text.contains("in call 32"), "{text}");
}

#[test]
fn two_writes_must_not_share_a_key() {
    let with_bodies = |bodies: [&str; 2]| {
        failed(&scripted("ok").trace(1, async |server| {
            for body in bodies {
                server.call(insist(&server, 1, |_| order(Some("a"), body))).await;
            }
        }))
    };
    assert_eq!((with_bodies(["7", "8"]), with_bodies(["7", "7"])), (vec![Check::OneKey], vec![]));
}

#[test]
fn a_body_is_compared_as_far_as_it_came() {
    for (bodies, found) in [(["ab", "abcd"], false), (["ab", "cd"], true)] {
        let trace = scripted("cut-request").trace(1, async |server| {
            insist(&server, 2, |n| order(None, bodies[n as usize])).await;
        });
        assert_eq!(trace.violates(Check::SameBody), found, "{trace}");
    }
    let trace = scripted("ok").trace(1, async |server| {
        let short = Request::post("/orders").header("content-length", 9).body("7".into());
        fetch(&server, short.unwrap()).await.unwrap_err();
    });
    assert_eq!((failed(&trace), trace.applied()), (vec![Check::SameBody], 0));
}

#[test]
fn a_hint_holds_to_the_millisecond() {
    for (wait, found) in [(1999, vec![Check::Hints]), (2000, vec![])] {
        let trace = scripted("throttled:2").trace(1, async |server| {
            while fetch(&server, order(None, "7")).await.unwrap().status() == 429 {
                sleep(std::time::Duration::from_millis(wait)).await;
            }
        });
        assert_eq!(failed(&trace), found, "{trace}");
    }
}

#[test]
fn the_bound_counts_retries_and_not_polls() {
    let get = |_| Request::new(Full::default());
    let tries = |attempts| {
        let test = scripted("outage:600").max_requests(3);
        failed(&test.trace(1, async |server| insist(&server, attempts, get).await))
    };
    assert_eq!(
        [tries(3), tries(4), tries(u32::MAX)],
        [vec![], vec![Check::RequestBound], vec![Check::RequestBound]]
    );
    scripted("refused").max_requests(3).run(async |server| {
        for _ in 0..50 {
            insist(&server, 2, get).await;
        }
    });
}

#[test]
fn an_effect_is_false_only_if_it_contradicts_the_server() {
    for (fault, effect, found) in [
        ("lost-after", Effect::NotApplied, true),
        ("slow:300", Effect::NotApplied, true),
        ("lost-before", Effect::Applied, true),
        ("lost-before", Effect::NotApplied, false),
        ("lost-before", Effect::Unknown, false),
        ("lost-after", Effect::Unknown, false),
        ("lost-after", Effect::Applied, false),
    ] {
        let trace = scripted(fault).trace(1, async |server| {
            let _ = timeout(secs(5), fetch(&server, order(None, "7"))).await;
            effect
        });
        assert_eq!(trace.violates(Check::TrueEffect), found, "{trace}");
    }
}

#[test]
fn a_retry_from_a_task_that_was_left_running_is_seen() {
    let trace = scripted("lost-after").trace(1, async |server| {
        if fetch(&server, order(None, "7")).await.is_err() {
            tokio::spawn(async move {
                sleep(secs(60)).await;
                fetch(&server, order(None, "7")).await
            });
        }
    });
    assert_eq!(failed(&trace), [Check::AppliedOnce]);
}

fn why_not(client: impl AsyncFn(FaultyServer)) -> String {
    let trace = FaultTest::new().check(client).unwrap_err();
    assert_eq!(failed(&trace), [Check::Completes]);
    trace.to_string()
}

#[test]
fn a_test_that_cannot_be_judged_fails_with_the_reason() {
    assert!(why_not(async |_| ()).contains("sent nothing"));
    assert!(why_not(async |_| pending().await).contains("had not ended after 30 days"));
    let broken_handler = why_not(async |server| {
        server.handler::<_, String>(async |_| -> Response<String> { panic!("no stock") });
        insist(&server, 1, |_| order(None, "7")).await;
    });
    assert!(broken_handler.contains("the handler panicked: no stock"));
    let ambiguous = why_not(async |server| {
        let call = |body| {
            let sending = server.send(order(None, body));
            server.call(async { drop(tokio::spawn(sending).await) })
        };
        tokio::join!(call("7"), call("8"));
    });
    assert!(ambiguous.contains("make these calls one after another"));
}

#[test]
fn the_users_own_assertion_is_shrunk_too() {
    let text = why_not(async |server| {
        let response = fetch(&server, order(None, "7")).await;
        assert!(!response.is_ok_and(|response| response.status() == 429), "told to wait");
    });
    assert!(text.contains("the test panicked: told to wait (at "), "{text}");
    assert!(text.contains(file!()), "{text}");
    assert!(text.ends_with("REDRIVE_FAULTS=throttled:1"), "{text}");
}

#[test]
fn a_direct_driver_reaches_every_effect_and_the_runs_are_counted() {
    let client = async |server| keyed_order(&server, &driver(&server), "7").await;
    let all = FaultTest::new().check(client).unwrap();
    assert!(all.applied > 0 && all.not_applied > 0 && all.unknown > 0, "{all}");
    assert_eq!((all.runs, all.applied + all.not_applied + all.unknown), (1000, 1000));
    assert_eq!(
        scripted("throttled:900").seeds(3).check(client).unwrap().to_string(),
        "runs passed: 3; reached Applied: 0, NotApplied: 3, Unknown: 0"
    );
}

#[test]
fn a_long_trace_shows_its_start_and_its_end() {
    let test = scripted("lost-after,outage:3").without(Check::RequestBound);
    let trace = test.trace(1, async |server| insist(&server, 999, |_| order(None, "7")).await);
    let text = trace.to_string();
    for request in [1, trace.exchanges.len()] {
        assert!(text.contains(&format!("the server applies request {request}\n")), "{text}");
    }
    assert!(text.contains("more events") && text.lines().count() < 130, "{text}");
}

#[tokio::test]
#[should_panic = "use #[test] instead of #[tokio::test]"]
async fn a_test_inside_a_runtime_says_what_to_do() {
    FaultTest::new().run(async |_| ());
}
