//! A file of 200 MB, whose every response is cut after 10 MB, through each adapter that streams it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use http::Request;
use http_body_util::BodyExt;
use redrive::Policy;
use redrive_tests::{Counting, hyper};
use redrive_tokio::{Body, RetryLayer};
use tower::{Layer, ServiceExt};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LENGTH: usize = 200_000_000;
const CUT: usize = 10_000_000;
/// The file repeats with this prime period, so that a misplaced piece shows.
const PERIOD: usize = 1_000_003;

struct File {
    /// Two periods, so that any piece of up to one is a slice.
    pattern: Vec<u8>,
    served: AtomicUsize,
}

impl File {
    fn piece(&self, at: usize, most: usize) -> &[u8] {
        &self.pattern[at % PERIOD..][..most.min(PERIOD)]
    }

    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let head = BufReader::new(stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let start =
            |line: String| line.strip_prefix("range: bytes=")?.split_once('-')?.0.parse().ok();
        let mut at = head.filter_map(start).last().unwrap_or(0);
        let status = if at == 0 {
            "200 ".into()
        } else {
            format!("206 \r\ncontent-range: bytes {at}-{}/{LENGTH}", LENGTH - 1)
        };
        write!(
            stream,
            "HTTP/1.1 {status}\r\netag: \"1\"\r\ncontent-length: {}\r\n\r\n",
            LENGTH - at
        )?;
        let end = LENGTH.min(at + CUT);
        while at < end {
            let piece = self.piece(at, end - at);
            at += piece.len();
            self.served.fetch_add(piece.len(), SeqCst);
            stream.write_all(piece)?;
        }
        Ok(())
    }
}

/// Checks each piece as it arrives, and the memory in use then.
struct Check {
    file: Arc<File>,
    at: usize,
    most_memory: usize,
}

impl Check {
    fn new(file: &Arc<File>) -> Self {
        file.served.store(0, SeqCst);
        Self { file: Arc::clone(file), at: 0, most_memory: Counting::live() + (3 << 20) }
    }

    fn piece(&mut self, piece: &[u8]) {
        assert!(piece == self.file.piece(self.at, piece.len()), "wrong bytes at {}", self.at);
        assert!(Counting::live() < self.most_memory, "memory grew by 3 MiB at {}", self.at);
        self.at += piece.len();
    }

    fn end(self) {
        assert_eq!(self.at, LENGTH);
        assert!(self.file.served.load(SeqCst) < LENGTH + LENGTH / 100);
    }

    async fn body(
        mut self,
        mut body: impl http_body::Body<Data = bytes::Bytes, Error: std::fmt::Debug> + Unpin,
    ) {
        while let Some(frame) = body.frame().await {
            self.piece(frame.unwrap().data_ref().unwrap());
        }
        self.end();
    }
}

#[tokio::test]
#[ignore = "moves 800 MB"]
async fn it_arrives_byte_for_byte_with_nothing_fetched_twice_and_flat_memory() -> anyhow::Result<()>
{
    redrive_tests::crypto();
    let mut dice = fastrand::Rng::with_seed(1);
    let pattern = Vec::from_iter((0..PERIOD).map(|_| dice.u8(..))).repeat(2);
    let (file, listener) =
        (Arc::new(File { pattern, served: 0.into() }), TcpListener::bind("127.0.0.1:0")?);
    let (url, served) = (format!("http://{}/", listener.local_addr()?), Arc::clone(&file));
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(served.answer(&stream)))
    });

    let config = ureq::Agent::config_builder().proxy(None).build();
    let response =
        redrive_ureq::Client::new(config, Policy::DEFAULT).stream(Request::get(&url).body(())?)?;
    let (mut check, mut reader, mut buffer) =
        (Check::new(&file), response.into_body().into_reader(), [0; 65_536]);
    while let count @ 1.. = reader.read(&mut buffer)? {
        check.piece(&buffer[..count]);
    }
    check.end();

    let (check, layer) = (Check::new(&file), RetryLayer::default().layer(hyper(None)));
    let response = layer.oneshot(Request::get(&url).body(Body::default())?).await;
    check.body(response.map_err(anyhow::Error::from_boxed)?.into_body()).await;

    let client =
        redrive_reqwest::Client::new(reqwest::Client::builder().no_proxy(), Policy::DEFAULT)?;
    Check::new(&file)
        .body(reqwest::Body::from(client.send(client.reqwest().get(&url)).await?))
        .await;
    Check::new(&file)
        .body(reqwest::Body::from(client.into_middleware().build().get(&url).send().await?))
        .await;
    Ok(())
}
