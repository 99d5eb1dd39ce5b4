//! The loop of an HTTP call. It does what the core's [`Exchange`] says, and tells it what happened.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_LENGTH;
use http_body::Body;
use redrive::{
    Action, Answer, Call, Effect, Exchange, Hop, Location, Millis, Outcome, Part, ResponseError,
    Shared, Step, Tick,
};

use super::fault::Fault;
use super::head::Head;
use super::limit::Limit;
use super::outgoing::Outgoing;
use super::received::{Received, Tail};
use super::token::Bearer;
use super::transport::Transport;
use super::upload::Upload;
use crate::cause::CallerError;
use crate::retry::Config;
use crate::run::Run;
use crate::setup::Setup;
use crate::timer::{Runtime, Timer, within};
use crate::trace::Span;
use crate::{BoxError, Reply, Report, hedge};

/// An HTTP call under way. `H` is its request's head, and `B` a response's body.
pub(super) struct HttpCall<H, B> {
    pub(super) exchange: Exchange,
    pub(super) run: Run<BoxError>,
    request: Outgoing<H>,
    /// The latest request's response, if it has one.
    pub(super) response: Option<Received<B>>,
    /// The first response of a buffered download that broke, with all of the file that has arrived.
    /// It counts only while the exchange says that bytes are held.
    partial: Option<Box<Response<Bytes>>>,
    /// Whether it is the caller who reads that response.
    pub(super) is_streaming: bool,
    bearer: Bearer,
    span: Option<Span>,
    /// How many requests it has made, redirects included.
    requests: u32,
}

impl<H: Head, B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> HttpCall<H, B> {
    #[inline]
    pub(super) fn new(exchange: Exchange, run: Run<BoxError>, head: H) -> Self {
        Self {
            exchange,
            run,
            request: Outgoing::new(head),
            response: None,
            partial: None,
            is_streaming: false,
            bearer: Bearer::default(),
            span: None,
            requests: 0,
        }
    }

    /// Goes on until there is something for the caller: the call's end, a response to deliver, or,
    /// as [`Step::Read`], more of a body that it is streaming.
    pub(super) async fn advance<T: Timer>(
        &mut self,
        setup: &Setup,
        transport: &impl Transport<Head = H, Body = B>,
    ) -> Step {
        let config = &*setup.retry.0;
        loop {
            let now = self.run.clock.tick;
            let Self { exchange, run, response, span, .. } = self;
            let step = exchange.poll(&mut Observer { config, run, response, span }, now);
            match step {
                Step::Send { hop, timeout } => {
                    self.begin_request(hop);
                    if let Some(response) = self.send::<T, _>(hop, timeout, setup, transport).await
                    {
                        self.take_head(response, config, transport);
                    }
                }
                Step::Read { timeout } => {
                    self.read::<T, _>(timeout, config, transport).await;
                    if self.is_streaming
                        && self.response.as_ref().is_some_and(|it| !it.read.is_empty())
                    {
                        return step;
                    }
                }
                Step::Judge => self.judge(config, transport),
                Step::Sleep(wait) => {
                    transport.pause();
                    // The hooks may have taken a while.
                    self.run.clock.set(T::now());
                    self.run
                        .sleep(&Runtime::<T>(PhantomData), config, self.exchange.call_mut(), wait)
                        .await;
                }
                end => return end,
            }
        }
    }

    /// Lets go of the last response, which may still hold a connection, before the next request.
    #[inline]
    fn begin_request(&mut self, hop: Hop) {
        self.request.begin_request(hop);
        self.is_streaming = false;
        if let Some(Received { response, read, .. }) = self.response.take() {
            if hop == Hop::First && !self.run.is_error_current && self.run.interruption.is_none() {
                self.run.error = Some(CallerError(
                    format!("an earlier attempt got {}", response.status()).into(),
                ));
            }
            if self.exchange.held() > 0 && self.partial.is_none() {
                self.partial = Some(Box::new(response.map(|_| read)));
            }
        }
        if hop == Hop::First {
            self.run.begin_attempt();
            self.span = Some(Span::new(&self.request.original, self.requests));
        }
        self.requests = self.requests.saturating_add(1);
    }

