//! A response and its request's safety, with the type of its headers erased.

use super::headers::Headers;
use crate::call::safety::Safety;
use crate::time::UnixTime;

/// What a dialect reads. It is not generic, so that a policy can point to its dialect's code.
#[derive(Clone, Copy)]
pub(crate) struct Reply<'a> {
    pub(crate) status: u16,
    pub(crate) safety: Safety,
    /// The request carried a key.
    pub(crate) keyed: bool,
    pub(crate) headers: &'a dyn EachHeader,
    pub(crate) body: &'a [u8],
    pub(crate) wall: Option<UnixTime>,
}

pub(crate) trait EachHeader {
    /// Calls `visit` with each name and value.
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&'a [u8], &'a [u8]));
}

impl<H: Headers + ?Sized> EachHeader for &H {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&'a [u8], &'a [u8])) {
        for (name, value) in self.pairs() {
            visit(name, value);
        }
    }
}
