//! Code that a policy points to, so that a program whose policies do not is built without it.

use core::fmt;

/// A `static` that holds functions. Two are equal if they are the same one.
pub(crate) struct Linked<T: 'static>(pub(crate) &'static T);

impl<T> Clone for Linked<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Linked<T> {}

impl<T> PartialEq for Linked<T> {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Linked<T> {}

impl<T> fmt::Debug for Linked<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

#[cfg(feature = "defmt")]
impl<T> defmt::Format for Linked<T> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "..");
    }
}
