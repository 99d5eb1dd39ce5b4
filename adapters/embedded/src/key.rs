//! A call's key, without the 256 bytes that a whole [`Key`] would add to every call's future.

use redrive::Key;

#[derive(Clone, Copy)]
pub(crate) enum KeySource<'a> {
    None,
    /// The caller's own, which has been checked.
    Given(&'a [u8]),
    Entropy([u8; 16]),
}

impl<'a> KeySource<'a> {
    pub(crate) const fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub(crate) const fn given(&self) -> Option<&'a [u8]> {
        if let Self::Given(text) = self { Some(text) } else { None }
    }

    pub(crate) const fn entropy(&self) -> Option<[u8; 16]> {
        if let Self::Entropy(bytes) = self { Some(*bytes) } else { None }
    }

    pub(crate) fn key(&self) -> Option<Key> {
        match *self {
            Self::None => None,
            Self::Given(text) => Key::new(text).ok(),
            Self::Entropy(bytes) => Some(Key::from_entropy(bytes)),
        }
    }
}
