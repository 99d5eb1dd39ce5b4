//! Which requests count as one write, and what a report says of them.

use http::Request;
use redrive::{Effect, Safety};
use redrive_sim::faults::{Check, FaultTest, FaultyServer};
use tokio::time::sleep;

use crate::{driver, failed, fetch, insist, keyed_order, order, post, scripted, secs};

#[test]
fn an_operation_is_one_write_whatever_its_keys_bodies_and_hosts() {
    let with_names = |names: [&str; 2]| {
        scripted("ok").trace(1, async |server| {
            for (name, bank) in names.into_iter().zip(["a", "b"]) {
                let url = format!("http://{bank}/charges?try={bank}");
                _ = server.operation(name, post(&server, &url, Some(bank), bank)).await;
            }
        })
    };
    assert_eq!(failed(&with_names(["pay 7", "pay 8"])), []);
    let text = with_names(["pay\n7"; 2]).to_string();
    assert!(text.starts_with("AppliedOnce: POST /charges?try=b was applied twice"), "{text}");
    assert!(text.contains(r#"request 1: POST /charges?try=a, for "pay\n7""#), "{text}");
}

#[test]
fn an_operation_takes_in_the_calls_and_tasks_within_it() {
    let trace = scripted("ok").trace(1, async |server| {
        let charge = |key| {
            let server = server.clone();
            async move { post(&server, "/charges", Some(key), key).await }
        };
        let parts = async {
            _ = server.call(async { tokio::spawn(charge("a")).await.unwrap() }).await;
            let (server, charge) = (server.clone(), charge("b"));
            _ = tokio::spawn(async move { server.call(charge).await }).await;
        };
        server.operation("pay", parts).await;
    });
    assert_eq!(failed(&trace), [Check::AppliedOnce, Check::OneKey], "{trace}");
}

#[test]
fn two_operations_must_not_share_a_key_even_for_the_same_body() {
    let trace = scripted("ok").trace(1, async |server| {
        for name in ["coffee 1", "coffee 2"] {
            _ = server.operation(name, post(&server, "/charges", Some("a"), "7")).await;
        }
    });
    assert_eq!(failed(&trace), [Check::OneKey]);
}

#[test]
fn the_same_key_and_body_are_one_write_in_any_calls() {
    let trace = scripted("ok").ignoring_keys().trace(1, async |server| {
        for _ in 0..2 {
            _ = server.call(post(&server, "/charges", Some("a"), "7")).await;
        }
    });
    assert_eq!(failed(&trace), [Check::AppliedOnce]);
}

#[test]
fn an_operation_is_applied_only_if_all_its_writes_are() {
    let reporting = |report: fn(Result<(), Effect>) -> Result<(), Effect>| {
        FaultTest::new().seeds(300).check(async |server| {
            let steps = async {
                post(&server, "/orders", Some("a"), "7").await?;
                report(post(&server, "/charges", Some("b"), "7").await)
            };
            server.operation("checkout", steps).await
        })
    };
    reporting(|result| result).unwrap();
    let trace = reporting(|_| Ok(())).unwrap_err();
    assert!(trace.violations[0].message.ends_with("applied only 1 of its 2 writes"), "{trace}");
}

#[test]
fn the_last_report_speaks_for_the_whole_operation() {
    let with_faults = |script| {
        failed(&scripted(script).trace(1, async |server| {
            for _ in 0..2 {
                _ = server.operation("pay", post(&server, "/charges", Some("a"), "7")).await;
            }
        }))
    };
    assert_eq!(with_faults("refused"), []);
    assert_eq!(with_faults("lost-after,refused"), [Check::TrueEffect]);
}

#[test]
fn a_fresh_key_and_body_are_right_only_after_a_write_that_was_not_applied() {
    let again_after = |effect| {
        FaultTest::new().seeds(300).check(async |server| {
            let tries = async {
                match post(&server, "/charges", Some("a"), "card 1").await {
                    Err(first) if first == effect => {
                        sleep(secs(100)).await;
                        post(&server, "/charges", Some("b"), "card 2").await
                    }
                    first => first,
                }
            };
            server.operation("pay", tries).await
        })
    };
    again_after(Effect::NotApplied).unwrap();
    again_after(Effect::Unknown).unwrap_err();
}

#[test]
fn calls_in_a_row_need_no_mark() {
    let test = FaultTest::new().seeds(300);
    test.run(async |server| {
        post(&server, "/orders", Some("a"), "7").await?;
        fetch(&server, Request::default()).await.map_err(|_| Effect::NotApplied)?;
        post(&server, "/charges", Some("b"), "7").await
    });
    test.run(async |server| {
        _ = post(&server, "/visits", None, "7").await;
        post(&server, "/charges", Some("b"), "7").await
    });
    test.run(async |server| {
        _ = post(&server, "/orders", None, "7").await;
        post(&server, "/orders", None, "7").await
    });
    test.run(async |server| {
        let driver = driver(&server);
        keyed_order(&server, &driver, "7").await;
        keyed_order(&server, &driver, "7").await
    });
}

#[test]
fn what_a_client_sends_may_depend_on_its_seed() {
    FaultTest::new().seeds(200).run(async |server| {
        let (item, steps) = (server.random().to_string(), server.random() % 3 + 1);
        for _ in 0..steps {
            _ = post(&server, "/visits", Some(server.key().as_str()), &item).await;
        }
        let checkout = async {
            for step in 0..steps {
                post(&server, &format!("/steps/{step}"), None, &item).await?;
            }
            Ok::<_, Effect>(())
        };
        server.operation("checkout", checkout).await
    });
}

#[test]
fn a_duplicate_is_found_among_like_calls_in_a_row() {
    let trace = scripted("lost-after").trace(1, async |server| {
        for _ in 0..2 {
            insist(&server, 2, |_| order(Some(server.key().as_str()), "7")).await;
        }
    });
    let message = "POST /orders was applied 3 times, and only 2 times with no faults";
    assert_eq!(trace.violations[0].message, message);
}

#[test]
fn a_read_that_fails_after_the_last_write_does_not_undo_it() {
    let trace = scripted("ok,refused").trace(1, async |server| {
        post(&server, "/charges", Some("a"), "7").await?;
        fetch(&server, Request::default()).await.map_err(|_| Effect::NotApplied)
    });
    assert_eq!(failed(&trace), [Check::TrueEffect]);
}

fn with_the_key_in_the_body() -> FaultTest {
    FaultTest::new().seeds(300).without(Check::Hints).key_from(|request| {
        let (key, _) = std::str::from_utf8(request.body()).unwrap().split_once(' ').unwrap();
        Some(key.into())
    })
}

#[test]
fn the_key_may_be_in_the_body() {
    let two_items = async |server: FaultyServer, new_keys: u32| {
        for item in ["tea", "jam"] {
            let body = |attempt| format!("{item}-{} {item}", attempt * new_keys);
            insist(&server, 3, |attempt| order(None, &body(attempt))).await;
        }
    };
    with_the_key_in_the_body().run(async |server| two_items(server, 0).await);
    let test = with_the_key_in_the_body().without(Check::OneKey);
    let found = test.check(async |server| two_items(server, 1).await);
    assert_eq!(failed(&found.unwrap_err()), [Check::AppliedOnce]);
}

#[test]
fn a_key_in_the_body_that_is_not_valid_is_refused() {
    with_the_key_in_the_body().script([]).seeds(1).run(async |server| {
        assert_eq!(fetch(&server, order(None, " tea")).await.unwrap().status(), 400);
    });
}

#[test]
fn safety_may_be_in_the_body() {
    let test = FaultTest::new().seeds(300).without(Check::Hints).safety_from(|request| {
        if request.body().starts_with(b"query") { Safety::Read } else { Safety::Once }
    });
    test.run(async |server| {
        insist(&server, 3, |_| order(None, "query { price }")).await;
        post(&server, "http://shop/orders", None, "mutation { order }").await?;
        post(&server, "http://shop/orders", None, "mutation { pay }").await
    });
    let found = test.check(async |s| insist(&s, 3, |_| order(None, "mutation { pay }")).await);
    assert_eq!(failed(&found.unwrap_err()), [Check::AppliedOnce]);
}
