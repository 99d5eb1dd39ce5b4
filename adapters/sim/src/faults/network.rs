//! The server as a firmware's network: plain HTTP/1.1, at any name and port.

use std::io::Write as _;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::{Buf, Bytes};
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
use embedded_nal_async::{AddrType, Dns, TcpConnect};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use httparse::Status;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::exchange::Flight;
use super::work::lock;
use super::{FaultyBody, FaultyServer, ServerFault};

const MOST_HEADERS: usize = 100;

impl Dns for FaultyServer {
    type Error = ErrorKind;

    async fn get_host_by_name(&self, _: &str, kind: AddrType) -> Result<IpAddr, ErrorKind> {
        Ok(if kind == AddrType::IPv6 {
            Ipv6Addr::LOCALHOST.into()
        } else {
            Ipv4Addr::LOCALHOST.into()
        })
    }

    async fn get_host_by_address(&self, _: IpAddr, _: &mut [u8]) -> Result<usize, ErrorKind> {
        Err(ErrorKind::Unsupported)
    }
}

impl TcpConnect for FaultyServer {
    type Error = ErrorKind;
    type Connection<'a> = FaultyConnection;

    async fn connect(&self, _: SocketAddr) -> Result<FaultyConnection, ErrorKind> {
        if self.next_fault() == Some(ServerFault::Refused) {
            Flight::start(Arc::clone(&self.backend), None).refuse().await;
            return Err(ErrorKind::ConnectionRefused);
        }
        let (written, unread) = Default::default();
        Ok(FaultyConnection {
            server: self.clone(),
            written,
            answer: None,
            unread,
            state: State::Open,
        })
    }
}

impl DelayNs for FaultyServer {
    async fn delay_ns(&mut self, ns: u32) {
        sleep(Duration::from_nanos(ns.into())).await;
    }

    async fn delay_ms(&mut self, ms: u32) {
        sleep(Duration::from_millis(ms.into())).await;
    }
}

impl FaultyServer {
    fn next_fault(&self) -> Option<ServerFault> {
        lock(&self.backend.journal).next_fault()
    }
}

/// A connection to a [`FaultyServer`]. It can be kept for further requests, one at a time.
pub struct FaultyConnection {
    server: FaultyServer,
    /// The request so far.
    written: Vec<u8>,
    answer: Option<JoinHandle<io::Result<Response<FaultyBody>>>>,
    unread: Bytes,
    /// What follows the answer and the unread bytes.
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    Closed,
    Reset,
}

impl ErrorType for FaultyConnection {
    type Error = ErrorKind;
}

impl Write for FaultyConnection {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        if self.state != State::Open {
            return Err(ErrorKind::ConnectionReset);
        }
        self.written.extend_from_slice(bytes);
        self.start_request()?;
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}

impl Read for FaultyConnection {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        if let (true, Some(answer)) = (self.unread.is_empty(), &mut self.answer) {
            match answer.await {
                Ok(Ok(response)) => self.take(response),
                _ => self.state = State::Reset,
            }
            self.answer = None;
        }
        let count = self.unread.len().min(buffer.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        match self.state {
            _ if count > 0 || buffer.is_empty() => Ok(count),
            State::Open => std::future::pending().await,
            State::Closed => Ok(0),
            State::Reset => Err(ErrorKind::ConnectionReset),
        }
    }
}

impl FaultyConnection {
    /// Hands the request over, if as much of it has been written as the server will read.
    fn start_request(&mut self) -> Result<(), ErrorKind> {
        let Some((head, length)) = parse_head(&self.written)? else { return Ok(()) };
        let cut = self.server.next_fault() == Some(ServerFault::CutRequest);
        let Some((body, taken)) = parse_body(&head, &self.written[length..], cut)? else {
            return Ok(());
        };
        self.written.drain(..length + taken);
        if self.answer.is_some() {
            return Err(ErrorKind::Unsupported);
        }
        if cut {
            self.state = State::Reset;
        } else if head
            .headers
            .get(CONNECTION)
            .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"close"))
        {
            self.state = State::Closed;
        }
        let flight = Flight::start(Arc::clone(&self.server.backend), Some(&head));
        self.answer = Some(tokio::spawn(flight.finish(head, Full::new(body))));
        Ok(())
    }

    fn take(&mut self, response: Response<FaultyBody>) {
        let (head, body) = response.into_parts();
        if body.size_hint().exact() != Some(body.data.len() as u64) {
            self.state = State::Reset;
        }
        let mut wire = format!("HTTP/1.1 {}\r\n", head.status).into_bytes();
        for (name, value) in head.headers.iter().filter(|(name, _)| *name != TRANSFER_ENCODING) {
            let _ = write!(wire, "{name}: ");
            wire.extend([value.as_bytes(), b"\r\n"].concat());
        }
        self.unread = [&wire[..], b"\r\n", &body.data].concat().into();
    }
}

impl Drop for FaultyConnection {
    fn drop(&mut self) {
        // What was written still arrives, so the task gets its first turn before it is dropped.
        if let (Some(answer), Ok(runtime)) =
            (self.answer.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { answer.abort() });
        }
    }
}

impl fmt::Debug for FaultyConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyConnection").finish_non_exhaustive()
    }
}

/// The head and its length, once it is whole.
fn parse_head(written: &[u8]) -> Result<Option<(Parts, usize)>, ErrorKind> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let Status::Complete(length) = parsed.parse(written).map_err(|_| ErrorKind::InvalidData)?
    else {
        return Ok(None);
    };
    let request = Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default());
    let request =
        parsed.headers.iter().fold(request, |request, it| request.header(it.name, it.value));
    let (head, ()) = request.body(()).map_err(|_| ErrorKind::InvalidData)?.into_parts();
    Ok(Some((head, length)))
}

/// The body and the bytes that it took, once it is whole or, if it is to be `cut`, has begun.
fn parse_body(
    head: &Parts,
    written: &[u8],
    cut: bool,
) -> Result<Option<(Bytes, usize)>, ErrorKind> {
    if !head.headers.contains_key(TRANSFER_ENCODING) {
        let declared = head.headers.get(CONTENT_LENGTH).map(|it| it.to_str().ok()?.parse().ok());
        let declared: usize = declared.unwrap_or(Some(0)).ok_or(ErrorKind::InvalidData)?;
        let body = &written[..declared.min(written.len())];
        let enough = body.len() == declared || (cut && !body.is_empty());
        return Ok(enough.then(|| (Bytes::copy_from_slice(body), body.len())));
    }
    let (mut chunks, mut taken) = (Vec::new(), 0);
    loop {
        let size =
            httparse::parse_chunk_size(&written[taken..]).map_err(|_| ErrorKind::InvalidData)?;
        let Status::Complete((line, size)) = size else { return Ok(None) };
        let rest = &written[taken + line..];
        if (rest.len() as u64) < size.saturating_add(2) {
            return Ok(None);
        }
        chunks.push(&rest[..size as usize]);
        taken += line + size as usize + 2;
        if size == 0 || cut {
            return Ok(Some((chunks.concat().into(), taken)));
        }
    }
}
