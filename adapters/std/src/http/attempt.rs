//! The attempts of one HTTP call: what each reads of its response, and what it makes of it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use http::{Method, Response};
use http_body::Body;
use redrive::body::{ERROR_BYTES, READ_AHEAD_TIME, SMALL_BYTES, is_live};
use redrive::{Action, Answer, Download, Effect, Outcome, Safety};
use web_time::Instant;

use super::fault::Fault;
use super::hop::Hops;
use super::joint::Joint;
use super::limit::Limit;
use super::received::{CUT_SHORT, Received, Rest};
use super::token::Bearer;
use super::transport::Transport;
use super::upload::Upload;
use crate::cause::{Cut, Own};
use crate::run::{Run, Terms};
use crate::setup::Setup;
use crate::timer::Timer;
use crate::{BoxError, Reading, Reply, Report, hedge, trace};

/// A request, and what its attempts have learnt.
pub(super) struct Fetch {
    pub(super) head: Parts,
    pub(super) reading: Reading,
    pub(super) replayable: bool,
    pub(super) crosses_origins: bool,
    pub(super) upload: Option<Arc<Upload>>,
    pub(super) bearer: Bearer,
    /// A download that is under way.
    pub(super) joint: Option<Box<Joint>>,
    /// The furthest that a download has come, in any version of its file.
    pub(super) furthest: u64,
    /// How many redirects its attempts have followed.
    pub(super) redirects: u32,
    /// The last error of any attempt.
    pub(super) error: Option<Own<BoxError>>,
    /// Whether the last attempt ended with that error, or was cut.
    pub(super) erred: bool,
}

