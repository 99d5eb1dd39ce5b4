//! Takes a response into the caller's buffer, with no I/O: the head, and the body after it.
//!
//! When the buffer is full, the longest header that no rule reads makes room.

use super::head::{self, Framing, Head};
use super::problem::Problem;
use super::response::Response;

/// What is kept of a status line, which is all but its reason.
const STATUS_LINE: usize = "HTTP/1.1 200 ".len();

/// How far a response has arrived. Its bytes are in a `room`, which each method is lent.
pub(super) struct Inbox {
    /// The head's whole lines end here, and the body begins.
    head: usize,
    /// The body ends here. Chunk sizes and trailers are not kept.
    end: usize,
    /// What is to come of the body, or of its chunk.
    left: usize,
    status: u16,
    dropped_headers: u16,
    part: Part,
    /// The request was a HEAD.
    is_bodiless: bool,
    /// A full room is too small only if more comes that has to be kept.
    spare: [u8; 1],
}

/// What the next byte belongs to, in the order of the wire.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Head,
    DroppedHeader,
    /// The headers that are needed do not fit, and those that do stand for the head.
    Overflow,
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

impl Inbox {
    pub(super) const fn new(is_bodiless: bool) -> Self {
        let part = Part::Head;
        Self {
            head: 0,
            end: 0,
            left: 0,
            status: 0,
            dropped_headers: 0,
            part,
            is_bodiless,
            spare: [0],
        }
    }

    pub(super) const fn clear(&mut self) {
        *self = Self::new(self.is_bodiless);
    }

    /// Known once the head is whole, or has overflowed.
    pub(super) fn status(&self) -> Option<u16> {
        (self.part >= Part::Overflow).then_some(self.status)
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.part == Part::Overflow
    }

    /// Trailers are not waited for.
    pub(super) fn is_whole(&self) -> bool {
        self.part >= Part::TrailerStart
    }

    /// Whether the next bytes on this connection will be those of another response.
    pub(super) fn leaves_connection_clean(&self, room: &[u8]) -> bool {
        self.part == Part::End && self.status != 101 && self.head(room).keeps_alive()
    }

    pub(super) fn head<'b>(&self, room: &'b [u8]) -> Head<'b> {
        Head(room.get(..self.head).unwrap_or_default())
    }

    /// Within the head, this is the line that is unfinished.
    pub(super) fn body<'b>(&self, room: &'b [u8]) -> &'b [u8] {
        room.get(self.head..self.end).unwrap_or_default()
    }

    /// How many bytes of the body it holds.
    pub(super) fn arrived(&self) -> usize {
        self.status().map_or(0, |_| self.end - self.head)
    }

    pub(super) fn response<'b>(&self, room: &'b [u8], attempts: u32) -> Response<'b> {
        let Self { status, dropped_headers, .. } = *self;
        Response { status, head: self.head(room), body: self.body(room), attempts, dropped_headers }
    }

    /// Drops the head and the first `count` bytes of the body.
    pub(super) fn discard(&mut self, room: &mut [u8], count: usize) {
        let start = self.end.min(self.head + count);
        room.copy_within(start..self.end, 0);
        (self.head, self.end) = (0, self.end - start);
    }

    /// Where to read into, which is never empty.
    pub(super) fn free<'b>(&'b mut self, room: &'b mut [u8]) -> &'b mut [u8] {
        room.get_mut(self.end..).filter(|free| !free.is_empty()).unwrap_or(&mut self.spare)
    }

    /// Takes in the `count` bytes that were read into what is free. None means that the peer closed.
    pub(super) fn fill(&mut self, room: &mut [u8], count: usize) -> Result<(), Problem> {
        if count == 0 {
            if self.part != Part::BodyUntilClose {
                return Err(Problem::CUT);
            }
            self.part = Part::PastEnd;
        }
        let [spare] = self.spare;
        // What is kept is written no further on than it was read.
        (self.end..self.end + count).try_for_each(|at| {
            let byte = room.get(at).copied().unwrap_or(spare);
            self.take(room, byte)
        })
    }

    fn take(&mut self, room: &mut [u8], byte: u8) -> Result<(), Problem> {
        use Part::*;
        match self.part {
            Head if self.head == 0 && self.end == STATUS_LINE && byte != b'\n' => {
                return head::status(self.body(room)).map(drop).ok_or(Problem::Malformed);
            }
            Head | BodyOfLength | BodyUntilClose | Chunk => self.keep(room, byte)?,
            _ => {}
        }
        self.part = match (self.part, byte) {
            (Head, b'\n') => return self.end_line(room),
            (DroppedHeader, b'\n') => Head,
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

    fn keep(&mut self, room: &mut [u8], byte: u8) -> Result<(), Problem> {
        if self.end == room.len() {
            self.drop_header(room);
        }
        match (self.part, room.get_mut(self.end)) {
            (Part::DroppedHeader, _) => {}
            (_, Some(place)) => {
                *place = byte;
                self.end += 1;
            }
            (part, None) => {
                if part == Part::Head && self.head > 0 && !head::is_interim(self.status) {
                    (self.end, self.part) = (self.head, Part::Overflow);
                }
                return Err(Problem::TooLarge);
            }
        }
        Ok(())
    }

    /// Drops the longest header that is not needed, if there is one.
    fn drop_header(&mut self, room: &mut [u8]) {
        let lines = room.get(..if self.part == Part::Head { self.end } else { self.head });
        let (mut longest, mut start) = (0..0, 0);
        for line in lines.unwrap_or_default().split_inclusive(|&byte| byte == b'\n') {
            if start > 0 && line.len() > longest.len() && !head::is_needed(self.status, line) {
                longest = start..start + line.len();
            }
            start += line.len();
        }
        self.dropped_headers = self.dropped_headers.saturating_add((!longest.is_empty()).into());
        if longest.end > self.head {
            self.part = Part::DroppedHeader;
        } else if !longest.is_empty() {
            room.copy_within(longest.end..self.end, longest.start);
            self.head -= longest.len();
        }
        self.end -= longest.len();
    }

    fn end_line(&mut self, room: &[u8]) -> Result<(), Problem> {
        let is_blank = matches!(self.body(room), [b'\r', _] | [_]);
        if self.head == 0 {
            self.status = head::status(self.body(room)).ok_or(Problem::Malformed)?;
        }
        self.head = self.end;
        match self.status {
            _ if !is_blank => {}
            status if head::is_interim(status) => self.clear(),
            101 | 204 | 304 => self.part = Part::End,
            _ if self.is_bodiless => self.part = Part::End,
            _ => {
                // The status stands even if the length is invalid.
                self.part = Part::BodyUntilClose;
                match self.head(room).framing().ok_or(Problem::Malformed)? {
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
