//! What every HTTP driver does for the core's [`Exchange`]: it waits, and connects.

use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{Read, Write};
use redrive::{
    Effect, Exchange, Failure, Headers, Hop, Key, Millis, Outcome, Redirects, Safety, Step, Tick,
    TimeLimit,
};

use super::connect::Connect;
use super::inbox::Inbox;
use super::link::Link;
use super::location::Redirected;
use super::message::{Message, check_attempt};
use super::problem::Problem;
use super::response::Response;
use super::url::{Scheme, Url};
use crate::attempt::Attempt;
use crate::error::{Error, Rejection};
use crate::options::Settings;
use crate::retry::Retry;
use crate::run::Run;
use crate::sharing::Sharing;
use crate::wait::{is_ready_now, within};

const REDIRECTS: Redirects = Redirects::Followed { most: 5 };

/// It is lent the caller's buffer for each step, because a connection borrows the URL in it.
pub(super) struct Driver<'r, 'a, R, X, H> {
    pub(super) run: Run<'r, 'a, Problem, R>,
    pub(super) exchange: Exchange,
    pub(super) inbox: Inbox,
    pub(super) message: &'r Message<'r>,
    pub(super) cancel: Pin<&'r mut X>,
    pub(super) schemes: &'static [Scheme],
    pub(super) hop: Hop,
    redirected: Redirected,
    /// What the hook gave for this attempt.
    pub(super) headers: Option<H>,
    /// What the exchange has said to do, until that is done.
    pub(super) step: Option<Step>,
    /// What stopped the connection. The exchange hears of it after the bytes that came before.
    pub(super) broken: Option<Break>,
}

/// Why a connection is of no more use.
pub(super) enum Break {
    Cancelled,
    TimedOut,
    Problem(Problem),
}

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Starts the call of `message`, over a client for these `schemes`.
    pub(super) fn start_request<'r, 'a: 'r, X, H>(
        &'r mut self,
        message: &'r Message<'r>,
        settings: Settings<'a, Problem>,
        cancel: Pin<&'r mut X>,
        schemes: &'static [Scheme],
    ) -> Driver<'r, 'a, Self, X, H> {
        let safety =
            message.safety(settings.policy.unwrap_or(&self.policy), settings.safety, settings.key);
        let key = settings.key.or(message.header(Key::HEADER));
        let request = [message.method.as_bytes(), message.url.0.as_bytes(), message.body];
        let (mut run, call) = self.start(settings, safety.unwrap_or(Safety::Once), key, &request);
        if let Err(problem) = message.check(schemes) {
            run.reject(problem);
        } else if let Err(error) = safety {
            run.rejection = Some(Rejection::Key(error));
        }
        let mut exchange = Exchange::new(call, message.method);
        exchange.set_redirects(REDIRECTS);
        Driver {
            run,
            exchange,
            inbox: Inbox::new(message.method == "HEAD"),
            message,
            cancel,
            schemes,
            hop: Hop::First,
            redirected: Redirected::NOT,
            headers: None,
            step: None,
            broken: None,
        }
    }
}

impl<R> Run<'_, '_, Problem, R> {
    /// Ends the call before its first attempt.
    pub(super) fn reject(&mut self, problem: Problem) {
        self.rejection = Some(Rejection::Request);
        self.last_error = Some(problem);
    }
}

