//! A crash takes the client and its tasks, and nothing else.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use redrive::Effect;
use redrive_sim::faults::{Check, FaultTest, FaultyServer};
use tokio::task::{spawn_local, yield_now};
use tokio::time::sleep;

use crate::{failed, post, scripted, secs};

#[test]
fn the_seeds_crash_the_client_at_every_await() {
    let crashed_at = RefCell::new(BTreeSet::new());
    FaultTest::new().seeds(200).run(async |server| {
        let step = Cell::new(None);
        let client = async |server: FaultyServer| {
            crashed_at.borrow_mut().extend(step.get());
            for next in 0..8 {
                step.set(Some(next));
                match next {
                    4 => _ = post(&server, "/charges", Some("a"), "7").await,
                    _ => yield_now().await,
                }
            }
        };
        server.restarting(client).await;
    });
    assert_eq!(crashed_at.take(), (0..8).collect());
}

#[test]
fn the_servers_work_outlasts_a_crash() {
    let trace = scripted("slow:40,crash:0:60").trace(1, async |server| {
        server.restarting(async |server| post(&server, "/charges", Some("a"), "7").await).await
    });
    let text = trace.to_string();
    for line in [
        " 0.000 s  the client crashes",
        "40.000 s    the server applies request 1",
        "60.000 s  the client starts again",
        "60.000 s    the server replays an answer for request 2",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(failed(&trace), []);
}

#[test]
fn no_task_of_a_crashed_client_sends() {
    let trace = scripted("crash:1:5").trace(1, async |server| {
        let client = async |server: FaultyServer| {
            let later = |path| {
                let server = server.clone();
                async move {
                    sleep(secs(10)).await;
                    post(&server, path, None, "7").await
                }
            };
            _ = tokio::join!(tokio::spawn(later("/a")), spawn_local(later("/b")));
        };
        server.restarting(client).await
    });
    let sent: Vec<_> = trace.exchanges.iter().map(|exchange| exchange.sent).collect();
    assert_eq!((sent, failed(&trace)), (vec![secs(15); 2], vec![]), "{trace}");
}

#[test]
fn a_local_task_belongs_to_the_operation_that_spawned_it() {
    let trace = scripted("ok").trace(1, async |server| {
        let client = async |server: FaultyServer| {
            for key in ["a", "b"] {
                let sender = server.clone();
                let charge = async move { post(&sender, "/charges", Some(key), key).await };
                _ = server.operation("pay", async { spawn_local(charge).await.unwrap() }).await;
            }
        };
        server.restarting(client).await
    });
    assert!(trace.violates(Check::AppliedOnce), "{trace}");
}

#[test]
fn a_payment_that_is_marked_as_made_before_it_is_sent_is_found() {
    let found = FaultTest::new().seeds(200).check(async |server| {
        let paid = Cell::new(false);
        let client = async |server: FaultyServer| match paid.replace(true) {
            true => Ok::<_, Effect>(()),
            false => post(&server, "/charges", Some("a"), "7").await,
        };
        server.restarting(client).await
    });
    assert_eq!(failed(&found.unwrap_err()), [Check::TrueEffect]);
}

#[test]
fn a_crash_with_nothing_to_crash_says_so() {
    let trace = scripted("crash:0:1").trace(1, async |s| post(&s, "/charges", None, "7").await);
    assert!(trace.to_string().contains("no client is in `server.restarting`"), "{trace}");
}
