//! An unbroken download that could be resumed, read piece by piece, beside the bare client's.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use http::Request;
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client as Hyper;
use hyper_util::rt::TokioExecutor;
use redrive::Policy;
use redrive_tokio::{Body, RetryLayer};
use redrive_ureq::ureq;
use tower::{Layer, ServiceExt};

use crate::measure::{medians, repeat, repeat_async, row};

const MB: usize = 1_000_000;

fn serve(mut stream: &TcpStream, megabytes: usize) -> io::Result<()> {
    let piece = vec![b'x'; MB];
    for line in BufReader::new(stream).lines() {
        if line?.is_empty() {
            let length = megabytes * MB;
            stream.write_all(
                format!("HTTP/1.1 200 \r\netag: \"1\"\r\ncontent-length: {length}\r\n\r\n")
                    .as_bytes(),
            )?;
            (0..megabytes).try_for_each(|_| stream.write_all(&piece))?;
        }
    }
    Ok(())
}

fn read(response: http::Response<ureq::Body>) {
    let (mut reader, mut buffer) = (response.into_body().into_reader(), vec![0; 64 << 10]);
    while reader.read(&mut buffer).unwrap() > 0 {}
}

async fn poll(mut body: impl BodyExt<Error: std::fmt::Debug> + Unpin) {
    while body.frame().await.transpose().unwrap().is_some() {}
}

fn compare(megabytes: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = &format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || serve(&stream, megabytes));
        }
    });
    let print = |name: &str, [ours, bare]: [f64; 2]| {
        row(&format!("download_{megabytes}_mb_{name}"), ours, Some(bare))
    };

    let config = ureq::Agent::config_builder().proxy(None).build();
    let (bare, ours) = (config.new_agent(), redrive_ureq::Client::new(config, Policy::DEFAULT));
    let get = || Request::get(url).body(()).unwrap();
    print(
        "ureq",
        medians(
            1,
            [
                repeat(|| read(ours.stream(get()).unwrap())),
                repeat(|| read(bare.run(get()).unwrap())),
            ],
        ),
    );

    let builder = || reqwest::Client::builder().no_proxy();
    let (bare, ours) = (
        builder().build().unwrap(),
        redrive_reqwest::Client::new(builder(), Policy::DEFAULT).unwrap(),
    );
    let chunks =
        async |mut response: reqwest::Response| while response.chunk().await.unwrap().is_some() {};
    let sides = [
        repeat_async(async || chunks(ours.send(ours.reqwest().get(url)).await.unwrap()).await),
        repeat_async(async || chunks(bare.get(url).send().await.unwrap()).await),
    ];
    print("reqwest", medians(1, sides));

    let hyper = || Hyper::builder(TokioExecutor::new()).build_http();
    let (bare, ours) = (hyper(), RetryLayer::default().layer(hyper()));
    let get = || get().map(Body::from);
    let sides = [
        repeat_async(async || poll(ours.clone().oneshot(get()).await.unwrap().into_body()).await),
        repeat_async(async || poll(bare.request(get()).await.unwrap().into_body()).await),
    ];
    print("tower", medians(1, sides));
}

pub(crate) fn run() {
    [20, 200].into_iter().for_each(compare);
}
