//! Takes a response into the caller's buffer, with no I/O: the head, and the body after it.
//!
//! reqwless's own reader cannot serve. It writes the body over the head, which the rules need
//! together; it reports a body that broke as too large; and it spins for ever on a chunk that was
//! cut short.

use super::head::{self, Framing, Head};
use super::problem::Problem;
use super::response::Response;

/// A response as far as it has arrived.
pub(super) struct Inbox<'a> {
    buffer: &'a mut [u8],
    /// A response may take this much of it. The rest holds the path that a redirect led to.
    size: usize,
    /// The head's whole lines end here, and the body begins.
    head: usize,
    /// The body ends here. Chunk sizes and trailers are not kept.
    end: usize,
    /// What is to come of the body, or of its chunk.
    left: usize,
    status: u16,
    part: Part,
    /// The request was a HEAD.
    is_bodiless: bool,
    /// A full buffer is too small only if more comes that has to be kept.
    spare: [u8; 1],
}

/// What the next byte belongs to, in the order of the wire.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Head,
    BodyOfLength,
    BodyUntilClose,
    ChunkStart,
    ChunkSize,
    ChunkExtension,
    Chunk,
    ChunkEnd,
    TrailerStart,
    Trailer,
    End,
    /// The connection has closed, or has said more than it was asked.
    PastEnd,
}

impl<'a> Inbox<'a> {
    pub(super) fn new(buffer: &'a mut [u8], is_bodiless: bool) -> Self {
        let (part, size) = (Part::Head, buffer.len());
        Self { buffer, size, head: 0, end: 0, left: 0, status: 0, part, is_bodiless, spare: [0] }
    }

    pub(super) fn clear(&mut self) {
        self.size = self.buffer.len();
        self.restart();
    }

    /// Drops the response, but keeps the part of its `Location` that `choose` gives, if it does.
    pub(super) fn redirect(&mut self, choose: impl FnOnce(&[u8]) -> Option<&[u8]>) {
        let Some(path) = self.head().values("location").next().and_then(choose) else { return };
        let (start, length) = (path.as_ptr().addr() - self.buffer.as_ptr().addr(), path.len());
        self.size = self.buffer.len() - length;
        self.buffer.copy_within(start..start + length, self.size);
        self.restart();
    }

    fn restart(&mut self) {
        (self.head, self.end, self.left, self.part) = (0, 0, 0, Part::Head);
    }

    /// Known once the head is whole, or has filled the buffer.
    pub(super) fn status(&self) -> Option<u16> {
        (self.part > Part::Head).then_some(self.status)
    }

    /// Trailers are not waited for.
    pub(super) fn is_whole(&self) -> bool {
        self.part >= Part::TrailerStart
    }

    /// Whether the next bytes on this connection will be those of another response.
    pub(super) fn leaves_connection_clean(&self) -> bool {
        self.part == Part::End && self.status != 101 && self.head().keeps_alive()
    }

