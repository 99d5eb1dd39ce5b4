//! The view of HTTP headers that the rules need.

/// HTTP headers, however a transport keeps them. Names may be in any letter case and may repeat.
///
/// Slices and arrays of pairs have it, and so does `http::HeaderMap`.
pub trait Headers {
    /// Each header's name and value.
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])>;

    /// Whether any header's name passes `test`. It runs on each successful call, so replace it if
    /// names alone are quicker to reach than pairs.
    #[inline]
    fn any_name(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        self.pairs().any(|(name, _)| test(name))
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>> Headers for [(N, V)] {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.iter().map(|(name, value)| (name.as_ref(), value.as_ref()))
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>, const LEN: usize> Headers for [(N, V); LEN] {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.as_slice().pairs()
    }
}

/// No headers.
impl Headers for () {
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        core::iter::empty()
    }
}
