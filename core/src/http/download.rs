//! How a GET whose body broke goes on from that byte, without mixing two versions of a file.

mod error;
mod head;

use core::fmt;

pub use self::error::DownloadError;
use self::head::{Coding, Head, Span, UNKNOWN, is_date};
use super::headers::Headers;
use super::text::is;

/// How far one version of a file has been read, and whether a new response continues it.
///
/// When the body breaks, send the same GET with [`range`](Self::range) as `Range` and
/// [`validator`](Self::validator) as `If-Range`, and give the response to
/// [`rejoin`](Self::rejoin). Offsets count the bytes as they were sent, so do not use this with a
/// client that decompresses them.
///
/// ```
/// use redrive::{Download, Rejoin};
///
/// let head = [("etag", "\"v1\""), ("content-length", "1000")];
/// let mut download = Download::begin(200, &head).unwrap();
/// download.advance(400);
/// assert_eq!(download.range().to_string(), "bytes=400-");
///
/// let head = [("etag", "\"v1\""), ("content-range", "bytes 400-999/1000")];
/// assert_eq!(download.rejoin(206, &head), Ok(Rejoin { skip: 0, take: 600 }));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Download {
    /// What is still wanted.
    rest: Span,
    coding: Coding,
    validator: [u8; Self::MAX_VALIDATOR],
    validator_len: u8,
}

/// Which bytes of a response's body continue a [`Download`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Rejoin {
    /// Drop this many bytes first. A body that ends among them has broken.
    pub skip: u64,
    /// Then hand over at most this many. It is `u64::MAX` if the end is unknown, and 0 if the
    /// download was already complete.
    pub take: u64,
}

impl Download {
    /// The longest validator that is kept.
    pub const MAX_VALIDATOR: usize = 128;

    /// The download that the 200 or 206 of a GET begins, if it could be resumed.
    ///
    /// That takes a strong `ETag`, or else no `ETag` and a `Last-Modified` at least a minute before
    /// the `Date`. A multipart response cannot be, nor one with `Accept-Ranges: none`.
    ///
    /// A client that decompresses a body hides that, but for taking its `Content-Length` away.
    /// Behind such a client, resume only a response that has one.
    pub fn begin(status: u16, headers: &(impl Headers + ?Sized)) -> Option<Self> {
        let head = Head::of(headers);
        let mut download = Self::stored(0, head.strong_validator()?).ok()?;
        (download.rest, download.coding) = (head.span(status).ok()?, head.coding);
        let refuses_ranges = head.accept_ranges.is_some_and(|units| is(units, "none"));
        (!refuses_ranges).then_some(download)
    }

    /// A download of a whole file, of which an earlier process kept the first `offset` bytes.
    /// They must have come with no `Content-Encoding`.
    ///
    /// # Errors
    /// If `validator` cannot be one that [`Download::validator`] gave.
    pub fn stored(offset: u64, validator: &[u8]) -> Result<Self, DownloadError> {
        let text = validator.trim_ascii();
        let is_valid =
            !matches!(text, [] | [b'W' | b'w', b'/', ..]) && !text.iter().any(u8::is_ascii_control);
        let mut validator = [0; Self::MAX_VALIDATOR];
        let room = validator.get_mut(..text.len()).filter(|_| is_valid);
        room.ok_or(DownloadError::BadValidator)?.copy_from_slice(text);
        let rest = Span { start: offset, end: UNKNOWN, total: UNKNOWN };
        Ok(Self { rest, coding: Coding::default(), validator, validator_len: text.len() as u8 })
    }

    /// The next byte of the file.
    pub const fn offset(&self) -> u64 {
        self.rest.start
    }

    /// The value for `If-Range`.
    pub fn validator(&self) -> &[u8] {
        self.validator.get(..self.validator_len.into()).unwrap_or_default()
    }

    /// The value for `Range`.
    pub fn range(&self) -> impl fmt::Display + use<> {
        self.rest
    }

    /// Counts bytes that the reader was given.
    #[inline]
    pub const fn advance(&mut self, bytes: u64) {
        self.rest.start = self.rest.start.saturating_add(bytes);
    }

    /// Whether the length is known and bytes are missing. A body can end well and leave some
    /// missing, since a server may send less than was asked for.
    pub const fn is_short(&self) -> bool {
        self.rest.end != UNKNOWN && self.rest.start < self.rest.end
    }

    /// Which bytes of this response continue the download.
    ///
    /// # Errors
    /// If nothing proves that any do. The download is then as it was.
    pub fn rejoin(
        &mut self,
        status: u16,
        headers: &(impl Headers + ?Sized),
    ) -> Result<Rejoin, DownloadError> {
        self.join(status, &Head::of(headers))
    }

    fn join(&mut self, status: u16, head: &Head<'_>) -> Result<Rejoin, DownloadError> {
        let sent = head.span(status).or_else(|error| head.nothing(status).ok_or(error))?;
        let validator = if is_date(self.validator()) { head.last_modified } else { head.etag };
        let lengths = [self.rest.total, sent.total];
        match validator {
            Some(validator) if validator != self.validator() => return Err(DownloadError::Changed),
            _ if !lengths.contains(&UNKNOWN) && self.rest.total != sent.total => {
                return Err(DownloadError::Changed);
            }
            // A 416 describes no version. Under `If-Range` it is sent only if ours is current.
            _ if status == 416 => {}
            None => return Err(DownloadError::Unconfirmed),
            _ if head.coding != self.coding => return Err(DownloadError::OtherEncoding),
            _ => {}
        }
        let total = self.rest.total.min(sent.total);
        let rest = Span { start: self.rest.start, end: self.rest.end.min(total), total };
        let rejoin = rest.within(sent).ok_or(DownloadError::WrongRange)?;
        self.rest = rest;
        Ok(rejoin)
    }
}

impl Span {
    /// Where these bytes begin in a body that holds `sent`, and how many of them it has.
    fn within(self, sent: Self) -> Option<Rejoin> {
        if self.start == self.end {
            return Some(Rejoin { skip: 0, take: 0 });
        }
        let skip = self.start.checked_sub(sent.start)?;
        let take = match (self.end, sent.end) {
            (UNKNOWN, UNKNOWN) => u64::MAX,
            // Nothing would tell the end of this part from the end of the file.
            (UNKNOWN, _) => return None,
            _ => self.end.min(sent.end).saturating_sub(self.start),
        };
        (take > 0).then_some(Rejoin { skip, take })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes={}-", self.start)?;
        let stops_early = self.start < self.end && self.end < self.total;
        if stops_early { write!(f, "{}", self.end - 1) } else { Ok(()) }
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download")
            .field("rest", &self.rest)
            .field("validator", &format_args!("{}", self.validator().escape_ascii()))
            .finish()
    }
}
