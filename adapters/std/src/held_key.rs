//! A key as a call carries it around.

use std::fmt;
use std::sync::Arc;

use redrive::Key;

/// The length of a UUID.
const INLINE: usize = 36;

/// A valid key. A [`Key`] is 256 bytes, and a call moves its key many times, so here one of up to
/// the usual length takes 48.
#[derive(Clone, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum HeldKey {
    Short([u8; INLINE], u32),
    Long(Arc<[u8]>),
}

impl HeldKey {
    /// `valid` must have passed the core's check.
    #[inline]
    pub(crate) fn new(valid: &[u8]) -> Self {
        if let Ok(uuid) = valid.try_into() {
            return Self::Short(uuid, INLINE as u32);
        }
        let mut bytes = [0; INLINE];
        match bytes.get_mut(..valid.len()) {
            Some(start) => start.copy_from_slice(valid),
            None => return Self::Long(valid.into()),
        }
        Self::Short(bytes, valid.len() as u32)
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Short(bytes, len) => &bytes[..*len as usize],
            Self::Long(bytes) => bytes,
        }
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        std::str::from_utf8(self.as_bytes()).expect("a key is ASCII")
    }

    pub(crate) fn to_key(&self) -> Key {
        Key::new(self.as_bytes()).expect("it was checked")
    }
}

impl From<&Key> for HeldKey {
    #[inline]
    fn from(key: &Key) -> Self {
        Self::new(key.as_bytes())
    }
}

impl fmt::Debug for HeldKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
