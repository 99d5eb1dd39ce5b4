//! An HTTP server and the link to it, in virtual time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::pending;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use embedded_io_async::{ErrorKind, ErrorType, Read, Write};
use embedded_nal_async::{AddrType, Dns, TcpConnect};
use redrive_embedded::http::reqwless::client::HttpClient;

use crate::board::Power;
use crate::time::Time;

pub(crate) const URL: &str = "http://hub.test/";
pub(crate) const MINUTE: u64 = 60_000;
pub(crate) const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    Up,
    Refusing,
    /// A connection is never made.
    Silent,
}

/// A request that arrived whole.
#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) at: u64,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Then {
    Listen,
    Close,
    Reset,
}

pub(crate) struct Reply(pub(crate) Vec<u8>, pub(crate) Then);

impl Reply {
    pub(crate) const LOST: Self = Self(Vec::new(), Then::Reset);
    pub(crate) const HANG: Self = Self(Vec::new(), Then::Listen);

    /// `headers` end with a line break each.
    pub(crate) fn new(status: u16, headers: &str, body: &[u8]) -> Self {
        let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: {}\r\n\r\n", body.len());
        Self([head.as_bytes(), body].concat(), Then::Listen)
    }

    pub(crate) fn status(status: u16) -> Self {
        Self::new(status, "", b"")
    }

    pub(crate) fn cut_after(mut self, bytes: usize) -> Self {
        self.0.truncate(bytes);
        Self(self.0, Then::Reset)
    }
}

type Answer<'a> = Box<dyn FnMut(&Seen) -> Reply + 'a>;

pub(crate) struct Hub<'a> {
    pub(crate) time: Time,
    pub(crate) power: Power,
    pub(crate) link: Cell<Link>,
    /// The most bytes that one read moves, and how long it takes.
    pub(crate) pace: Cell<(usize, u64)>,
    /// How many were asked for, whether or not they were made.
    pub(crate) connections: Cell<u32>,
    pub(crate) seen: RefCell<Vec<Seen>>,
    answer: RefCell<Answer<'a>>,
}

impl<'a> Hub<'a> {
    pub(crate) fn new(answer: impl FnMut(&Seen) -> Reply + 'a) -> Self {
        let (time, power, connections, seen) = Default::default();
        let (link, pace) = (Cell::new(Link::Up), Cell::new((536, 0)));
        Self { time, power, link, pace, connections, seen, answer: RefCell::new(Box::new(answer)) }
    }

    /// Gives these replies, and then 201 for ever.
    pub(crate) fn playing(replies: impl IntoIterator<Item = Reply> + 'a) -> Self {
        let mut replies = replies.into_iter();
        Self::new(move |_| replies.next().unwrap_or(Reply::status(201)))
    }

    pub(crate) fn client(&self) -> HttpClient<'_, Self, Self> {
        HttpClient::new(self, self)
    }

    /// The bodies that a server which honours keys has stored, if it stored all that it saw.
    pub(crate) fn stored(&self) -> Vec<String> {
        let (seen, mut keys) = (self.seen.borrow(), std::collections::BTreeSet::new());
        let is_new = |seen: &&Seen| keys.insert(seen.header("idempotency-key").unwrap().to_owned());
        seen.iter().filter(is_new).map(|seen| seen.body.clone()).collect()
    }
}

impl Dns for Hub<'_> {
    type Error = ();

    async fn get_host_by_name(&self, _: &str, _: AddrType) -> Result<IpAddr, ()> {
        Ok(Ipv4Addr::LOCALHOST.into())
    }

    async fn get_host_by_address(&self, _: IpAddr, _: &mut [u8]) -> Result<usize, ()> {
        Err(())
    }
}

impl<'h> TcpConnect for Hub<'h> {
    type Error = ErrorKind;
    type Connection<'a>
        = Connection<'a, 'h>
    where
        Self: 'a;

    async fn connect(&self, _: SocketAddr) -> Result<Connection<'_, 'h>, ErrorKind> {
        self.power.step().await;
        self.connections.set(self.connections.get() + 1);
        let (up, down) = Default::default();
        match self.link.get() {
            Link::Up => Ok(Connection { hub: self, up, down, then: Then::Listen }),
            Link::Refusing => Err(ErrorKind::ConnectionRefused),
            Link::Silent => pending().await,
        }
    }
}

pub(crate) struct Connection<'a, 'h> {
    hub: &'a Hub<'h>,
    up: String,
    down: VecDeque<u8>,
    then: Then,
}

impl Connection<'_, '_> {
    fn whole_request(&self) -> Option<Seen> {
        let (head, body) = self.up.split_once("\r\n\r\n")?;
        let seen = Seen { at: self.hub.time.now(), head: head.into(), body: body.into() };
        let length = seen.header("content-length").map_or(0, |length| length.parse().unwrap());
        (body.len() == length && self.then == Then::Listen).then_some(seen)
    }
}

impl ErrorType for Connection<'_, '_> {
    type Error = ErrorKind;
}

impl Read for Connection<'_, '_> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        self.hub.power.step().await;
        let (most, time) = self.hub.pace.get();
        self.hub.time.sleep(time).await;
        let count = buffer.len().min(most);
        match (self.down.is_empty(), self.then) {
            (true, Then::Listen) => pending().await,
            (true, Then::Reset) => Err(ErrorKind::ConnectionReset),
            _ => Ok(std::io::Read::read(&mut self.down, &mut buffer[..count]).unwrap()),
        }
    }
}

impl Write for Connection<'_, '_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        self.hub.power.step().await;
        let bytes = &bytes[..bytes.len().min(100)];
        self.up += std::str::from_utf8(bytes).unwrap();
        if let Some(seen) = self.whole_request() {
            let Reply(reply, then) = self.hub.answer.borrow_mut()(&seen);
            self.hub.seen.borrow_mut().push(seen);
            self.down.extend(reply);
            (self.up, self.then) = (String::new(), then);
        }
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        self.hub.power.step().await;
        Ok(())
    }
}
