//! What a response's headers say about its body: which version, and which bytes of it.

use super::error::DownloadError;
use crate::http::headers::Headers;
use crate::http::text::{Number, Text, is, whole};
use crate::time::UnixTime;

/// A length that the server has not given.
pub(super) const UNKNOWN: u64 = u64::MAX;

/// A `Last-Modified` is strong only if the file had stopped changing by the response's `Date`. A
/// minute allows for the two to come from different clocks (RFC 9110 §8.8.2.2).
const SETTLED_MILLIS: u32 = 60_000;

/// `If-Range` holds an entity tag, which has no space, or a date.
pub(super) fn is_date(validator: &[u8]) -> bool {
    !validator.starts_with(b"\"") && validator.contains(&b' ')
}

/// The bytes from `start` up to `end`, of a file of `total` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) total: u64,
}

/// A hash of the letters and digits in `Content-Encoding`, which is 0 if there is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Coding(u32);

/// The headers that describe a body. One that repeats with another value is empty, so invalid.
#[derive(Default)]
pub(super) struct Head<'a> {
    pub(super) etag: Option<&'a [u8]>,
    pub(super) last_modified: Option<&'a [u8]>,
    date: Option<&'a [u8]>,
    pub(super) accept_ranges: Option<&'a [u8]>,
    content_range: Option<&'a [u8]>,
    content_length: Option<&'a [u8]>,
    transfer_encoding: Option<&'a [u8]>,
    pub(super) coding: Option<Coding>,
}

impl<'a> Head<'a> {
    pub(super) fn of(headers: &'a (impl Headers + ?Sized)) -> Self {
        let mut head = Self::default();
        for (name, value) in headers.pairs() {
            head.read(name, value);
        }
        head
    }

    fn read(&mut self, name: &[u8], value: &'a [u8]) {
        let value = value.trim_ascii();
        let field = match name {
            _ if is(name, "etag") => &mut self.etag,
            _ if is(name, "last-modified") => &mut self.last_modified,
            _ if is(name, "date") => &mut self.date,
            _ if is(name, "accept-ranges") => &mut self.accept_ranges,
            _ if is(name, "content-range") => &mut self.content_range,
            _ if is(name, "content-length") => &mut self.content_length,
            _ if is(name, "transfer-encoding") => &mut self.transfer_encoding,
            _ if is(name, "content-encoding") => {
                let Coding(hash) = self.coding.get_or_insert_default();
                let name = if is(value, "identity") { &[] } else { value };
                for letter in name.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
                    *hash = (*hash ^ u32::from(letter | 0x20)).wrapping_mul(16_777_619);
                }
                return;
            }
            _ => return,
        };
        *field = Some(if field.is_none_or(|earlier| earlier == value) { value } else { &[] });
    }

    /// A client that has an entity tag may not use a date, even if the tag is weak (§13.1.5).
    pub(super) fn strong_validator(&self) -> Option<&'a [u8]> {
        if let Some(etag) = self.etag {
            return (!is_date(etag)).then_some(etag);
        }
        let modified = self.last_modified.filter(|modified| is_date(modified))?;
        let age = UnixTime::parse(self.date?, None)?.since(UnixTime::parse(modified, None)?);
        (age >= SETTLED_MILLIS).then_some(modified)
    }

    /// Which bytes the body of a 200 or 206 holds.
    pub(super) fn span(&self, status: u16) -> Result<Span, DownloadError> {
        // `Transfer-Encoding` overrides the length (RFC 9112 §6.3).
        let declared = self.content_length.filter(|_| self.transfer_encoding.is_none());
        let length = declared.and_then(|text| whole(text, position)).unwrap_or(UNKNOWN);
        let span = match (status, self.content_range) {
            (200, None) => Some(Span { start: 0, end: length, total: length }),
            // Some servers send a part as a 200, and others add the header to the whole file.
            (200, Some(range)) => whole(range, content_range).filter(|span| span.start == 0),
            (206, Some(range)) => whole(range, content_range),
            (206, None) => None,
            _ => return Err(DownloadError::Status(status)),
        };
        let agrees = |span: &Span| length == UNKNOWN || length == span.end - span.start;
        span.filter(agrees).ok_or(DownloadError::WrongRange)
    }

    /// A 416 holds no bytes, but may give the file's length, as in `bytes */1000`.
    pub(super) fn unsatisfied_length(&self) -> Option<u64> {
        whole(self.content_range?, |text| {
            range_unit(text)?;
            text.word("*/")?;
            position(text)
        })
    }
}

/// `bytes 400-999/1000`, or `bytes 400-999/*`.
fn content_range(text: &mut Text<'_>) -> Option<Span> {
    range_unit(text)?;
    let start = position(text)?;
    text.byte(b'-')?;
    let end = position(text)? + 1;
    text.byte(b'/')?;
    let total = if text.byte(b'*').is_some() { UNKNOWN } else { position(text)? };
    (start < end && end <= total).then_some(Span { start, end, total })
}

/// Some servers write the `=` of the request's header.
fn range_unit(text: &mut Text<'_>) -> Option<()> {
    text.word("bytes")?;
    text.run(|byte| matches!(byte, b' ' | b'='))
}

fn position(text: &mut Text<'_>) -> Option<u64> {
    text.integer().filter(|&position| position < Number::MOST)
}