    /// Sends one request. If it gets no response, the exchange has been told why.
    async fn send<T: Timer, X: Transport<Head = H, Body = B>>(
        &mut self,
        hop: Hop,
        mut timeout: Millis,
        setup: &Setup,
        transport: &X,
    ) -> Option<Response<B>> {
        let needs_token = hop == Hop::First && setup.tokens.is_some();
        let is_ready = poll_fn(|cx| Poll::Ready(transport.poll_ready(cx))).await;
        if needs_token || !matches!(is_ready, Poll::Ready(Ok(()))) {
            timeout = Box::pin(self.prepare::<T>(needs_token, is_ready, timeout, setup, transport))
                .await?;
        }
        let limit = self.limit(hop, timeout, transport.upload().cloned());
        let Self { exchange, run, request, span, .. } = self;
        let copy = || async {
            let head = request.copy(&limit, exchange, setup, transport).map_err(Fault::rejected)?;
            transport.send(head, &limit).await
        };
        let result = {
            let (server, policy) = (&run.server, run.options.policy_or(&setup.retry.0.policy));
            let may_copy =
                || server.as_ref().is_some_and(|server| server.origin.hedge(exchange.call()));
            let is_beatable = |result: &Result<Response<B>, Fault>, is_copy| match result {
                Ok(response) => policy.classify(limit.safety(), &answer(response)).is_transient(),
                // A guard that blocks the copy says nothing about the request that is already out.
                Err(fault) => {
                    fault.outcome().is_transient()
                        || (is_copy && fault.outcome() == Outcome::REJECTED)
                }
            };
            let mut work = pin!(async {
                match setup.hedge_after.filter(|_| hop == Hop::First) {
                    Some(delay) => {
                        Box::pin(hedge::race::<T, _>(copy, Some(delay), may_copy, is_beatable))
                            .await
                    }
                    None => copy().await,
                }
            });
            let nest = &mut run.nest;
            limit
                .run::<T, _>(poll_fn(|cx| {
                    Span::enter(span, || nest.enter(|| work.as_mut().poll(cx)))
                }))
                .await
        };
        if let Some((_, tick)) = limit.progress() {
            exchange.call_mut().restart_timer(tick);
        }
        run.clock.set(T::now());
        match result {
            Some(Ok(response)) => return Some(response),
            Some(Err(fault)) if !(T::BLOCKS && limit.left(run.clock.now).is_none()) => {
                let outcome = fault.outcome();
                run.record_error(fault.into_error());
                if outcome == Outcome::REJECTED {
                    exchange.unsent(outcome)
                } else {
                    exchange.fault(outcome)
                }
            }
            interruption => {
                let effect = interruption
                    .and_then(Result::err)
                    .map_or(Effect::Unknown, |fault| fault.outcome().effect());
                run.interrupted(exchange.call());
                exchange.fault(Outcome::timed_out(effect));
            }
        }
        None
    }

    /// Waits for a token and for the transport's permit. Gives the time that the request then has.
    async fn prepare<T: Timer>(
        &mut self,
        needs_token: bool,
        is_ready: Poll<Result<(), Fault>>,
        timeout: Millis,
        setup: &Setup,
        transport: &impl Transport,
    ) -> Option<Millis> {
        let Self { exchange, run, request, bearer, span, .. } = self;
        let (call, cancel) = (exchange.call_mut(), run.options.cancel_signal());
        let prepared = async {
            let is_ready = is_ready?.is_ready();
            if let Some(tokens) = setup.tokens.as_ref().filter(|_| needs_token) {
                let mut fetch = pin!(tokens.fetch(call.needs_refresh(), bearer));
                let fetch =
                    poll_fn(|cx| Span::enter(span, || run.nest.enter(|| fetch.as_mut().poll(cx))));
                let Some(token) = within::<T, _>(fetch, run.clock.after(timeout), cancel).await
                else {
                    return Ok(None);
                };
                request.token = Some(token?);
            }
            if !is_ready {
                let until = run.clock.after(call.until_deadline(run.clock.tick));
                let permit =
                    within::<T, _>(poll_fn(|cx| transport.poll_ready(cx)), until, cancel).await;
                if permit.transpose()?.is_none() {
                    return Ok(None);
                }
                call.restart_timer(run.clock.tick_at(T::now()));
            }
            Ok::<_, Fault>(Some(()))
        }
        .await;
        run.clock.set(T::now());
        match prepared {
            Ok(Some(())) => return Some(exchange.call().time_left(run.clock.tick)),
            // The time is up, or the call was cancelled.
            Ok(None) => {
                run.interrupted(exchange.call());
                exchange.unsent(Outcome::UNPREPARED);
            }
            Err(fault) => {
                exchange.unsent(fault.outcome());
                run.record_error(fault.into_error());
            }
        }
        None
    }

