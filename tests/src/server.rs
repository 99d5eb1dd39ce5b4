//! An HTTP/1.1 server on loopback that fails on cue and records what it saw.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderName, HeaderValue};
use socket2::{Domain, Socket, Type};

use crate::Step;

/// A connection that says nothing for this long is closed, so that no test hangs for ever.
const PATIENCE: Duration = Duration::from_secs(60);

/// A request that arrived whole.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Its place among the server's requests, from 0.
    pub index: usize,
    /// When its body ended.
    pub at: Instant,
    /// The client's port, which tells connections apart.
    pub port: u16,
    /// Its method.
    pub method: String,
    /// Its path and query.
    pub path: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Vec<u8>,
}

impl Seen {
    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Its idempotency key.
    pub fn key(&self) -> Option<&str> {
        self.header("idempotency-key")
    }
}

struct State {
    choose: Box<dyn Fn(&Seen) -> Step + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    count: AtomicUsize,
    recording: AtomicBool,
    open: AtomicUsize,
    most_open: AtomicUsize,
    stopped: AtomicBool,
}

/// An HTTP/1.1 server on loopback that fails on cue and records what it saw. It stops when dropped.
pub struct FaultServer {
    address: SocketAddr,
    state: Arc<State>,
}

fn bound() -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("a socket");
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).expect("a loopback port");
    socket
}

fn address_of(socket: &Socket) -> SocketAddr {
    socket.local_addr().ok().and_then(|address| address.as_socket()).expect("an IP address")
}

/// A URL on loopback that refuses connections: its port is bound, and never listens.
pub fn closed_url() -> String {
    static CLOSED: OnceLock<Socket> = OnceLock::new();
    format!("http://{}/", address_of(CLOSED.get_or_init(bound)))
}

impl FaultServer {
    /// Plays one step for each request. The last step repeats.
    pub fn start(steps: impl Into<Vec<Step>>) -> Self {
        let steps = steps.into();
        Self::with(move |seen| steps[seen.index.min(steps.len() - 1)].clone())
    }

    /// Plays what `choose` says for each request.
    pub fn with(choose: impl Fn(&Seen) -> Step + Send + Sync + 'static) -> Self {
        let socket = bound();
        socket.listen(1024).expect("to listen");
        let address = address_of(&socket);
        let state = Arc::new(State {
            choose: Box::new(choose),
            seen: Mutex::default(),
            count: AtomicUsize::new(0),
            recording: AtomicBool::new(true),
            open: AtomicUsize::new(0),
            most_open: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
        });
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            let listener = TcpListener::from(socket);
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst))
            {
                let state = Arc::clone(&shared);
                thread::spawn(move || {
                    state.most_open.fetch_max(state.open.fetch_add(1, SeqCst) + 1, SeqCst);
                    // A client that hangs up is part of the test.
                    let _ = state.serve(&stream);
                    state.open.fetch_sub(1, SeqCst);
                });
            }
        });
        Self { address, state }
    }

    /// Keeps no record of requests, for a test that measures memory.
    #[must_use]
    pub fn unrecorded(self) -> Self {
        self.state.recording.store(false, SeqCst);
        self
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The requests so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().expect("no panic under the lock").clone()
    }

    /// How many requests have arrived whole.
    pub fn requests(&self) -> usize {
        self.state.count.load(SeqCst)
    }

    /// How many connections are open now, and the most that ever were at once.
    pub fn connections(&self) -> (usize, usize) {
        (self.state.open.load(SeqCst), self.state.most_open.load(SeqCst))
    }
}

impl Drop for FaultServer {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // This wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl std::fmt::Debug for FaultServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FaultServer").field(&self.address).finish()
    }
}

impl State {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut reader = BufReader::new(stream);
        loop {
            let mut seen = read_request(&mut reader, stream.peer_addr()?.port())?;
            let mut record = self.seen.lock().expect("no panic under the lock");
            seen.index = self.count.fetch_add(1, SeqCst);
            record.extend(self.recording.load(SeqCst).then(|| seen.clone()));
            drop(record);
            if !(self.choose)(&seen).play(stream, &seen.method)? {
                return Ok(());
            }
        }
    }
}

fn read_line(reader: &mut impl BufRead, into: &mut Vec<u8>) -> io::Result<usize> {
    match reader.read_until(b'\n', into)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        count => Ok(count),
    }
}

fn read_request(reader: &mut impl BufRead, port: u16) -> io::Result<Seen> {
    let mut head = Vec::new();
    while read_line(reader, &mut head)? > 2 {}
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut slots);
    request.parse(&head).map_err(io::Error::other)?;
    let mut headers = HeaderMap::new();
    for header in request.headers.iter() {
        let name = HeaderName::try_from(header.name).map_err(io::Error::other)?;
        headers.append(name, HeaderValue::from_bytes(header.value).map_err(io::Error::other)?);
    }
    let mut body = Vec::new();
    let mut read_more = |reader: &mut dyn Read, count: u64| {
        let whole = reader.take(count).read_to_end(&mut body)? as u64 == count;
        whole.then_some(()).ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))
    };
    if headers.contains_key("transfer-encoding") {
        loop {
            let mut line = Vec::new();
            read_line(reader, &mut line)?;
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line)
            else {
                return Err(io::Error::other("a bad chunk"));
            };
            read_more(reader, size)?;
            read_line(reader, &mut line)?;
            if size == 0 {
                break;
            }
        }
    } else if let Some(length) = headers.get("content-length") {
        let length = length.to_str().ok().and_then(|text| text.parse().ok());
        read_more(reader, length.ok_or(io::Error::other("a bad length"))?)?;
    }
    let (method, path) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
    let (method, path) = (method.to_owned(), path.to_owned());
    Ok(Seen { index: 0, at: Instant::now(), port, method, path, headers, body })
}
