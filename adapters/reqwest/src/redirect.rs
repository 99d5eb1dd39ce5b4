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
    /// Where the call stands whose request reqwest may follow.
    static FOLLOWS: SoFar;
}

/// Lets reqwest follow a chain from where it leaves its first origin, and only when asked to.
pub(crate) fn policy(setup: Setup) -> redirect::Policy {
    redirect::Policy::custom(move |hop| {
        let (chain, most) = (hop.previous(), setup.redirects.unwrap_or(0) as usize);
        let stays = matches!(chain, [first] if most == 0 || first.origin() == hop.url().origin());
        let (Ok(so_far), false) = (FOLLOWS.try_with(|so_far| *so_far), stays) else {
            return hop.stop();
        };
        if chain.len() > most {
            return hop.error("too many redirects");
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

/// Hands a request that nothing else will change to reqwest. `read` is where its call stands,
/// if it is one that may be followed.
pub(crate) async fn send<E, F: Future<Output = Result<Response, E>>>(
    request: Request,
    read: Option<SoFar>,
    execute: impl FnOnce(Request) -> F,
) -> Result<Response, E> {
    let is_dropped = |name| [AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION].contains(name);
    let has_secret = || {
        request.headers().iter().any(|(name, value)| {
            !is_dropped(name)
                && (value.is_sensitive() || redrive::redirect::may_be_credential(name.as_str()))
        })
    };
    match read.filter(|_| !has_secret() && !request.headers().contains_key(HOST)) {
        Some(so_far) => FOLLOWS.scope(so_far, execute(request)).await,
        None => execute(request).await,
    }
}

/// The only way to keep a default header off a new request is to give it an empty one.
pub(crate) fn blank_defaults(headers: &mut HeaderMap) {
    headers.extend([AUTHORIZATION, COOKIE].map(|name| (name, HeaderValue::from_static(""))));
}
