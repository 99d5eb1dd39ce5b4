//! Keeping credentials from another origin.
//!
//! reqwest adds its default headers to every request that it is given, and does not show them. It
//! drops `Authorization` and `Cookie` only on a hop that it follows itself, and drops nothing else.
//! So it follows a read to another origin, unless the request has some other credential or a
//! `Host`. Then redrive does, with a new request.

use http::header::{AUTHORIZATION, COOKIE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue};
use redrive_std::adapter::{Setup, SoFar};
use reqwest::{Request, Response, redirect};

tokio::task_local! {
    /// Set while reqwest sends a request that it may follow, to where that request's call stands.
    static MAY_FOLLOW: SoFar;
}

/// Lets reqwest follow a chain from where it leaves its first origin, and only when asked to. Any
/// other redirect comes back as a response, for the exchange to judge.
pub(crate) fn policy(setup: Setup) -> redirect::Policy {
    redirect::Policy::custom(move |hop| {
        let Ok(so_far) = MAY_FOLLOW.try_with(|so_far| *so_far) else { return hop.stop() };
        let (chain, most) = (hop.previous(), so_far.redirects_left as usize);
        if matches!(chain, [first] if most == 0 || first.origin() == hop.url().origin()) {
            return hop.stop();
        }
        if chain.len() > most {
            return hop.error(redrive::ResponseError::TooManyRedirects);
        }
        let head = http::Request::get(hop.url().as_str()).body(()).map(|hop| hop.into_parts().0);
        match head
            .map_err(Into::into)
            .and_then(|mut head| setup.show_hooks(so_far, &mut head, Some(&[])))
        {
            Ok(()) => hop.follow(),
            Err(error) => hop.error(error),
        }
    })
}

/// Hands a request that nothing else will change to reqwest. `may_follow` is given for a plain
/// read, which reqwest may then follow to another origin.
pub(crate) async fn send<E, F: Future<Output = Result<Response, E>>>(
    request: Request,
    may_follow: Option<SoFar>,
    execute: impl FnOnce(Request) -> F,
) -> Result<Response, E> {
    let is_dropped = |name| [AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION].contains(name);
    let has_secret = || {
        request.headers().iter().any(|(name, value)| {
            !is_dropped(name)
                && (value.is_sensitive() || redrive::redirect::may_be_credential(name.as_str()))
        })
    };
    match may_follow.filter(|_| !has_secret() && !request.headers().contains_key(HOST)) {
        Some(so_far) => MAY_FOLLOW.scope(so_far, execute(request)).await,
        None => execute(request).await,
    }
}

/// The only way to keep a default header off a new request is to give it an empty one.
pub(crate) fn blank_defaults(headers: &mut HeaderMap) {
    headers.extend([AUTHORIZATION, COOKIE].map(|name| (name, HeaderValue::from_static(""))));
}
