//! The short path: a plain request's first attempt, made without the general loop.
//!
//! It decides nothing but that a small response is a success. Whatever else happens is handed to an
//! [`Exchange`](super::exchange::Exchange) as it stands, which goes on as if it had sent the request.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use http::{Extensions, HeaderMap, Method, StatusCode};
use redrive::body::SMALL_BYTES;
use redrive::{Action, Answer, Outcome, Safety};

use super::extensions;
use super::plan::plan;
use crate::nest::Nest;
use crate::origins::Name;
use crate::run::{Run, Terms};
use crate::setup::Setup;
use crate::timer::{Timer, after, within};
use crate::{Options, Report, trace};

/// A request, as far as [`First`] looks at it.
pub struct Outline<'a> {
    /// Its method.
    pub method: &'a Method,
    /// Its URL's scheme and authority.
    pub origin: (&'a str, &'a str),
    /// Its URL's path and query.
    pub path: &'a str,
    /// Its headers, to which the call's key is added.
    pub headers: &'a mut HeaderMap,
    /// Its settings.
    pub settings: &'a Extensions,
}

/// The first attempt of a call that has no hook, no token, and no setting but its safety and key. It
/// lets an async adapter send such a request in its own types, and pay for an `Exchange` only if
/// that does not end the call. The request's body must be short and in memory.
pub struct First<'a> {
    terms: Terms<'a>,
    key: Option<Arc<str>>,
    pub(super) run: Run,
    pub(super) action: Action,
}

impl<'a> First<'a> {
    /// Starts the call in `place`, if it is such a call. Says whether the request may go out now.
    #[inline]
    pub fn start<T: Timer>(
        place: &mut Option<Self>,
        setup: &'a Setup,
        request: Outline<'_>,
    ) -> bool {
        let config = &*setup.retry.0;
        let has_hooks = !config.before_attempt.is_empty() || config.response_rule.is_some();
        let has_extras = setup.tokens.is_some() || setup.hedge_after.is_some() || trace::is_on();
        if has_hooks || has_extras || redrive::Call::new(&config.policy, Safety::Read, 0).is_paced()
        {
            return false;
        }
        let Some(mut options) = extensions::plain(request.settings) else { return false };
        let planned = plan(config, &mut options, request.method, request.path, request.headers);
        let Ok(safety) = planned else { return false };
        let (scheme, authority) = request.origin;
        let origin = Some(config.origins.lease(Name { scheme, authority }));
        let terms = Terms { config, options: Options::only(safety), origin };
        let run = Run::start(&terms, Nest::start(options.writes_afresh()), T::now(), |call| call);
        let first = place.insert(Self { terms, key: options.key, run, action: Action::Done });
        first.action = first.run.poll(&first.terms, first.run.clock.latest);
        matches!(first.action, Action::Send { .. })
    }

    /// What a second copy of the request would do.
    #[inline]
    pub fn safety(&self) -> Safety {
        self.run.call.safety()
    }

    /// Waits for the head of the response. It is `None` if the attempt times out.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    pub fn head<T: Timer, F: Future>(
        &mut self,
        mut sending: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        async move {
            let Self { run, action: Action::Send { timeout, .. }, .. } = self else { return None };
            let until = after(run.clock.began, *timeout);
            within::<T, _>(poll_fn(|cx| run.nest.enter(|| sending.as_mut().poll(cx))), until, None)
                .await
        }
    }

    /// The outcome of a response that ends the call, if all `length` bytes of its body have arrived.
    #[inline]
    pub fn accepts(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        length: Option<u64>,
    ) -> Option<Outcome> {
        let config = self.terms.config;
        length.filter(|&length| length <= SMALL_BYTES.min(config.max_response_size) as u64)?;
        let answer = Answer::new(status.as_u16(), headers).at(config.wall());
        Some(config.policy.classify(self.safety(), &answer)).filter(Outcome::is_success)
    }

    /// Ends the call with that outcome, and puts its report in the response's extensions.
    #[inline]
    pub fn finish<T: Timer>(&mut self, outcome: Outcome, extensions: &mut Extensions) {
        let end = self.run.report(&self.terms, outcome, self.run.clock.tick(T::now()));
        if let Some(inner) = extensions.insert(self.run.finish(
            end,
            self.key.take(),
            None,
            crate::error::find_failure::<crate::BoxError>,
        )) {
            extensions.get_mut::<Report>().into_iter().for_each(|report| report.absorb(&inner));
        }
    }
}

impl fmt::Debug for First<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("First").field("action", &self.action).finish_non_exhaustive()
    }
}

impl fmt::Debug for Outline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outline").field("method", self.method).finish_non_exhaustive()
    }
}
