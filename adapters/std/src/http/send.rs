//! One HTTP call, from its plan to its result.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body::Body;
use redrive::{Exchange, Failure, OnChange, Reading, Reason, Redirects, Step};

use super::driver::HttpCall;
use super::head::Head;
use super::plan::plan;
use super::received::{Received, Tail, cut_short};
use super::streaming::Streaming;
use super::transport::Transport;
use crate::cause::{CallerError, causes};
use crate::origins::Name;
use crate::run::Run;
use crate::setup::Setup;
use crate::timer::{Instant, Timer};
use crate::{BoxError, Error, Options};

/// Makes a call through `transport`, waiting with `T`. The `options` can replace any `reading` but
/// `Buffered`, whose caller has no way to stream. The response has a [`Report`](crate::Report) in its extensions.
///
/// # Errors
/// If the last attempt got no response, a success's body broke, or the call was cancelled.
pub async fn send<T: Timer, X: Transport>(
    setup: &Setup,
    head: X::Head,
    options: Options,
    reading: Reading,
    transport: &X,
) -> Result<Delivered<X::Head, X::Body>, Error> {
    let chosen = options.extras.as_ref().and_then(|extras| extras.reading);
    let reading = chosen.filter(|_| reading != Reading::Buffered).unwrap_or(reading);
    let mut http_call = start(setup, head, options, reading, transport, T::now())?;

    let end = http_call.advance::<T>(setup, transport).await;

    let failure = if let Step::GiveUp(failure) = end { Some(failure) } else { None };
    let mut received = conclude(&mut http_call, failure, transport.status_is_error())?;
    if matches!(received.tail, Tail::Unread) {
        if end == Step::Done {
            received.tail = Tail::Ended(None);
        } else if reading == Reading::Buffered && http_call.exchange.has_stalled() {
            // A caller who asked for a buffered response must not be left to wait for its end.
            received.tail = Tail::Broken(cut_short());
        } else if Streaming::is_needed(&http_call, received.response.body()) {
            return Ok(Delivered { received, watch: Some(Streaming::new(setup, http_call)) });
        }
    }
    Ok(Delivered { received, watch: None })
}

/// Finds the call's safety, key and origin, and sets up its exchange.
#[inline]
fn start<X: Transport>(
    setup: &Setup,
    mut head: X::Head,
    mut options: Options,
    reading: Reading,
    transport: &X,
    now: Instant,
) -> Result<HttpCall<X::Head, X::Body>, Error> {
    let config = &*setup.retry.0;
    if let Err(error) = plan(config, &mut options, &mut head) {
        return Err(Error::refused(error, options.resumed_effect()));
    }
    let [scheme, authority, _] = head.target();
    let server = config.origins.get(Name::of_request(scheme, authority));
    let (run, mut call) = Run::start(config, options, Some(server), now);
    if !transport.is_replayable() {
        call = call.not_replayable();
    }
    if setup.tokens.is_some() {
        call = call.refreshable();
    }
    let mut http_call = HttpCall::new(Exchange::new(call, head.method().as_str()), run, head);
    let HttpCall { exchange, run, .. } = &mut http_call;
    if let Some(most) = setup.redirects {
        exchange.set_redirects(Redirects::Followed { most });
    }
    exchange.set_reading(reading, config.max_response_size as u64);
    if let Some(stored) = run.options.extras.as_mut().and_then(|extras| extras.download.take()) {
        exchange.set_download(stored, OnChange::Fail);
    }
    Ok(http_call)
}

/// The response of a call that has ended, with its report, if the caller is to have it.
#[inline]
pub(super) fn conclude<H, B: Body>(
    HttpCall { exchange, run, response, .. }: &mut HttpCall<H, B>,
    failure: Option<Failure>,
    status_is_error: bool,
) -> Result<Received<B>, Error> {
    let inner = match (&*response, &run.error) {
        (Some(received), _) => received.response.extensions().get().cloned(),
        (None, Some(error)) => {
            causes(&*error.0).find_map(|e| e.downcast_ref()).map(<Error>::report).cloned()
        }
        (None, None) => None,
    };
    let report = run.finish(exchange.call(), failure, inner.as_ref());
    let has_own_error = run.is_error_current
        || run.interruption.is_some()
        || report.reason() == Some(Reason::Cancelled);
    match response.take() {
        Some(mut received) if failure.is_none() || !(has_own_error || status_is_error) => {
            received.response.extensions_mut().insert(report);
            Ok(received)
        }
        None => Err(run.error(report)),
        Some(received) => {
            let (response, short) = received.into_buffered();
            // An earlier attempt's error is of no interest once a later one has had its answer.
            if !run.is_error_current {
                run.error = short.filter(|_| run.interruption.is_none()).map(CallerError);
            }
            Err(run.error(report).with_response(response))
        }
    }
}

/// A call's final response, as far as its attempt read it.
pub struct Delivered<H, B> {
    received: Received<B>,
    watch: Option<Box<Streaming<H, B>>>,
}

/// What comes after the part of a body that its attempt read.
pub enum Rest<H, B> {
    /// Nothing but these trailers, if there are any.
    Ended(Option<Box<HeaderMap>>),
    /// An error.
    Broken(BoxError),
    /// More, which has no time limit and cannot be resumed.
    Unread(B),
    /// More, which has a time limit or can be resumed.
    Watched(Box<Streaming<H, B>>),
}

impl<H, B: Body> Delivered<H, B> {
    /// The transport's own body.
    #[inline]
    pub fn body_mut(&mut self) -> &mut B {
        self.received.response.body_mut()
    }

    /// The head with the part of the body that was read. That is all of a buffered success.
    pub fn into_buffered(self) -> Response<Bytes> {
        self.received.into_buffered().0
    }

    /// The head with the part of the body that was read, and what comes after that.
    #[inline]
    pub fn into_parts(self) -> Response<(Bytes, Rest<H, B>)> {
        let Received { response, read, tail } = self.received;
        response.map(|unread| {
            let rest = match (tail, self.watch) {
                (Tail::Ended(trailers), _) => Rest::Ended(trailers),
                (Tail::Broken(error), _) => Rest::Broken(error),
                (Tail::Unread, None) => Rest::Unread(unread),
                (Tail::Unread, Some(watch)) => Rest::Watched(watch.over(unread)),
            };
            (read, rest)
        })
    }
}

impl<H, B> fmt::Debug for Delivered<H, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivered").finish_non_exhaustive()
    }
}

impl<H, B> fmt::Debug for Rest<H, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rest")
    }
}
