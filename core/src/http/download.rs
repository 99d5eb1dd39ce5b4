//! How a GET whose body broke goes on from that byte, without mixing two versions of a file.

mod error;
mod head;

use core::fmt;

pub use self::error::DownloadError;
use self::head::{Coding, Head, Span, UNKNOWN, is_date};
use super::headers::Headers;
use super::text::is;
use crate::checksum::checksum;

/// How far one version of a file has been read, and whether a new response continues it.
///
/// When the body breaks, send the same GET with [`range`](Self::range) as `Range` and
/// [`validator`](Self::validator) in each of its [`conditions`](Self::conditions), and give the
/// response to [`rejoin`](Self::rejoin). Where redirects are followed, first give each response's
/// path to [`locate`](Self::locate). Offsets count the bytes as they were sent, so do not use this
/// with a client that decompresses them.
///
/// ```
/// use redrive::{Download, Rejoin};
///
/// let head = [("etag", "\"v1\""), ("content-length", "1000")];
/// let mut download = Download::begin(200, &head).unwrap();
/// download.advance(400);
/// assert_eq!(download.range().to_string(), "bytes=400-999");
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
    /// The checksum of the path that served it.
    path: Option<u32>,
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

/// What happens if a stored download's file has changed on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum OnChange {
    /// The call fails with a [`DownloadError`].
    Fail,
    /// The file begins again, and the driver discards what was stored.
    Restart,
}

/// Points to the code that reads a download's headers, so that firmware which resumes nothing does
/// not link it.
pub(super) struct Resumer<H: ?Sized> {
    pub(super) begin: fn(u16, &H) -> Option<Download>,
    pub(super) rejoin: fn(&mut Download, u16, &H) -> Result<Rejoin, DownloadError>,
}

impl<H: Headers + ?Sized> Resumer<H> {
    pub(super) const LINKED: Self = Self { begin: Download::begin, rejoin: Download::rejoin };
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
        (download.rest, download.coding) =
            (head.span(status).ok()?, head.coding.unwrap_or_default());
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
        Ok(Self {
            rest,
            coding: Coding::default(),
            path: None,
            validator,
            validator_len: text.len() as u8,
        })
    }

    /// The next byte of the file.
    pub const fn offset(&self) -> u64 {
        self.rest.start
    }

    /// What names the version of the file.
    pub fn validator(&self) -> &[u8] {
        self.validator.get(..self.validator_len.into()).unwrap_or_default()
    }

    /// The names of the request headers whose value is the [`validator`](Self::validator).
    ///
    /// A 206 may leave out the date (RFC 9110 §15.3.7), and several object stores ignore
    /// `If-Range`, so a date is sent as a precondition too.
    pub fn conditions(&self) -> &'static [&'static str] {
        if is_date(self.validator()) { &["if-range", "if-unmodified-since"] } else { &["if-range"] }
    }

    /// The value for `Range`.
    ///
    /// If the file may be whole already, it begins at the last byte that was read. The answer then
    /// names the version, which a 416 would not.
    pub fn range(&self) -> impl fmt::Display + use<> {
        self.asked()
    }

    fn asked(&self) -> Span {
        Span { start: self.rest.start.saturating_sub((!self.is_short()).into()), ..self.rest }
    }

    /// How many bytes are missing, if that is known.
    pub const fn missing(&self) -> Option<u64> {
        if self.rest.end == UNKNOWN {
            None
        } else {
            Some(self.rest.end.saturating_sub(self.rest.start))
        }
    }

    /// The length of the whole file, if that is known.
    pub const fn length(&self) -> Option<u64> {
        if self.rest.total == UNKNOWN { None } else { Some(self.rest.total) }
    }

    /// Takes in the path that a response came from, after any redirects. A query is ignored, since
    /// a signed URL gets a new one each time.
    ///
    /// # Errors
    /// If an earlier response came from another path. A validator belongs to one resource, and
    /// two files can have the same one.
    pub fn locate(&mut self, path: &[u8]) -> Result<(), DownloadError> {
        let path = checksum(path.iter().copied().take_while(|&byte| byte != b'?'));
        if *self.path.get_or_insert(path) == path { Ok(()) } else { Err(DownloadError::Changed) }
    }

    /// Whether a response with this status is for [`rejoin`](Self::rejoin) to judge. Any other is
    /// judged as usual.
    pub const fn is_answer(status: u16) -> bool {
        matches!(status, 200 | 206 | 412 | 416)
    }

    /// Counts bytes that the reader was given.
    #[inline]
    pub const fn advance(&mut self, bytes: u64) {
        self.rest.start = self.rest.start.saturating_add(bytes);
    }

    pub(crate) const fn rewind(&mut self, offset: u64) {
        self.rest.start = offset;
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
        let sent = match status {
            412 => return Err(DownloadError::Changed),
            416 => self.unsatisfiable(head)?,
            _ => self.same_version(status, head)?,
        };
        let total = self.rest.total.min(sent.total);
        let rest = Span { start: self.rest.start, end: self.rest.end.min(total), total };
        let rejoin = rest.within(sent).ok_or(DownloadError::WrongRange)?;
        self.rest = rest;
        Ok(rejoin)
    }

    /// Which bytes a 200 or 206 holds, if they are of this version.
    fn same_version(&self, status: u16, head: &Head<'_>) -> Result<Span, DownloadError> {
        let sent = head.span(status)?;
        let (is_part, is_dated) = (status == 206, is_date(self.validator()));
        let has_lengths = self.rest.total != UNKNOWN && sent.total != UNKNOWN;
        // A part need not repeat the encoding. A server that compresses only whole files may keep
        // their validator, so it takes the length to show that this is a part of the same bytes.
        let implied = if is_part && has_lengths { self.coding } else { Coding::default() };
        match if is_dated { head.last_modified } else { head.etag } {
            Some(validator) if validator != self.validator() => Err(DownloadError::Changed),
            _ if has_lengths && self.rest.total != sent.total => Err(DownloadError::Changed),
            None if !(is_part && is_dated) => Err(DownloadError::Unconfirmed),
            _ if head.coding.unwrap_or(implied) != self.coding => Err(DownloadError::OtherEncoding),
            _ => Ok(sent),
        }
    }

    /// What a 416 means. Unless the file is empty, the range began at a byte that this version has.
    fn unsatisfiable(&self, head: &Head<'_>) -> Result<Span, DownloadError> {
        match head.unsatisfied_length() {
            Some(length) if length > self.asked().start => Err(DownloadError::WrongRange),
            _ if self.rest.start > 0 || self.is_short() => Err(DownloadError::Changed),
            _ => Ok(Span { start: 0, end: 0, total: 0 }),
        }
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
        // Some servers need the end, such as older versions of Azure's API.
        if self.start < self.end && self.end != UNKNOWN {
            write!(f, "{}", self.end - 1)
        } else {
            Ok(())
        }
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
