//! A response's status line and header lines. They are split on demand, which takes no RAM.

use core::ops::Range;

use redrive::{Headers, reads_header};

#[derive(Clone, Copy)]
pub(super) struct Head<'a>(pub(super) &'a [u8]);

/// How the end of a body is found. RFC 9112 §6.3.
pub(super) enum Framing {
    Length(usize),
    Chunks,
    Close,
}

/// The status in a status line.
pub(super) fn status(line: &[u8]) -> Option<u16> {
    match line.strip_prefix(b"HTTP/1.")? {
        [b'0' | b'1', b' ', a, b, c, b' ' | b'\r' | b'\n', ..] => {
            Some(number(&[*a, *b, *c])? as u16)
        }
        _ => None,
    }
}

/// Whether a response with this `status` could be misread without this header line, which may be
/// unfinished.
pub(super) fn is_needed(status: u16, line: &[u8]) -> bool {
    /// No header that is read has a longer name.
    const LONGEST_NAME: usize = 64;
    if !line.contains(&b':') {
        return line.len() <= LONGEST_NAME;
    }
    let name = take_until(&mut &*line, b':');
    let is_followed = is_redirect(status) && name.eq_ignore_ascii_case(b"location");
    !is_interim(status)
        && (reads_header(name) || name.eq_ignore_ascii_case(b"connection") || is_followed)
}

pub(super) const fn is_interim(status: u16) -> bool {
    matches!(status, 100 | 102..200)
}

pub(super) const fn is_redirect(status: u16) -> bool {
    matches!(status, 300..400)
}

pub(super) fn number(digits: &[u8]) -> Option<usize> {
    let push = |sum: usize, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)? as usize)
    };
    digits.first().and(digits.iter().try_fold(0, push))
}

/// Takes the text up to the next `separator`, or all of it, without the blanks around it.
fn take_until<'a>(text: &mut &'a [u8], separator: u8) -> &'a [u8] {
    let length = text.iter().position(|&byte| byte == separator).unwrap_or(text.len());
    let taken = text.get(..length).unwrap_or_default();
    *text = text.get(length + 1..).unwrap_or_default();
    taken.trim_ascii()
}

impl<'a> Head<'a> {
    fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut rest = self.0;
        take_until(&mut rest, b'\n');
        core::iter::from_fn(move || {
            let mut line = Some(take_until(&mut rest, b'\n')).filter(|line| !line.is_empty())?;
            Some((take_until(&mut line, b':'), take_until(&mut line, b'\n')))
        })
    }

    pub(super) fn values(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.fields().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| value)
    }

    /// Where in the head the `Location` is.
    pub(super) fn location(self) -> Option<Range<usize>> {
        let value = self.values("location").next().filter(|value| !value.is_empty())?;
        let start = value.as_ptr().addr() - self.0.as_ptr().addr();
        Some(start..start + value.len())
    }

    /// Calls `visit` with each item of a header that is a list, and may be repeated.
    fn each_item(self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        for mut list in self.values(name) {
            while !list.is_empty() {
                visit(take_until(&mut list, b','));
            }
        }
    }

    /// `None` if a length is invalid. It may be repeated, but not contradicted.
    pub(super) fn framing(self) -> Option<Framing> {
        let (mut coding, mut length) = (None, None);
        self.each_item("transfer-encoding", &mut |item| {
            let is_chunked = item.eq_ignore_ascii_case(b"chunked");
            coding = Some(if is_chunked { Framing::Chunks } else { Framing::Close });
        });
        self.each_item("content-length", &mut |item| {
            length = Some(number(item).filter(|&own| length.is_none_or(|all| all == Some(own))));
        });
        coding.or(length.map_or(Some(Framing::Close), |length| length.map(Framing::Length)))
    }

    /// Whether the server will take another request on this connection. RFC 9112 §9.3.
    pub(super) fn keeps_alive(self) -> bool {
        let mut keeps_alive = self.0.starts_with(b"HTTP/1.1");
        self.each_item("connection", &mut |item| {
            keeps_alive &= !item.eq_ignore_ascii_case(b"close");
        });
        keeps_alive
    }
}

impl Headers for Head<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        Head(self.0).fields()
    }
}
