//! Reads a response into the caller's buffer: the head, and the body after it.
//!
//! reqwless's own reader cannot serve. It writes the body over the head, which the rules need
//! together; it reports a body that broke as too large; and it spins for ever on a chunk that was
//! cut short.

use core::ops::Range;

use embedded_io_async::Read;
use httparse::Status;
use reqwless::request::Method;

use super::response::Head;
use super::{Problem, Response};

/// A response as far as it has arrived. What it holds stays valid if a read is dropped.
pub(super) struct Inbox<'a> {
    buffer: &'a mut [u8],
    /// Set once the head is whole or has filled the buffer.
    status: Option<u16>,
    head: Range<usize>,
    /// The body lies between the head's end and this.
    body_end: usize,
    /// What has been read and not yet taken in.
    unread: Range<usize>,
}

const CLOSED_EARLY: Problem = Problem::Transport(reqwless::Error::ConnectionAborted);

impl<'a> Inbox<'a> {
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, status: None, head: 0..0, body_end: 0, unread: 0..0 }
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(core::mem::take(&mut self.buffer));
    }

    pub(super) const fn status(&self) -> Option<u16> {
        self.status
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head(part(self.buffer, self.head.clone()))
    }

    pub(super) fn body(&self) -> &[u8] {
        part(self.buffer, self.head.end..self.body_end)
    }

    pub(super) fn into_response(self, status: u16, attempts: u32) -> Response<'a> {
        let body = part(self.buffer, self.head.end..self.body_end);
        Response { status, head: Head(part(self.buffer, self.head)), body, attempts }
    }

    /// Interim heads stay in the buffer, which bounds how many there can be.
    pub(super) async fn read_head(&mut self, connection: &mut impl Read) -> Result<u16, Problem> {
        loop {
            let (mut length, mut is_whole) = (0, false);
            for line in self.unread().split_inclusive(|&byte| byte == b'\n') {
                length += line.len();
                if matches!(line, b"\r\n" | b"\n") {
                    is_whole = true;
                    break;
                }
            }
            let status = status(self.unread())?;
            if !is_whole {
                let more = self.read_more(connection).await;
                if let Err(Problem::TooLarge) = more {
                    self.status = status.filter(|&status| !is_interim(status));
                }
                more?.then_some(()).ok_or(CLOSED_EARLY)?;
                continue;
            }
            let (status, start) = (status.ok_or(Problem::Malformed)?, self.unread.start);
            self.unread.start += length;
            (self.head, self.body_end) = (start..self.unread.start, self.unread.start);
            if !is_interim(status) {
                self.status = Some(status);
                return Ok(status);
            }
        }
    }

    /// RFC 9112 §6.3.
    pub(super) async fn read_body(
        &mut self,
        method: Method,
        connection: &mut impl Read,
    ) -> Result<(), Problem> {
        if method == Method::HEAD || matches!(self.status, Some(101 | 204 | 304)) {
            return Ok(());
        }
        let coding = items(self.head(), "transfer-encoding").last();
        let is_chunked = coding.is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked"));
        let mut length = if coding.is_some() { None } else { content_length(self.head())? };
        loop {
            if is_chunked {
                length = Some(self.read_chunk_size(connection).await?);
            }
            self.take(length, connection).await?;
            // Trailers are left unread, because the connection is not used again.
            if !is_chunked || length == Some(0) {
                return Ok(());
            }
        }
    }

    async fn read_chunk_size(&mut self, connection: &mut impl Read) -> Result<u64, Problem> {
        // Every chunk but the first follows the line break that ends the one before it.
        let skipped = if self.body().is_empty() { 0 } else { 2 };
        loop {
            if let Some((before, line)) = self.unread().split_at_checked(skipped) {
                match (before, line.first(), httparse::parse_chunk_size(line)) {
                    (b"" | b"\r\n", Some(first), Ok(Status::Complete((length, size))))
                        if first.is_ascii_hexdigit() =>
                    {
                        self.unread.start += skipped + length;
                        return Ok(size);
                    }
                    (b"" | b"\r\n", _, Ok(Status::Partial)) => {}
                    _ => return Err(Problem::Malformed),
                }
            }
            self.read_more(connection).await?.then_some(()).ok_or(CLOSED_EARLY)?;
        }
    }

    /// Adds `length` bytes to the body, or with `None` all that come before the connection closes.
    async fn take(
        &mut self,
        length: Option<u64>,
        connection: &mut impl Read,
    ) -> Result<(), Problem> {
        let mut left = length.and_then(|length| length.try_into().ok()).unwrap_or(usize::MAX);
        loop {
            let (start, count) = (self.unread.start, left.min(self.unread.len()));
            self.buffer.copy_within(start..start + count, self.body_end);
            self.unread.start += count;
            self.body_end += count;
            left -= count;
            if left == 0 {
                return Ok(());
            }
            if !self.read_more(connection).await? {
                return if length.is_none() { Ok(()) } else { Err(CLOSED_EARLY) };
            }
        }
    }

    /// Says whether any more came.
    async fn read_more(&mut self, connection: &mut impl Read) -> Result<bool, Problem> {
        self.buffer.copy_within(self.unread.clone(), self.body_end);
        self.unread = self.body_end..self.body_end + self.unread.len();
        let free = self.buffer.get_mut(self.unread.end..).unwrap_or_default();
        // A full buffer is too small only if there is more to come.
        let (is_full, mut spare) = (free.is_empty(), [0]);
        let into = if is_full { &mut spare } else { free };
        match connection.read(into).await.map_err(Problem::network)? {
            0 => Ok(false),
            _ if is_full => Err(Problem::TooLarge),
            count => {
                self.unread.end += count;
                Ok(true)
            }
        }
    }

    fn unread(&self) -> &[u8] {
        part(self.buffer, self.unread.clone())
    }
}

fn part(buffer: &[u8], range: Range<usize>) -> &[u8] {
    buffer.get(range).unwrap_or_default()
}

const fn is_interim(status: u16) -> bool {
    matches!(status, 100 | 102..200)
}

/// The status at the start of a head, once enough of it is there.
fn status(head: &[u8]) -> Result<Option<u16>, Problem> {
    let line = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut response = httparse::Response::new(&mut []);
    response.parse(line).map_err(|_| Problem::Malformed)?;
    Ok(response.code)
}

fn items<'a>(head: Head<'a>, name: &str) -> impl Iterator<Item = &'a [u8]> {
    head.values(name).flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// A length may be repeated, but not contradicted.
fn content_length(head: Head<'_>) -> Result<Option<u64>, Problem> {
    items(head, "content-length").try_fold(None, |earlier, text| {
        let length = core::str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        let agrees = length.is_some() && (earlier.is_none() || earlier == length);
        agrees.then_some(length).ok_or(Problem::Malformed)
    })
}
