//! The query of a request, or of a route.

use crate::http::text::split_at_first;

/// The name and value of each parameter after the `?`. One with no `=` has an empty value.
pub(crate) fn parameters(path: &str) -> impl Iterator<Item = (&[u8], &[u8])> {
    let (before_fragment, _) = split_at_first(path.as_bytes(), b'#');
    let (_, query) = split_at_first(before_fragment, b'?');
    let parameters = query.split(|&byte| byte == b'&').filter(|parameter| !parameter.is_empty());
    parameters.map(|parameter| split_at_first(parameter, b'='))
}
