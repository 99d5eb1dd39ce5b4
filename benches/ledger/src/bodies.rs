//! What it costs to take in a body of each kind, compare it, and hand it to a handler.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty, StreamBody};
use redrive_server::store::MemoryStore;
use redrive_server::{Body, IdempotencyLayer, Ledger};
use tower::{Layer, ServiceExt, service_fn};

const SIZES: [usize; 3] = [1 << 10, 1 << 20, 16 << 20];
const FRAME: usize = 64 << 10;

pub(crate) async fn measure() {
    println!("| body | 1 KiB, µs | 1 MiB, µs | 16 MiB, µs |\n|---|--:|--:|--:|");
    let json = |size: usize| {
        let item = r#"{"to":"ada@example.com","tags":["a","b"],"cents":1250,"to_be":1}"#;
        format!(r#"{{"items":[{}]}}"#, vec![item; size / (item.len() + 1)].join(","))
    };
    let multipart = |size| {
        let head = "--b0undary\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n";
        format!("{head}{}\r\n--b0undary--\r\n", "a line of text\r\n".repeat(size / 16))
    };
    row("bytes", "application/octet-stream", |size| "q".repeat(size)).await;
    row("JSON of small objects", "application/json", json).await;
    row("multipart", "multipart/form-data; boundary=b0undary", multipart).await;
    println!();
}

async fn row(name: &str, kind: &str, body: impl Fn(usize) -> String) {
    let layer = IdempotencyLayer::new(Ledger::new(MemoryStore::new()), |_| Some("account".into()));
    let service = layer.layer(service_fn(async |mut request: Request<Body>| {
        while request.body_mut().frame().await.is_some() {}
        Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
    }));
    print!("| {name} |");
    for size in SIZES {
        let (body, mut times) = (Bytes::from(body(size)), Vec::<Duration>::new());
        for key in 0..((64 << 20) / size).clamp(9, 1500) {
            let frame = |piece| Ok::<_, Infallible>(http_body::Frame::data(body.slice_ref(piece)));
            let frames: Vec<_> = body.chunks(FRAME).map(frame).collect();
            let request = Request::post("/").header("idempotency-key", format!("{size}-{key}"));
            let request = request.header("content-type", kind);
            let request = request.body(StreamBody::new(stream::iter(frames))).unwrap();
            let start = Instant::now();
            let Ok(response) = service.clone().oneshot(request).await;
            times.push(start.elapsed());
            assert_eq!(response.status(), StatusCode::OK);
        }
        times.sort();
        print!(" {:.0} |", times[times.len() / 2].as_secs_f64() * 1e6);
    }
    println!();
}