    pub(super) fn head(&self) -> Head<'_> {
        Head(self.buffer.get(..self.head).unwrap_or_default())
    }

    pub(super) fn body(&self) -> &[u8] {
        self.buffer.get(self.head..self.end).unwrap_or_default()
    }

    pub(super) fn into_response(self, attempts: u32) -> Response<'a> {
        let kept = self.buffer.get(..self.end).unwrap_or_default();
        let (head, body) = kept.split_at_checked(self.head).unwrap_or_default();
        Response { status: self.status, head: Head(head), body, attempts }
    }

    pub(super) fn is_full(&self) -> bool {
        self.end == self.size
    }

    /// Makes room, by dropping the head and the first `count` bytes of the body.
    pub(super) fn discard(&mut self, count: usize) {
        let start = self.end.min(self.head + count);
        self.buffer.copy_within(start..self.end, 0);
        (self.head, self.end) = (0, self.end - start);
    }

    /// The path that a redirect led to. It is empty if none did.
    pub(super) fn path(&self) -> &[u8] {
        self.buffer.get(self.size..).unwrap_or_default()
    }

    /// Where to read into, which is never empty, and the path that a redirect led to, if one did.
    pub(super) fn room_and_path(&mut self) -> (&mut [u8], &[u8]) {
        let (own, path) = self.buffer.split_at_mut_checked(self.size).unwrap_or_default();
        (own.get_mut(self.end..).filter(|room| !room.is_empty()).unwrap_or(&mut self.spare), path)
    }

    /// Takes in the `count` bytes that were read into the room. None means that the peer closed.
    pub(super) fn fill(&mut self, count: usize) -> Result<(), Problem> {
        if count == 0 {
            if self.part != Part::BodyUntilClose {
                return Err(Problem::CUT);
            }
            self.part = Part::PastEnd;
        }
        let [spare] = self.spare;
        // What is kept is written no further on than it was read.
        (self.end..self.end + count).try_for_each(|at| {
            self.take(self.buffer.get(at).filter(|_| at < self.size).map_or(spare, |&byte| byte))
        })
    }

    fn take(&mut self, byte: u8) -> Result<(), Problem> {
        use Part::*;
        if matches!(self.part, Head | BodyOfLength | BodyUntilClose | Chunk) {
            self.keep(byte)?;
        }
        self.part = match (self.part, byte) {
            (Head, b'\n') => return self.end_line(),
            (BodyOfLength | Chunk, _) => {
                self.left -= 1;
                match (self.left, self.part) {
                    (0, Chunk) => ChunkEnd,
                    (0, _) => End,
                    (_, part) => part,
                }
            }
            (ChunkSize | ChunkExtension, b'\n') if self.left == 0 => TrailerStart,
            (ChunkSize | ChunkExtension, b'\n') => Chunk,
            (ChunkSize, b'\r' | b';' | b' ' | b'\t') => ChunkExtension,
            (ChunkStart | ChunkSize, _) => {
                let size = self.left.checked_mul(16).zip(char::from(byte).to_digit(16));
                let (size, digit) = size.ok_or(Problem::Malformed)?;
                self.left = size + digit as usize;
                ChunkSize
            }
            (part @ (ChunkEnd | TrailerStart), b'\r') => part,
            (ChunkEnd, b'\n') => ChunkStart,
            (ChunkEnd, _) => return Err(Problem::Malformed),
            (TrailerStart, b'\n') => End,
            (Trailer, b'\n') => TrailerStart,
            (TrailerStart, _) => Trailer,
            (End, _) => PastEnd,
            (part, _) => part,
        };
        Ok(())
    }

    fn keep(&mut self, byte: u8) -> Result<(), Problem> {
        let Some(place) = self.buffer.get_mut(self.end).filter(|_| self.end < self.size) else {
            if self.part == Part::Head && self.head > 0 {
                // The lines that fitted stand for the head.
                (self.end, self.part) = (self.head, Part::BodyUntilClose);
            }
            return Err(Problem::TooLarge);
        };
        *place = byte;
        self.end += 1;
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), Problem> {
        let is_blank = matches!(self.body(), [b'\r', _] | [_]);
        if self.head == 0 {
            self.status = head::status(self.body()).ok_or(Problem::Malformed)?;
        }
        self.head = self.end;
        match self.status {
            _ if !is_blank => {}
            100 | 102..200 => self.restart(),
            101 | 204 | 304 => self.part = Part::End,
            _ if self.is_bodiless => self.part = Part::End,
            _ => {
                // The status stands even if the length is invalid.
                self.part = Part::BodyUntilClose;
                match self.head().framing().ok_or(Problem::Malformed)? {
                    Framing::Length(0) => self.part = Part::End,
                    Framing::Length(length) => {
                        (self.part, self.left) = (Part::BodyOfLength, length)
                    }
                    Framing::Chunks => self.part = Part::ChunkStart,
                    Framing::Close => {}
                }
            }
        }
        Ok(())
    }
}
