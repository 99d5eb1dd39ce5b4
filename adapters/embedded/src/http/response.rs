//! A response in the caller's buffer.

use core::fmt;

use redrive::Headers;

/// A response in the caller's buffer.
#[derive(Clone, Copy)]
pub struct Response<'a> {
    pub(super) status: u16,
    pub(super) head: Head<'a>,
    pub(super) body: &'a [u8],
    pub(super) attempts: u32,
}

impl<'a> Response<'a> {
    /// Its status.
    pub const fn status(&self) -> u16 {
        self.status
    }

    /// The value of the first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.head.values(name).next()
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

/// A status line and header lines. They are split on demand, which takes no RAM.
#[derive(Clone, Copy)]
pub(super) struct Head<'a>(pub(super) &'a [u8]);

impl<'a> Head<'a> {
    fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.0.split(|&byte| byte == b'\n').skip(1).filter_map(|line| {
            let mut parts = line.splitn(2, |&byte| byte == b':');
            Some((parts.next()?, parts.next()?.trim_ascii()))
        })
    }

    pub(super) fn values(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.fields().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| value)
    }
}

impl Headers for Head<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        Head(self.0).fields()
    }
}