    #[inline]
    fn take_head<X: Transport<Body = B>>(
        &mut self,
        response: Response<B>,
        config: &Config,
        transport: &X,
    ) {
        let is_redirect = response.status().is_redirection();
        let location = is_redirect.then(|| self.request.locate(response.headers())).flatten();
        let location =
            location.filter(|&to| to == Location::SameOrigin || transport.crosses_origins());
        let length = response.body().size_hint().exact();
        // A client that decodes a body takes its length away, and offsets then mean nothing to the server.
        let is_as_sent = self.exchange.download().is_some()
            || (length.is_some() && response.headers().contains_key(CONTENT_LENGTH));
        let path = is_as_sent
            .then(|| X::final_path(response.body()).unwrap_or_else(|| self.request.path()));
        // A date matters in a failure, which is judged later, and in a quota that paces the call.
        let wall = if self.exchange.call().is_paced() { config.wall() } else { None };
        let answer = answer(&response).keyed(self.run.options.key.is_some()).at(wall);
        let answer = answer.length(length).location(location).resumable_at(path.map(str::as_bytes));
        let part = self.exchange.head(self.run.policy(config), &answer, self.run.clock.tick);

        if self.exchange.held() == 0 {
            self.partial = None;
        }
        let received = self.response.insert(Received::new(response));
        match (part, self.exchange.download()) {
            (Ok(Part::Rest), Some(download)) => match self.partial.take() {
                Some(first) => received.append_to(*first),
                None if self.exchange.skip() > 0 || download.missing() == Some(0) => {
                    received.describe_rest(download)
                }
                None => {}
            },
            (Err(error), _) => {
                // The last of a loop of redirects says no more than the first.
                self.response.take_if(|_| error == ResponseError::TooManyRedirects);
                self.run.record_error(explain(error, config));
            }
            _ => {}
        }
    }

