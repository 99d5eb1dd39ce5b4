//! Cancellation takes effect at once. Each test would otherwise wait out a 30 s timeout or hint,
//! and then make a second request.

use std::net::{SocketAddr, TcpListener, TcpStream};

use http::Request;
use redrive::Effect::{Applied, NotApplied, Unknown};
use redrive::{Reason, Safety};
use redrive_std::{Cancel, Retry};
use redrive_tests::{Adapter, FaultServer, Step};
use socket2::{Domain, Socket, Type};

use crate::{QUICK, each, get, ms, post, until};

const CANCELLED: Option<Reason> = Some(Reason::Cancelled);

#[tokio::test]
async fn a_call_that_is_already_cancelled_sends_nothing() {
    each(async |adapter| {
        let (server, cancel) = (FaultServer::start([Step::status(200)]), Cancel::new());
        cancel.cancel();
        let call = adapter.with(QUICK).call(post(&server).extension(cancel).body("")?).await;
        assert_eq!((call.summary(), server.connections()), ((0, NotApplied, CANCELLED), (0, 0)));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn cancelling_in_a_wait_keeps_the_last_response() {
    each(async |adapter| {
        let server = FaultServer::start([Step::status(429).header("retry-after", "30")]);
        let (cancel, later) = {
            let cancel = Cancel::new();
            (cancel.clone(), cancel)
        };
        let retry = Retry::new(QUICK).on_retry(move |_| {
            let later = later.clone();
            std::thread::spawn(move || (std::thread::sleep(ms(50)), later.cancel()));
        });
        let call = adapter.with(retry).call(get(&server).extension(cancel).body("")?).await;
        assert_eq!((call.summary(), call.status), ((1, NotApplied, CANCELLED), Some(429)));
        assert!(call.report.elapsed() < call.report.hint().unwrap());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn cancelling_in_flight_closes_that_connection_and_no_other() {
    each(async |adapter| {
        let server = FaultServer::start([Step::hang(), Step::status(200).after(ms(300))]);
        let (client, cancel) = (adapter.with(QUICK), Cancel::new());
        let doomed = post(&server).extension(Safety::Keyed).extension(cancel.clone()).body("")?;
        let other = post(&server).body("")?;
        let (doomed, other, ()) = tokio::join!(
            client.call(doomed),
            async {
                until(|| server.requests() == 1).await;
                client.call(other).await
            },
            async {
                until(|| server.requests() == 2).await;
                cancel.cancel()
            },
        );
        assert_eq!(
            (doomed.summary(), other.summary()),
            ((1, Unknown, CANCELLED), (1, Applied, None))
        );
        assert!(doomed.report.key().is_some() && doomed.says("was cancelled"));
        until(|| server.connections().0 == 1).await;
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn cancelling_ends_a_write_that_is_blocked() {
    each(async |adapter| {
        let (deaf, cancel) = (TcpListener::bind("127.0.0.1:0")?, Cancel::new());
        let request =
            Request::post(format!("http://{}/", deaf.local_addr()?)).extension(cancel.clone());
        let cancelling = std::thread::spawn(move || {
            let stream = deaf.accept().unwrap().0;
            stream.peek(&mut [0]).unwrap();
            std::thread::sleep(ms(200));
            cancel.cancel();
            stream
        });
        let call = adapter.with(QUICK).call(request.body(vec![0; 40 << 20])?).await;
        assert_eq!(call.summary(), (1, Unknown, CANCELLED));
        assert!(call.report.elapsed() < ms(30_000));
        drop(cancelling.join());
        Ok(())
    })
    .await;
}

/// A listener whose queue is full ignores further handshakes, as a silent host does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn ureq_proves_that_a_handshake_that_was_cut_sent_nothing() -> anyhow::Result<()> {
    let full = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    full.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
    full.listen(0)?;
    let address = full.local_addr()?.as_socket().unwrap();
    let _queued: Vec<_> =
        (0..8).map_while(|_| TcpStream::connect_timeout(&address, ms(200)).ok()).collect();
    let post = || Request::post(format!("http://{address}/"));

    let call =
        Adapter::Ureq.with(QUICK.attempt_timeout(ms(100)).retries(1)).call(post().body("")?).await;
    assert_eq!(call.summary(), (2, NotApplied, Some(Reason::AttemptsExhausted)));

    let (client, cancel) = (Adapter::Ureq.with(QUICK), Cancel::new());
    let (call, ()) = tokio::join!(client.call(post().extension(cancel.clone()).body("")?), async {
        tokio::time::sleep(ms(300)).await;
        cancel.cancel();
    });
    assert_eq!((call.report.effect(), call.report.reason()), (NotApplied, CANCELLED));
    assert!(call.report.elapsed() < ms(30_000));

    // Its thread stops trying: once there is room in the queue, nothing more arrives.
    tokio::time::sleep(ms(1500)).await;
    full.set_nonblocking(true)?;
    while full.accept().is_ok() {}
    tokio::time::sleep(ms(2500)).await;
    assert!(full.accept().is_err());
    Ok(())
}
