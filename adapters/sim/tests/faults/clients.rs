//! Each way to reach the server, with redrive's adapter for it and with other retry code.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use embedded_io_async::{Error as _, ErrorKind, Read, Write};
use embedded_nal_async::TcpConnect;
use redrive::{Effect, Policy, Safety};
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_reqwest::RetryMiddleware;
use redrive_sim::faults::{Check, Ending, FaultTest, FaultyServer};
use redrive_tokio::RetryLayer;
use reqwest_middleware::{ClientBuilder, Middleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tower::{Layer, ServiceExt};

use crate::{driver, failed, order, scripted, secs};

const URL: &str = "http://shop/orders";
const ANYWHERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 80);
const SAFETIES: [Safety; 2] = [Safety::Keyed, Safety::Once];

static REQWEST: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[allow(deprecated, reason = "no handshake is made")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::new()
});

fn post(server: FaultyServer, retry: impl Middleware) -> reqwest_middleware::RequestBuilder {
    ClientBuilder::new(REQWEST.clone()).with(retry).with(server).build().post(URL).body("7")
}

fn reqwest_retry() -> impl Middleware {
    RetryTransientMiddleware::new_with_policy(
        ExponentialBackoff::builder().build_with_max_retries(3),
    )
}

#[test]
fn the_tower_layer_passes() {
    for safety in SAFETIES {
        FaultTest::new().run(async |server| {
            let mut request = order(None, "7");
            request.extensions_mut().insert(safety);
            RetryLayer::new(driver(&server)).layer(server).oneshot(request).await
        });
    }
}

#[test]
fn the_reqwest_middleware_passes() {
    for safety in SAFETIES {
        FaultTest::new().run(async |server| {
            let retry = RetryMiddleware::new(server.retry(Policy::DEFAULT));
            post(server, retry).with_extension(safety).send().await
        });
    }
}

#[test]
fn the_reqwest_middleware_reaches_every_effect_over_a_direct_driver() {
    let reached = FaultTest::new().seeds(200).check(async |server| {
        let retry = RetryMiddleware::new(driver(&server));
        post(server, retry).send().await
    });
    let all = reached.unwrap();
    assert!(all.applied > 0 && all.not_applied > 0 && all.unknown > 0, "{all}");
}

#[test]
fn redrives_own_reqwest_stack_passes_and_knows_a_refused_connection() {
    LazyLock::force(&REQWEST);
    let client = async |server: FaultyServer| {
        let client =
            redrive_reqwest::Client::new(reqwest::Client::builder(), server.retry(Policy::DEFAULT));
        client.unwrap().into_middleware().with(server).build().post(URL).body("7").send().await
    };
    FaultTest::new().seeds(30).run(client);
    assert_eq!(scripted("refused").trace(1, client).applied(), 1);
}

#[test]
fn a_refused_connection_is_known_not_to_have_been_sent() {
    let trace = scripted("refused,refused").trace(1, async |server| {
        driver(&server).send(order(None, "7"), |request| server.send(request)).await
    });
    assert_eq!((trace.exchanges.len(), trace.applied()), (3, 1), "{trace}");
}

#[test]
fn reqwest_retry_duplicates_a_post() {
    let client = async |server| post(server, reqwest_retry()).send().await;
    let trace = FaultTest::new().seeds(200).without(Check::Hints).check(client).unwrap_err();
    assert_eq!((failed(&trace), trace.faults().count()), (vec![Check::AppliedOnce], 1), "{trace}");
    for fault in ["lost-after", "502-after"] {
        assert_eq!(scripted(fault).trace(1, client).applied(), 2);
    }
    assert_eq!(failed(&scripted("throttled:30").trace(1, client)), [Check::Hints]);
}

#[test]
fn failures_reach_middleware_as_reqwests_own_errors() {
    scripted("refused,lost-after,slow:60,cut-response").run(async |server| {
        let client = ClientBuilder::new(REQWEST.clone()).with(server.clone()).build();
        for (is_connect, is_timeout) in [(true, false), (false, true), (false, true)] {
            let error = client.get(URL).timeout(secs(5)).send().await.unwrap_err();
            assert_eq!((error.is_connect(), error.is_timeout()), (is_connect, is_timeout));
            assert!(error.is_request() && error.url().unwrap().as_str() == URL);
        }
        client.get(URL).send().await.unwrap().bytes().await.unwrap_err();
        assert_eq!(client.get(URL).send().await.unwrap().url().as_str(), URL);
    });
}

async fn post_a_reading(server: FaultyServer, safety: Safety) -> Result<(), Effect> {
    let retry =
        redrive_embedded::Retry::new(server.clone(), || server.tick(), server.random() as u32);
    let mut retry = retry.keys(|| Some(u128::from(server.random()).to_le_bytes()));
    let request = redrive_embedded::http::Request::post(URL, b"21.5").options(safety);
    let (mut client, mut buffer) = (HttpClient::new(&server, &server), [0; 512]);
    retry.send(&mut client, request, &mut buffer).await.map(drop).map_err(|error| error.effect())
}

#[test]
fn the_embedded_adapter_passes() {
    for safety in SAFETIES {
        FaultTest::new().run(async |server| post_a_reading(server, safety).await);
    }
    let ignored =
        FaultTest::new().ignoring_keys().check(async |s| post_a_reading(s, Safety::Keyed).await);
    assert!(ignored.unwrap_err().violates(Check::AppliedOnce));
}

#[test]
fn a_connection_takes_chunks_and_further_requests_byte_by_byte() {
    let trace = scripted("ok,ok,cut-request").trace(1, async |server| {
        let mut connection = server.connect(ANYWHERE).await.unwrap();
        for request in [
            "POST /a HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n",
            "POST /b HTTP/1.1\r\ncontent-length: 2\r\n\r\nde",
            "POST /c HTTP/1.1\r\ncontent-length: 2\r\n\r\nfg",
        ] {
            for byte in request.bytes() {
                if let Err(error) = connection.write(&[byte]).await {
                    return assert_eq!((byte, error.kind()), (b'g', ErrorKind::ConnectionReset));
                }
            }
            let mut buffer = [0; 200];
            let length = connection.read(&mut buffer).await.unwrap();
            assert!(buffer.starts_with(b"HTTP/1.1 201 Created\r\n") && buffer[length - 1] == b'}');
        }
    });
    let bodies: Vec<_> = trace.exchanges.iter().map(|exchange| &exchange.body).collect();
    assert!(
        bodies == ["abc", "de", "f"] && trace.applied() == 2 && trace.violations.is_empty(),
        "{trace}"
    );
}

#[test]
fn a_request_arrives_even_if_its_connection_is_dropped_at_once() {
    let trace = scripted("ok").trace(1, async |server| {
        let mut connection = server.connect(ANYWHERE).await.unwrap();
        connection.write_all(b"POST /a HTTP/1.1\r\n\r\n").await.unwrap();
    });
    assert_eq!((trace.applied(), trace.exchanges[0].ended.unwrap().1), (1, Ending::Abandoned));
}

#[test]
fn refused_connections_count_toward_the_bound() {
    let trace = scripted("refused,refused,refused")
        .max_requests(2)
        .trace(1, async |server| post_a_reading(server, Safety::Once).await);
    assert_eq!(failed(&trace), [Check::RequestBound], "{trace}");
}
