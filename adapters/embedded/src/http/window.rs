//! The part of a request that is written next.

use core::fmt;

/// Keeps the part of a request that follows what has been sent, as far as it has room. The
/// request is written anew for each part, so a head of any length needs no RAM of its own.
pub(super) struct Window<'a> {
    pub(super) skip: usize,
    pub(super) room: &'a mut [u8],
    pub(super) filled: usize,
}

impl Window<'_> {
    pub(super) fn put(&mut self, bytes: &[u8]) {
        let unsent = bytes.get(self.skip..).unwrap_or_default();
        self.skip = self.skip.saturating_sub(bytes.len());
        for &byte in unsent {
            let Some(place) = self.room.get_mut(self.filled) else { return };
            *place = byte;
            self.filled += 1;
        }
    }

    /// Ends the line before, and leaves this one open.
    pub(super) fn header(&mut self, name: &[u8], value: &[u8]) {
        for part in [b"\r\n", name, b": ", value] {
            self.put(part);
        }
    }

    /// Says that no other request follows on this connection.
    pub(super) fn close(&mut self) {
        self.header(b"connection", b"close");
    }

    pub(super) fn number(&mut self, number: usize) {
        if number >= 10 {
            self.number(number / 10);
        }
        self.put(&[b'0' + (number % 10) as u8]);
    }
}

impl fmt::Write for Window<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes());
        Ok(())
    }
}
