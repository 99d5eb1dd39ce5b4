//! The manual's recipe for tonic's unary calls, against an HTTP/2 server on loopback.

mod recipe;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use http::{HeaderMap, Response};
use redrive::Effect::{NotApplied, Unknown};
use redrive::{Policy, Reason, Safety};
use redrive_tokio::{Driver, Error};
use tokio::net::TcpListener;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Endpoint;
use tonic::{Code, Status};

/// What one request meets.
#[derive(Clone, Copy)]
enum Meets {
    Reply,
    /// A status and a pushback, in the head.
    Refusal(Code, Option<&'static str>),
    /// A status in the trailers.
    LateFailure(Code),
    Reset(h2::Reason),
}

/// When each request arrived. The last step repeats.
async fn serve(steps: &[Meets]) -> (String, Arc<Mutex<Vec<Instant>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (steps, seen) = (steps.to_vec(), Arc::<Mutex<Vec<_>>>::default());
    let arrivals = Arc::clone(&seen);
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(listener.accept().await?.0).await?;
        while let Some((_request, respond)) = connection.accept().await.transpose()? {
            let mut arrivals = arrivals.lock().unwrap();
            answer(steps[arrivals.len().min(steps.len() - 1)], respond)?;
            arrivals.push(Instant::now());
        }
        anyhow::Ok(())
    });
    (url, seen)
}

fn answer(step: Meets, mut respond: h2::server::SendResponse<Bytes>) -> anyhow::Result<()> {
    let head = Response::builder().header("content-type", "application/grpc");
    let code = match step {
        Meets::Reply => Code::Ok,
        Meets::LateFailure(code) => code,
        Meets::Refusal(code, pushback) => {
            let head = head.header("grpc-status", i32::from(code));
            let head =
                pushback.into_iter().fold(head, |h, ms| h.header("grpc-retry-pushback-ms", ms));
            respond.send_response(head.body(())?, true)?;
            return Ok(());
        }
        Meets::Reset(reason) => {
            respond.send_reset(reason);
            return Ok(());
        }
    };
    let mut body = respond.send_response(head.body(())?, false)?;
    body.send_data(Bytes::from_static(&[0, 0, 0, 0, 1, 42]), false)?;
    let status = ("grpc-status".parse()?, i32::from(code).into());
    Ok(body.send_trailers(HeaderMap::from_iter([status]))?)
}

/// Messages of one byte, in place of generated code.
struct OneByte;

impl Codec for OneByte {
    type Encode = u8;
    type Decode = u8;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for OneByte {
    type Item = u8;
    type Error = Status;

    fn encode(&mut self, byte: u8, into: &mut EncodeBuf<'_>) -> Result<(), Status> {
        into.put_u8(byte);
        Ok(())
    }
}

impl Decoder for OneByte {
    type Item = u8;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<u8>, Status> {
        Ok(Some(from.get_u8()))
    }
}

async fn call(url: String, safety: Safety) -> Result<u8, Error<Status>> {
    let client = tonic::client::Grpc::new(Endpoint::new(url).unwrap().connect_lazy());
    let unary = async |_| {
        let mut client = client.clone();
        client.ready().await.unwrap();
        let path = PathAndQuery::from_static("/shop.Orders/Create");
        Ok(client.unary(tonic::Request::new(7), path, OneByte).await?.into_inner())
    };
    let policy = Policy::DEFAULT.retries(2).base_delay(Duration::from_millis(1)).budget(false);
    Driver::new(policy).run_if(safety, unary, recipe::outcome).await
}

#[tokio::test]
async fn a_read_is_retried_while_the_server_is_unavailable() {
    let steps =
        [Meets::LateFailure(Code::Unavailable), Meets::Reset(h2::Reason::CANCEL), Meets::Reply];
    assert_eq!(call(serve(&steps).await.0, Safety::Read).await.unwrap(), 42);
}

#[tokio::test]
async fn a_write_that_may_have_been_applied_is_sent_once() {
    for first in [
        Meets::Refusal(Code::Unavailable, None),
        Meets::Refusal(Code::ResourceExhausted, None),
        Meets::LateFailure(Code::Internal),
        Meets::LateFailure(Code::Unimplemented),
        Meets::Reset(h2::Reason::INTERNAL_ERROR),
    ] {
        let error = call(serve(&[first, Meets::Reply]).await.0, Safety::Once).await.unwrap_err();
        assert_eq!((error.attempts(), error.effect()), (1, Unknown), "{error}");
    }
}

#[tokio::test]
async fn a_write_that_was_never_begun_is_retried() {
    let (url, _) = serve(&[Meets::Reset(h2::Reason::REFUSED_STREAM), Meets::Reply]).await;
    assert_eq!(call(url, Safety::Once).await.unwrap(), 42);
    let error = call(redrive_tests::closed_url(), Safety::Once).await.unwrap_err();
    assert_eq!((error.attempts(), error.effect()), (3, NotApplied), "{error}");
}

#[tokio::test]
async fn a_status_that_faults_the_request_comes_back_as_tonics_own() {
    let (url, _) = serve(&[Meets::Refusal(Code::NotFound, None)]).await;
    let error = call(url, Safety::Read).await.unwrap_err();
    assert_eq!((error.reason(), error.effect()), (Reason::NotRetryable, NotApplied));
    assert_eq!(error.into_last_error().unwrap().code(), Code::NotFound);
}

#[tokio::test]
async fn pushback_is_waited_for_or_stops_the_call() {
    let throttled = Meets::Refusal(Code::ResourceExhausted, Some("200"));
    let (url, seen) = serve(&[throttled, Meets::Reply]).await;
    assert_eq!(call(url, Safety::Once).await.unwrap(), 42);
    let seen = seen.lock().unwrap().clone();
    assert!(seen[1] - seen[0] >= Duration::from_millis(200));

    let (url, _) = serve(&[Meets::Refusal(Code::Unavailable, Some("-1"))]).await;
    assert_eq!(call(url, Safety::Read).await.unwrap_err().attempts(), 1);
}
