//! A network stack whose connections follow a script, in virtual time.

use std::cell::RefCell;
use std::future::pending;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
use embedded_nal_async::{AddrType, Dns, TcpConnect};
use redrive_embedded::http::reqwless::client::HttpClient;
use redrive_embedded::http::{Problem, Request, Response};
use redrive_embedded::redrive::Headers;
use redrive_embedded::{Attempt, Error, UnixTime};

use crate::time::Time;

pub(crate) const URL: &str = "http://api.test:8080/readings";
pub(crate) const OK: Peer<'_> = Peer::Closes("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok");

/// What one connection meets. The last of a script repeats.
#[derive(Clone, Copy)]
pub(crate) enum Peer<'a> {
    Refuses,
    NeverAccepts,
    /// These three say the text first.
    Closes(&'a str),
    Resets(&'a str),
    Stalls(&'a str),
}

pub(crate) struct Network<'a> {
    pub(crate) time: Time,
    script: &'a [Peer<'a>],
    /// What was written to each connection that was asked for.
    pub(crate) sent: RefCell<Vec<String>>,
    /// The most bytes that one read or write moves.
    pub(crate) piece: usize,
    pub(crate) ms_per_write: u64,
    pub(crate) buffer_size: usize,
}

pub(crate) type Failed = Error<Problem, Response<'static>>;

impl<'a> Network<'a> {
    pub(crate) fn new(script: &'a [Peer<'a>]) -> Self {
        let (time, sent) = Default::default();
        Self { time, script, sent, piece: usize::MAX, ms_per_write: 0, buffer_size: 256 }
    }

    pub(crate) fn send<H: Headers>(
        &self,
        request: Request<'_, impl Future, impl AsyncFnMut(&Attempt<'_>) -> Result<H, ()>>,
    ) -> Result<Response<'static>, Failed> {
        let retry = self.time.retry().keys(|| Some([0; 16]));
        let mut retry = retry.wall_clock(|| Some(UnixTime::from_secs(1_800_000_000)));
        let buffer = vec![0; self.buffer_size].leak();
        self.time.run(retry.send(&mut HttpClient::new(self, self), request, buffer))
    }

    pub(crate) fn connections(&self) -> usize {
        self.sent.borrow().len()
    }
}

impl Dns for Network<'_> {
    type Error = ();

    async fn get_host_by_name(&self, host: &str, _: AddrType) -> Result<IpAddr, ()> {
        matches!(&*host.to_lowercase(), "api.test" | "cdn.test" | "hub.local")
            .then_some(Ipv4Addr::LOCALHOST.into())
            .ok_or(())
    }

    async fn get_host_by_address(&self, _: IpAddr, _: &mut [u8]) -> Result<usize, ()> {
        Err(())
    }
}

impl TcpConnect for Network<'_> {
    type Error = ErrorKind;
    type Connection<'a>
        = Connection<'a>
    where
        Self: 'a;

    async fn connect(&self, _: SocketAddr) -> Result<Connection<'_>, ErrorKind> {
        let peer = self.script[self.connections().min(self.script.len() - 1)];
        self.sent.borrow_mut().push(String::new());
        match peer {
            Peer::Refuses => Err(ErrorKind::ConnectionRefused),
            Peer::NeverAccepts => pending().await,
            Peer::Closes(text) | Peer::Resets(text) | Peer::Stalls(text) => {
                Ok(Connection { network: self, peer, rest: text.as_bytes() })
            }
        }
    }
}

pub(crate) struct Connection<'a> {
    network: &'a Network<'a>,
    peer: Peer<'a>,
    rest: &'a [u8],
}

impl ErrorType for Connection<'_> {
    type Error = ErrorKind;
}

impl Read for Connection<'_> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        let count = buffer.len().min(self.network.piece);
        match (self.rest, self.peer) {
            ([], Peer::Resets(_)) => Err(ErrorKind::ConnectionReset),
            ([], Peer::Stalls(_)) => pending().await,
            _ => Ok(std::io::Read::read(&mut self.rest, &mut buffer[..count]).unwrap()),
        }
    }
}

impl Write for Connection<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.network.time.sleep(self.network.ms_per_write).await;
        let piece = &bytes[..bytes.len().min(self.network.piece)];
        *self.network.sent.borrow_mut().last_mut().unwrap() += &String::from_utf8_lossy(piece);
        Ok(piece.len())
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        Ok(())
    }
}
