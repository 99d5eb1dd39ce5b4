//! A response in the caller's buffer.

use core::fmt;

use super::head::Head;

/// A response in the caller's buffer.
#[derive(Clone, Copy)]
pub struct Response<'a> {
    pub(super) status: u16,
    pub(super) head: Head<'a>,
    pub(super) body: &'a [u8],
    pub(super) attempts: u32,
    pub(super) dropped_headers: u16,
}

impl<'a> Response<'a> {
    /// Its status.
    pub const fn status(&self) -> u16 {
        self.status
    }

    /// The value of the first header with this name, in any letter case.
    ///
    /// When the buffer is full, headers that no rule reads make room, the longest first. So one
    /// that is missing may have been sent, unless [`Response::dropped_headers`] is 0.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.head.values(name).next()
    }

    /// How many headers were dropped for want of room.
    pub const fn dropped_headers(&self) -> u16 {
        self.dropped_headers
    }

    /// Its body.
    pub const fn body(&self) -> &'a [u8] {
        self.body
    }

    /// How many attempts the call made.
    pub const fn attempts(&self) -> u32 {
        self.attempts
    }
}

impl fmt::Debug for Response<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response").field("status", &self.status).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Response<'_> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Response {{ status: {=u16}, .. }}", self.status);
    }
}
