//! A multipart body's parts, without their boundary (RFC 2046, section 5.1.1).

use std::io::{self, BufRead, Read};

use memchr::memmem::{self, Finder};
use sha2::{Digest, Sha256};

use super::form::{MAX_FIELDS, of_fields};
use crate::ledger::Fingerprint;

const STEP: u64 = 64 << 10;
/// How much of a part is searched for its name.
const HEAD: usize = 1024;

/// Reads the body a piece at a time, since it can be large.
pub(super) fn meaning(body: &mut dyn BufRead, boundary: &str) -> io::Result<Option<Fingerprint>> {
    let delimiter = format!("\r\n--{boundary}");
    // The first boundary needs no line break before it.
    let mut parts = Parts { body, delimiter: Finder::new(&delimiter), unread: b"\r\n".to_vec() };
    let mut fields = Vec::new();
    if !parts.next(|_preamble| ())? {
        return Ok(None);
    }
    while fields.len() <= MAX_FIELDS {
        let (mut head, mut hash) = (Vec::new(), Sha256::new());
        let more = parts.next(|piece| {
            head.extend_from_slice(&piece[..piece.len().min(HEAD - head.len())]);
            hash.update(piece);
        })?;
        match (&head[..], more) {
            ([b'\r', b'\n', ..], true) => {
                fields.push((name(&head).into(), hash.finalize().to_vec()))
            }
            ([b'-', b'-', ..], false) => return Ok(Some(of_fields(fields))),
            _ => break,
        }
    }
    Ok(None)
}

/// The field's name, which only decides where the part is sorted. Parts with none keep their order.
fn name(part: &[u8]) -> &[u8] {
    const BEFORE: &[u8] = b"form-data; name=\"";
    let headers = &part[..memmem::find(part, b"\r\n\r\n").unwrap_or(part.len())];
    let rest = memmem::find(headers, BEFORE).map_or(&[][..], |at| &headers[at + BEFORE.len()..]);
    &rest[..memchr::memchr(b'"', rest).unwrap_or(0)]
}

struct Parts<'a> {
    body: &'a mut dyn BufRead,
    delimiter: Finder<'a>,
    unread: Vec<u8>,
}

impl Parts<'_> {
    /// Gives `take` everything up to the next delimiter, and says whether there was one.
    fn next(&mut self, mut take: impl FnMut(&[u8])) -> io::Result<bool> {
        let width = self.delimiter.needle().len();
        loop {
            if let Some(at) = self.delimiter.find(&self.unread) {
                take(&self.unread[..at]);
                self.unread.drain(..at + width);
                return Ok(true);
            }
            // The end may be the start of a delimiter.
            let clear = self.unread.len().saturating_sub(width);
            take(&self.unread[..clear]);
            self.unread.drain(..clear);
            if Read::take(&mut *self.body, STEP).read_to_end(&mut self.unread)? == 0 {
                take(&self.unread);
                return Ok(false);
            }
        }
    }
}