impl<D: DelayNs, C: Fn() -> Tick, K, O: Sharing, X: Future, H: Headers>
    Driver<'_, '_, Retry<D, C, K, O>, X, H>
{
    /// What to do next.
    pub(super) fn step(&mut self) -> Step {
        *self.step.get_or_insert_with(|| {
            let now = self.run.read_clock();
            self.exchange.poll(&mut self.run, now)
        })
    }

    /// Waits until a request is to be sent, and then gives `None`. Otherwise the call has ended.
    pub(super) async fn until_send<E>(
        &mut self,
        hook: &mut impl AsyncFnMut(&Attempt<'_>) -> Result<H, E>,
        buffer: &mut [u8],
    ) -> Option<Result<(), Failure>> {
        loop {
            if self.exchange.call().is_waiting() && is_ready_now(self.cancel.as_mut()).await {
                let _ = self.exchange.call_mut().cancel();
                self.step = None;
            }
            let step = self.step();
            self.step = None;
            self.broken = None;
            let (hop, timeout) = match step {
                Step::Send { hop, timeout } => (hop, timeout),
                Step::Sleep(wait) => {
                    self.run.sleep(self.exchange.call_mut(), wait, self.cancel.as_mut()).await;
                    continue;
                }
                Step::GiveUp(failure) => return Some(Err(failure)),
                _ => return Some(Ok(())),
            };
            if hop == Hop::First {
                let (attempt, _) = self.run.attempt(self.exchange.call(), timeout);
                self.headers = hook(&Attempt { body: self.message.body, ..attempt }).await.ok();
            }
            let Err(problem) = self.prepare(hop, buffer) else { return None };
            self.run.last_error = Some(problem);
            self.exchange.unsent(Outcome::REJECTED);
        }
    }

    /// Finds where the next request goes, and forgets the last response.
    fn prepare(&mut self, hop: Hop, buffer: &mut [u8]) -> Result<(), Problem> {
        check_attempt(self.headers.as_ref().ok_or(Problem::Hook)?)?;
        self.redirected = match hop {
            Hop::First | Hop::Restart => Redirected::NOT,
            Hop::SameOrigin | Hop::OtherOrigin { .. } => {
                let (first, so_far) = (self.message.url, self.redirected);
                let location = self.inbox.head(so_far.room(buffer)).location();
                location.and_then(|at| so_far.follow(first, buffer, at)).ok_or(Problem::TooLarge)?
            }
        };
        self.hop = hop;
        self.inbox.clear();
        Ok(())
    }

    /// A new connection, for the request to `first` or its redirect. No byte of the request leaves
    /// before it is open, so a failure, which is reported here, proves that nothing was applied.
    pub(super) async fn open<'b, L: Connect>(
        &mut self,
        client: &'b mut L,
        first: Url<'b>,
        buffer: &'b mut [u8],
    ) -> Option<Link<'b, impl Read + Write + use<'b, L, D, C, K, O, X, H>>> {
        let (url, room) = self.redirected.split(first, buffer);
        let (left, most) = (self.time_left(), self.exchange.call().connect_timeout());
        let delay = &mut self.run.retry.delay;
        let broken =
            match within(self.cancel.as_mut(), client.connect(url), delay, left.min(most)).await {
                Either3::First(_) => Break::Cancelled,
                Either3::Second(Ok(stream)) => return Some(Link { stream, url, room }),
                Either3::Second(Err(error)) => Break::Problem(Problem::Connect(error)),
                Either3::Third(()) => Break::TimedOut,
            };
        let is_cut_early = matches!(broken, Break::TimedOut) && most < left;
        self.fault(broken, Effect::NotApplied);
        if is_cut_early {
            self.run.time_limit = Some(TimeLimit::DefaultTimeout(most));
        }
        None
    }

    /// Whether another call to the same URL can use the connection.
    pub(super) fn can_reuse(&self, room: &[u8]) -> bool {
        self.redirected == Redirected::NOT && self.inbox.leaves_connection_clean(room)
    }

    pub(super) fn time_left(&mut self) -> Millis {
        let now = self.run.read_clock();
        self.exchange.call().time_left(now)
    }

    /// Tells the exchange what stopped an attempt that had come as far as `effect`.
    pub(super) fn fault(&mut self, broken: Break, effect: Effect) {
        let (outcome, problem) = match broken {
            Break::Cancelled => (Outcome::cancelled(effect), None),
            Break::Problem(problem) => (problem.outcome(effect), Some(problem)),
            Break::TimedOut => (Outcome::timed_out(effect), None),
        };
        let now = self.run.read_clock();
        self.run.time_limit = outcome.is_timeout().then(|| self.exchange.call().limit_at(now));
        self.run.last_error = problem.or(self.run.last_error.take());
        self.exchange.fault(outcome);
        self.step = None;
    }

    pub(super) fn response<'b>(&self, buffer: &'b [u8]) -> Response<'b> {
        self.inbox.response(self.redirected.room(buffer), self.exchange.call().attempts())
    }

    pub(super) fn into_error(
        mut self,
        failure: Failure,
        buffer: &[u8],
    ) -> Error<Problem, Response<'_>> {
        let response = self.inbox.status().map(|_| self.response(buffer));
        self.run.error(self.exchange.call(), failure, response)
    }
}
