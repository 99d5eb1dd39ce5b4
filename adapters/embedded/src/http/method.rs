//! A request's method.

/// A request's method. Its name in capitals converts into it, and so does reqwless's `Method`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Method<'a>(pub(super) &'a str);

impl<'a> From<&'a str> for Method<'a> {
    fn from(name: &'a str) -> Self {
        Self(name)
    }
}
