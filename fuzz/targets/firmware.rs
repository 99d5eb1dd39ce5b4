//! The firmware's HTTP reader and its redirects, on any bytes from a server.
#![no_main]

use std::future::pending;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
use libfuzzer_sys::fuzz_target;
use redrive_embedded::http::{Connect, ConnectError, Piece, Problem, Request, Url};
use redrive_embedded::{Policy, Retry, Tick};

const URL: &str = "http://hub/a/b?c";
const SECRET: [(&str, &str); 1] = [("authorization", "secret")];

/// Each connection gives the next of its answers, a `piece` at a time, and closes.
struct Server<'a> {
    answers: std::slice::Iter<'a, &'a [u8]>,
    piece: usize,
    unread: &'a [u8],
    /// Whether each connection was to the first origin, and what was written to it.
    sent: Vec<(bool, Vec<u8>)>,
}

impl<'a> Server<'a> {
    fn new(answers: &'a [&'a [u8]], piece: usize) -> Self {
        Self { answers: answers.iter(), piece, unread: &[], sent: Vec::new() }
    }
}

impl Connect for Server<'_> {
    async fn connect<'a>(&'a mut self, url: Url<'a>) -> Result<impl Read + Write, ConnectError> {
        assert!(!url.host().is_empty());
        self.unread = self.answers.next().ok_or(ErrorKind::ConnectionRefused)?;
        self.sent.push((url.host().eq_ignore_ascii_case("hub") && url.port() == 80, Vec::new()));
        Ok(self)
    }
}

impl ErrorType for Server<'_> {
    type Error = ErrorKind;
}

impl Read for Server<'_> {
    async fn read(&mut self, room: &mut [u8]) -> Result<usize, ErrorKind> {
        let most = room.len().min(self.piece);
        Ok(std::io::Read::read(&mut self.unread, &mut room[..most]).unwrap())
    }
}

impl Write for Server<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.sent.last_mut().unwrap().1.extend(bytes);
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

struct Never;

impl DelayNs for Never {
    async fn delay_ns(&mut self, _: u32) {
        pending().await
    }
}

fn retry() -> Retry<Never> {
    Retry::new(Never, (|| Tick(0)) as fn() -> _, 1).policy(Policy::DEVICE.retries(0))
}

/// `None` if it waits, which only a download that has advanced may.
fn run<T>(work: impl Future<Output = T>) -> Option<T> {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[derive(Debug, PartialEq)]
enum Learnt {
    Success(u16, Vec<u8>),
    Failure(Option<u16>, Option<Duration>),
    TooLarge,
}

fn get(answers: &[&[u8]], piece: usize, size: usize) -> Learnt {
    let (mut server, mut buffer) = (Server::new(answers, piece), vec![0; size]);
    let request = Request::get(URL).headers(&SECRET);
    let result = run(retry().send(&mut server, request, &mut buffer)).unwrap();
    for (is_first_origin, request) in server.sent {
        let text = String::from_utf8(request).unwrap();
        assert!(is_first_origin || !text.contains("\nauthorization"), "{text}");
        assert_eq!(text.find("\r\n\r\n"), Some(text.len() - 4), "{text}");
        assert_eq!(text.lines().next().unwrap().split(' ').count(), 3, "{text}");
    }
    match result {
        Ok(response) => Learnt::Success(response.status(), response.body().into()),
        Err(error) if matches!(error.last_error(), Some(Problem::TooLarge)) => Learnt::TooLarge,
        Err(error) => Learnt::Failure(error.response().map(|last| last.status()), error.hint()),
    }
}

fn download(answers: &[&[u8]], piece: usize, size: usize) -> Option<Vec<u8>> {
    let (mut server, mut buffer, mut file) = (Server::new(answers, piece), vec![0; size], vec![]);
    let store = async |piece: &Piece<'_>| {
        assert!(piece.offset == 0 || piece.offset == file.len() as u64);
        file.truncate(piece.offset as usize);
        file.extend(piece.bytes);
        Ok::<(), ()>(())
    };
    let length = run(retry().download(&mut server, Request::get(URL), None, &mut buffer, store));
    assert_eq!(length?.ok()??, file.len() as u64);
    Some(file)
}

fuzz_target!(|data: &[u8]| {
    let [piece, size, text @ ..] = data else { return };
    let (piece, size, ample) = (usize::from(*piece) + 1, usize::from(*size), 2 * text.len() + 100);
    let answers = Vec::from_iter(text.split(|&byte| byte == b'|'));
    let truth = get(&answers, usize::MAX, ample);
    assert_ne!(truth, Learnt::TooLarge);

    // Neither the size of the reads nor a header that no rule reads changes anything.
    let cookie = format!("set-cookie: {}\r\n", "x".repeat(ample));
    let with_cookies = Vec::from_iter(answers.iter().map(|answer| {
        let Some(end) = answer.iter().position(|&byte| byte == b'\n') else {
            return answer.to_vec();
        };
        [&answer[..=end], cookie.as_bytes(), &answer[end + 1..]].concat()
    }));
    assert_eq!(get(&Vec::from_iter(with_cookies.iter().map(Vec::as_slice)), piece, ample), truth);

    // A small buffer may cost a success, but never alters or invents one.
    if let success @ Learnt::Success(..) = get(&answers, piece, size) {
        assert_eq!(success, truth);
    }
    if let (Some(file), Learnt::Success(200, body)) = (download(&answers, piece, size), truth) {
        // A `Content-Range` may end the file before the body does.
        assert!(body.starts_with(&file));
        assert!(file == body || text.to_ascii_lowercase().windows(6).any(|at| at == b"-range"));
    }
});