/// How an attempt failed, other than by its status.
enum Halt {
    Fault(Fault),
    /// Its limit passed, when it had come as far as this outcome says.
    Over(Outcome),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Fetch {
    /// Makes attempts, starting with `action` at `now`, until the call ends. `last` is left with the
    /// last response. `begun` is what came of the first request, if that went out already.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    pub(super) fn drive<T: Timer, X: Transport>(
        &mut self,
        (setup, terms, transport): (&Setup, &Terms<'_>, &X),
        run: &mut Run,
        (mut action, mut now): (Action, Instant),
        last: &mut Option<Received<X::Body>>,
        mut begun: Option<Option<Result<Received<X::Body>, Fault>>>,
    ) -> impl Future<Output = Action> {
        async move {
            loop {
                let timeout = match action {
                    Action::Send { timeout, .. } => timeout,
                    Action::Sleep(wait) => {
                        transport.pause();
                        run.sleep::<T>(terms, wait).await;
                        now = T::now();
                        action = run.wake(terms, now);
                        continue;
                    }
                    end => return end,
                };
                // A response whose body was not read to its end still holds a connection.
                if let (Some(earlier), false) = (last.take(), self.erred) {
                    let status = earlier.response.status();
                    self.error = Some(Own(format!("an earlier attempt got {status}").into()));
                }
                let mut limit = Limit::new(&run.call, run.clock.latest, now, timeout);
                (limit.cancel, limit.upload) =
                    (terms.options.cancel_signal().cloned(), self.upload.clone());
                let span = trace::Span::new(
                    &self.head,
                    (run.call.attempts() - 1).saturating_add(self.redirects),
                );
                let mut reached = false;
                let head = if matches!(begun, Some(None)) {
                    (begun, reached) = (None, true);
                    None
                } else {
                    let mut work = pin!(self.ask::<T, X>(
                        (setup, terms, transport),
                        &limit,
                        &mut reached,
                        begun.take().flatten(),
                        last
                    ));
                    let work =
                        poll_fn(|cx| span.enter(|| run.nest.enter(|| work.as_mut().poll(cx))));
                    limit.bound::<T, _>(work).await
                };
                let sent = reached && !limit.queued.load(Relaxed);
                let result = match (head, &mut *last) {
                    (Some(Ok(())), Some(received)) => {
                        self.receive::<T, X>(terms, received, &limit).await
                    }
                    (Some(Err(fault)), _) if T::BLOCKS && limit.left(T::now()).is_none() => {
                        Err(Halt::Over(Outcome::timed_out(fault.outcome().effect())))
                    }
                    (Some(Err(fault)), _) => Err(fault.into()),
                    _ if sent => Err(Halt::Over(Outcome::timed_out(Effect::Unknown))),
                    _ => Err(Halt::Over(Outcome::UNPREPARED)),
                };
                now = T::now();
                let _ = limit.left(now);
                run.call
                    .restart_timer(limit.tick.after(redrive::Millis(limit.active.load(Relaxed))));
                let status = last.as_ref().map(|received| received.response.status());
                (run.cut, self.erred) = (None, result.is_err());
                let mut outcome = match result {
                    Ok(outcome) => outcome,
                    Err(Halt::Over(outcome)) => {
                        run.cut = Some(Cut::of(&run.call, terms.options, run.clock.tick(now)));
                        outcome
                    }
                    Err(Halt::Fault(fault)) => {
                        let outcome = fault.outcome();
                        self.error = Some(Own(fault.into_error()));
                        outcome
                    }
                };
                span.end(
                    status,
                    !outcome.is_success(),
                    matches!(run.cut.as_deref(), Some(Cut::TimedOut(_))),
                );
                if outcome.is_success() {
                    return run.report(terms, outcome, run.clock.tick(now));
                }
                // Behind a client that follows redirects, this may be how a later hop went.
                let hidden = setup.redirects.is_none() && run.call.safety() != Safety::Read;
                if hidden && sent && outcome != Outcome::REJECTED {
                    outcome = outcome.at_least(Effect::Unknown);
                }
                let inner =
                    last.as_ref().and_then(|last| last.response.extensions().get::<Report>());
                if let Some(failure) = inner.and_then(|report| report.failure.as_ref()) {
                    outcome = outcome.around(failure);
                }
                outcome = run.nest.judge(outcome, false);
                action = self.failed(terms, run, outcome, status, now);
            }
        }
    }

    /// Ends an attempt that failed. One that took a download further costs no retry.
    pub(super) fn failed(
        &mut self,
        terms: &Terms<'_>,
        run: &mut Run,
        mut outcome: Outcome,
        status: Option<http::StatusCode>,
        now: Instant,
    ) -> Action {
        let offset = self.joint.as_ref().map_or(0, |joint| joint.download.offset());
        if offset > self.furthest && outcome.is_transient() {
            (self.furthest, outcome) = (offset, Outcome::INTERRUPTED);
            run.call.advanced();
        }
        let error = self.error.as_ref().filter(|_| self.erred).map(Own::as_error);
        run.failed(terms, outcome, status, error, now)
    }

    /// Gets a token and then a response's head. `reached` is set once the transport is asked.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn ask<T: Timer, X: Transport>(
        &mut self,
        (setup, terms, transport): (&Setup, &Terms<'_>, &X),
        limit: &Limit,
        reached: &mut bool,
        begun: Option<Result<Received<X::Body>, Fault>>,
        into: &mut Option<Received<X::Body>>,
    ) -> impl Future<Output = Result<(), Fault>> {
        async move {
            let token = match &setup.tokens {
                Some(tokens) => Some(
                    Box::pin(tokens.fetch(limit.call.needs_refresh(), &mut self.bearer)).await?,
                ),
                None => None,
            };
            let Self { head: original, replayable, crosses_origins, .. } = self;
            let (joint, replayable, crosses_origins) =
                (self.joint.as_deref(), *replayable, *crosses_origins);
            let hops = &Hops {
                setup,
                transport,
                original,
                joint,
                limit,
                token,
                replayable,
                crosses_origins,
            };
            *reached = true;
            let mut received = match (begun, setup.hedge_after) {
                (Some(begun), _) => begun?,
                (_, None) => Received::new(hops.start()?.await?),
                (_, delay) => Received::new(Box::pin(hedged::<T, X>(hops, terms, delay)).await?),
            };
            if received.response.status().is_redirection() {
                received = Box::pin(hops.follow::<T>(received, &mut self.redirects)).await?;
            }
            *into = Some(received);
            Ok(())
        }
    }

    /// Reads as much of the body as is the attempt's, and judges the response.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn receive<T: Timer, X: Transport>(
        &mut self,
        terms: &Terms<'_>,
        received: &mut Received<X::Body>,
        limit: &Limit,
    ) -> impl Future<Output = Result<Outcome, Halt>> {
        async move {
            if self.joint.is_some() && Download::is_answer(received.response.status().as_u16()) {
                self.rejoin(&mut received.response)?;
            }
            let mut outcome = classify(terms, &received.response, &[], limit);
            let is_success = outcome.is_success();
            if is_success {
                self.buffer::<T, X>(terms, received, outcome.effect(), limit).await?;
            } else {
                if !is_live(received.response.headers()) {
                    Box::pin(received.drain::<T, X>(limit)).await;
                }
                outcome = classify(terms, &received.response, &received.body, limit);
            }
            if let Some(rule) = &terms.config.response_rule {
                let (status, headers) = (received.response.status(), received.response.headers());
                let advice = rule(&Reply { status, headers, body: &received.body });
                outcome = advice.map_or(outcome, |advice| outcome.advised(advice));
                if outcome.is_success() && !is_success {
                    Box::pin(self.buffer::<T, X>(terms, received, outcome.effect(), limit)).await?;
                }
            }
            let stalled =
                matches!(received.rest, Rest::Unread) && received.body.len() <= ERROR_BYTES;
            if stalled && self.reading == Reading::Buffered {
                // A caller who asked for a buffered response must not be left to wait for its end.
                received.rest = Rest::Broken(CUT_SHORT.into());
            }
            Ok(outcome)
        }
    }