    /// Reads one frame of the body.
    async fn read<T: Timer, X: Transport<Body = B>>(
        &mut self,
        timeout: Millis,
        config: &Config,
        _: &X,
    ) {
        let limit = T::BLOCKS.then(|| self.limit(Hop::First, timeout, None));
        let Self { exchange, run, response: Some(received), is_streaming, .. } = self else {
            return;
        };
        let (body, until) = (received.response.body_mut(), run.clock.after(timeout));
        // A caller who is reading a body cancels it by dropping it.
        let cancel = run.options.cancel_signal().filter(|_| !*is_streaming);
        if let Some(mut limit) = limit {
            limit.cancel = cancel.cloned();
            X::bound(body, limit);
        }
        let frame =
            within::<T, _>(poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)), until, cancel).await;
        let is_cancelled = cancel.is_some_and(crate::Cancel::is_cancelled);
        let is_over = body.is_end_stream();
        run.clock.set(T::now());
        let is_late = T::BLOCKS && until.is_some_and(|until| run.clock.now >= until);
        let trailers =
            match frame.map(|frame| frame.map(|frame| frame.map(http_body::Frame::into_data))) {
                Some(Some(Ok(Ok(data)))) => {
                    exchange.call_mut().progress(data.len(), run.clock.tick);
                    match exchange.received(data.len()) {
                        Ok(kept) if kept.len() == data.len() => received.push(data),
                        Ok(kept) => received.push(data.slice(kept)),
                        Err(error) => return run.record_error(explain(error, config)),
                    }
                    if !is_over {
                        return;
                    }
                    None
                }
                Some(Some(Ok(Err(trailers)))) => trailers.into_trailers().ok().map(Box::new),
                Some(None) => None,
                _ if is_cancelled => {
                    run.interrupted(exchange.call());
                    return exchange.fault(Outcome::cancelled(Effect::Unknown));
                }
                Some(Some(Err(error))) if !is_late => {
                    match *is_streaming || exchange.outcome().is_success() {
                        true => run.record_error(error.into()),
                        // The response is still of use, and its reader meets the error.
                        false => received.tail = Tail::Broken(error.into()),
                    }
                    return exchange.fault(Outcome::UNCLASSIFIED);
                }
                // The time is up, which the exchange sees for itself.
                _ => return,
            };
        received.tail = Tail::Ended(trailers);
        if let Err(error) = exchange.end() {
            run.record_error(error.into());
        }
    }

    #[inline]
    fn judge<X: Transport<Body = B>>(&mut self, config: &Config, _: &X) {
        let Some(Received { response, read, .. }) = &self.response else { return };
        let advice = config.response_rule.as_ref().and_then(|rule| {
            let (method, uri) =
                (self.request.original.method(), &self.request.uri().unwrap_or_default());
            rule(&Reply {
                method,
                uri,
                status: response.status(),
                headers: response.headers(),
                body: read,
            })
        });
        let wall = if self.exchange.outcome().is_success() { None } else { config.wall() };
        let answer = answer(response).keyed(self.run.options.key.is_some()).at(wall).body(read);
        let answer = answer
            .length(response.body().size_hint().exact())
            .own_url(X::is_from_own_url(response.body()));
        if let Err(error) =
            self.exchange.judge(self.run.policy(config), &answer, advice, self.run.clock.tick)
        {
            self.run.record_error(explain(error, config));
        }
    }

    #[inline]
    fn limit(&self, hop: Hop, timeout: Millis, upload: Option<Arc<Upload>>) -> Limit {
        let (call, cancel) =
            (self.exchange.call().clone(), self.run.options.cancel_signal().cloned());
        let (clock, redirects_left) = (self.run.clock, self.exchange.redirects_left());
        Limit { call, clock, timeout, hop, redirects_left, cancel, upload }
    }
}

#[inline]
fn answer<B>(response: &Response<B>) -> Answer<'_, http::HeaderMap> {
    Answer::new(response.status().as_u16(), response.headers())
}

#[cold]
fn explain(error: ResponseError, config: &Config) -> BoxError {
    let most = config.max_response_size;
    match error {
        ResponseError::Download(error) => error.into(),
        ResponseError::TooLarge => {
            format!("{error} of {most} bytes: stream it, or raise `max_response_size`").into()
        }
        error => error.into(),
    }
}

/// What the exchange polls its call through, and tells of each attempt's end.
struct Observer<'a, B> {
    config: &'a Config,
    run: &'a mut Run<BoxError>,
    response: &'a Option<Received<B>>,
    span: &'a mut Option<Span>,
}

impl<B> Shared for Observer<'_, B> {
    #[inline]
    fn poll(&mut self, call: &mut Call, _: Tick) -> Action {
        self.run.poll(self.config, call)
    }

    #[inline]
    fn report(&mut self, call: &mut Call, mut outcome: Outcome, now: Tick) -> Action {
        let response = self.response.as_ref().map(|received| &received.response);
        let status = response.map(Response::status);
        if let Some(span) = self.span.take() {
            span.end(status, !outcome.is_success(), outcome.is_timeout());
        }
        if outcome.is_success() {
            return self.run.succeeded(call, outcome);
        }
        if outcome.is_timeout() && call.time_left(now) == Millis(0) {
            self.run.interrupted(call);
        }
        let inner = response.and_then(|response| response.extensions().get::<Report>()?.failure);
        if let Some(inner) = inner {
            outcome = outcome.around(&inner);
        }
        let needs_own_key = false;
        outcome = self.run.nest.judge(outcome, needs_own_key);
        self.run.failed(self.config, call, outcome, status)
    }
}
