//! What a user settled on a reqwest builder, which reqwest shows only in its `Debug` form.

use std::fmt::Debug;

use http::header::{
    AUTHORIZATION, COOKIE, HeaderMap, HeaderName, HeaderValue, PROXY_AUTHORIZATION,
};

const CREDENTIALS: [HeaderName; 3] = [AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION];

/// How many redirects the builder allows, if it was told. A custom policy cannot be asked, so
/// under one none is followed.
pub(crate) fn redirects(builder: &reqwest::ClientBuilder) -> Option<u32> {
    let form = format!("{builder:?}");
    let policy = form.split_once("redirect_policy: ")?.1;
    let limit = policy.strip_prefix("Policy(Limit(").and_then(|rest| rest.split_once(')'));
    Some(limit.and_then(|(limit, _)| limit.parse().ok()).unwrap_or(0))
}

/// Which credentials are among a client's default headers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DefaultCredentials([bool; 3]);

impl DefaultCredentials {
    /// Of a client that cannot be seen.
    pub(crate) const UNKNOWN: Self = Self([true; 3]);

    pub(crate) fn of(client: &impl Debug) -> Self {
        match format!("{client:?}").split_once("default_headers: ") {
            Some((_, headers)) => {
                Self(CREDENTIALS.map(|name| headers.contains(&format!("\"{name}\": "))))
            }
            None => Self::UNKNOWN,
        }
    }

    /// reqwest adds a default header to every request that lacks it. The only way to keep one from
    /// another origin is to send it empty.
    pub(crate) fn blank(self, headers: &mut HeaderMap) {
        for (name, _) in CREDENTIALS.into_iter().zip(self.0).filter(|&(_, is_default)| is_default) {
            headers.insert(name, HeaderValue::from_static(""));
        }
    }
}