    /// Checks that a response goes on with the download. If the caller has seen none of that yet,
    /// a file that changed is fetched anew.
    #[cold]
    fn rejoin<B>(&mut self, response: &mut Response<B>) -> Result<(), Fault> {
        let Some(joint) = &mut self.joint else { return Ok(()) };
        let Err(error) = joint.rejoin(&self.head.uri, response) else { return Ok(()) };
        if joint.held.is_none() || joint.is_stored {
            return Err(Fault::new(Outcome::permanent(Effect::Applied), error));
        }
        let is_whole_file =
            response.status() == 200 && !self.head.headers.contains_key(http::header::RANGE);
        self.joint = None;
        if is_whole_file { Ok(()) } else { Err(Fault::new(Outcome::INTERRUPTED, error)) }
    }

    /// Reads a success's body, as far as that is part of the attempt.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    fn buffer<T: Timer, X: Transport>(
        &mut self,
        terms: &Terms<'_>,
        received: &mut Received<X::Body>,
        effect: Effect,
        limit: &Limit,
    ) -> impl Future<Output = Result<(), Halt>> {
        async move {
            let length = received.response.body().size_hint().exact();
            let most = terms.config.max_response_size;
            let small = SMALL_BYTES.min(most);
            let holds = self.joint.as_ref().is_some_and(|joint| joint.held.is_some());
            let whole = holds || self.reading == Reading::Buffered;
            let fits = |most: usize| length.is_none_or(|length| length <= most as u64);
            let in_time = match (self.reading, length) {
                _ if whole && !fits(most) => true,
                _ if whole => received.read::<T>(most, limit, true, X::bound).await,
                (Reading::BufferedIfSmall, Some(_)) if fits(small) => {
                    received.read::<T>(small, limit, true, X::bound).await
                }
                (Reading::BufferedIfSmall, None) if !is_live(received.response.headers()) => {
                    let briefly = Box::new(limit.capped(READ_AHEAD_TIME, T::now()));
                    Box::pin(received.read::<T>(small, &briefly, false, X::bound)).await;
                    true
                }
                _ => return Ok(()),
            };
            match (&received.rest, in_time) {
                (Rest::Ended(_), _) if self.joint.is_none() => Ok(()),
                (Rest::Unread, true) if whole => Err(too_large(most, effect)),
                _ => self.piece(received, in_time, effect, most),
            }
        }
    }

    /// Takes in a body that was not read to its end, or that is one piece of a download.
    #[cold]
    fn piece<B: Body>(
        &mut self,
        received: &mut Received<B>,
        in_time: bool,
        effect: Effect,
        most: usize,
    ) -> Result<(), Halt> {
        if in_time && matches!(received.rest, Rest::Unread) {
            // The caller reads on, and what was read ahead is then passed through the joint.
            return Ok(());
        }
        if self.joint.is_none() && self.head.method == Method::GET && !received.body.is_empty() {
            self.joint = Joint::begin(&self.head.uri, &received.response);
        }
        if let Some(joint) = &mut self.joint {
            if joint.hold(received) > most {
                return Err(too_large(most, effect));
            }
            if joint.hand_over(received) {
                self.joint = None;
                return Ok(());
            }
        }
        let broken = Outcome::transient(effect);
        Err(match std::mem::replace(&mut received.rest, Rest::Ended(None)) {
            Rest::Unread => Halt::Over(broken),
            Rest::Broken(error) => Fault::new(broken, error).into(),
            Rest::Ended(_) => Fault::new(broken, "the response's body ended short").into(),
        })
    }
}

fn too_large(most: usize, effect: Effect) -> Halt {
    let why = format!(
        "the response is larger than the limit of {most} bytes: stream it, or raise `max_response_size`"
    );
    Fault::new(Outcome::permanent(effect), why).into()
}

#[inline]
fn classify<B>(terms: &Terms<'_>, response: &Response<B>, body: &[u8], limit: &Limit) -> Outcome {
    let answer = Answer::new(response.status().as_u16(), response.headers());
    let answer = answer.keyed(terms.options.key.is_some()).at(terms.config.wall()).body(body);
    terms.options.policy_or(&terms.config.policy).classify(limit.call.safety(), &answer)
}

/// The first request of an attempt, with a second copy if it is slow.
async fn hedged<T: Timer, X: Transport>(
    hops: &Hops<'_, X>,
    terms: &Terms<'_>,
    delay: Option<std::time::Duration>,
) -> Result<Response<X::Body>, Fault> {
    let (call, origin) = (&hops.limit.call, terms.origin.as_ref());
    let may_copy = || origin.is_some_and(|server| server.origin.hedge(call));
    let yields = |result: &Result<Response<X::Body>, Fault>, is_copy| match result {
        Ok(response) => classify(terms, response, &[], hops.limit).is_transient(),
        // A guard that blocks the copy says nothing about the request that is already out.
        Err(fault) => {
            fault.outcome().is_transient() || (is_copy && fault.outcome() == Outcome::REJECTED)
        }
    };
    hedge::race::<T, _>(|| async { hops.start()?.await }, delay, may_copy, yields).await
}
