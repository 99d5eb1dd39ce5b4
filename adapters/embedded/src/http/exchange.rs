//! The stages of an HTTP attempt, their time limits, and what a failure in each one proves.

use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{Read, Write};
use redrive::body::ERROR_TIME;
use redrive::{Answer, Call, Effect, Failure, Key, Millis, Outcome, Tick, TimeLimit, redirect};
use reqwless::client::HttpConnection;

use super::connect::{Io, Open};
use super::inbox::Inbox;
use super::message::{Message, Window};
use super::problem::Problem;
use super::response::Response;
use crate::attempt::Attempt;
use crate::error::{Error, Rejection};
use crate::options::Terms;
use crate::retry::Retry;
use crate::run::Run;
use crate::sharing::Sharing;
use crate::wait::within;

const MOST_HOPS: u8 = 5;

pub(super) struct Exchange<'r, 'a, 'buffer, R, X> {
    pub(super) run: Run<'r, 'a, Problem, R>,
    pub(super) inbox: Inbox<'buffer>,
    message: &'r Message<'r>,
    cancel: Pin<&'r mut X>,
    stage: Stage,
    /// How many redirects this attempt has followed.
    hops: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// This many bytes of the request have been written.
    Request(usize),
    Flush,
    Head,
    Body,
    /// It serves only the error code and the caller's log, so it gets little time.
    ErrorBody,
    /// The attempt goes on at another path, on a new connection.
    Redirected,
}

/// Why an attempt stopped short.
pub(super) enum Break {
    Cancelled,
    TimedOut,
    Problem(Problem),
}

impl<D, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Starts the call of `message`, with a `key` besides any in its headers.
    pub(super) fn start_request<'r, 'a: 'r, 'buffer, X>(
        &'r mut self,
        message: &'r Message<'r>,
        key: Option<&'r [u8]>,
        terms: Terms<'a, Problem>,
        cancel: Pin<&'r mut X>,
        inbox: Inbox<'buffer>,
    ) -> Exchange<'r, 'a, 'buffer, Self, X> {
        let safety = message.safety(terms.policy.unwrap_or(&self.policy), terms.safety, key);
        let key = key.or(message.header(Key::HEADER));
        let request = [message.method.as_str().as_bytes(), message.url.as_bytes(), message.body];
        let mut run = self.start(terms, safety.unwrap_or(redrive::Safety::Once), key, &request);
        if let Err(problem) = message.check() {
            run.reject(problem);
        } else if let Err(error) = safety {
            run.rejection = Some(Rejection::Key(error));
        }
        Exchange { run, inbox, message, cancel, stage: Stage::Request(0), hops: 0 }
    }
}

impl<R> Run<'_, '_, Problem, R> {
    /// Ends the call before its first attempt.
    pub(super) fn reject(&mut self, problem: Problem) {
        (self.rejection, self.last_error) = (Some(Rejection::Request), Some(problem));
    }
}

impl<'buffer, D: DelayNs, C: Fn() -> Tick, K, O: Sharing, X: Future>
    Exchange<'_, '_, 'buffer, Retry<D, C, K, O>, X>
{
    /// Waits until an attempt may go out, or else gives the call's failure.
    pub(super) async fn begin<E>(
        &mut self,
        hook: &mut impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>,
    ) -> Option<Failure> {
        if core::mem::replace(&mut self.stage, Stage::Request(0)) == Stage::Redirected {
            return None;
        }
        loop {
            if let Some(failure) = self.run.until_due(self.cancel.as_mut()).await {
                return Some(failure);
            }
            if hook(&self.run.attempt().0).await.is_ok() {
                self.hops = 0;
                self.inbox.clear();
                return None;
            }
            self.broke(Break::Problem(Problem::Hook), Effect::NotApplied);
        }
    }

    /// A new connection. No byte of the request leaves before it is open, so a failure, which is
    /// reported here, proves that nothing was applied.
    pub(super) async fn open<'c, L: Open>(
        &mut self,
        client: &'c mut L,
        url: &'c str,
    ) -> Option<HttpConnection<'c, L::Socket<'c>>> {
        let limit = self.time_left().min(self.run.call.connect_timeout());
        let delay = &mut self.run.retry.delay;
        let broken = match within(self.cancel.as_mut(), client.open(url), delay, limit).await {
            Either3::First(_) => Break::Cancelled,
            Either3::Second(Ok(opened)) => match opened.conn {
                tls @ HttpConnection::Tls(_) => return Some(tls),
                _ if self.message.is_https() => Break::Problem(Problem::PlainText),
                plain => return Some(plain),
            },
            Either3::Second(Err(error)) => Break::Problem(Problem::Transport(error)),
            Either3::Third(()) => Break::TimedOut,
        };
        self.broke(broken, Effect::NotApplied);
        None
    }

    /// Writes the request with the headers that `more` adds, and reads until the response is whole
    /// or a success `is_enough`. It can be called again to go on.
    pub(super) async fn converse(
        &mut self,
        connection: &mut HttpConnection<'_, impl Read + Write>,
        more: impl Fn(&mut Window<'_>),
        is_enough: impl Fn(&Inbox<'_>) -> bool,
    ) -> Result<(), Break> {
        while !(self.stage == Stage::Redirected
            || self.inbox.is_whole()
            || (self.is_in_body() && is_enough(&self.inbox)))
        {
            let limit = self.time_left();
            // A peer that never pauses would otherwise never meet the timer.
            if limit == Millis(0) {
                return Err(Break::TimedOut);
            }
            let (room, path) = self.inbox.room_and_path();
            let io = next_io(&mut self.stage, room, |window| {
                self.message.write(path, &self.run.key, &more, window);
            });
            let delay = &mut self.run.retry.delay;
            match within(self.cancel.as_mut(), io.on(connection), delay, limit).await {
                Either3::First(_) => return Err(Break::Cancelled),
                Either3::Second(count) => {
                    let taken = count.map_err(Problem::network).and_then(|count| self.took(count));
                    taken.map_err(Break::Problem)?;
                }
                Either3::Third(()) => return Err(Break::TimedOut),
            }
        }
        Ok(())
    }

    fn took(&mut self, mut count: usize) -> Result<(), Problem> {
        match &mut self.stage {
            Stage::Request(sent) => *sent += count,
            Stage::Flush => self.stage = Stage::Head,
            _ => {
                let before = self.inbox.body().len();
                self.inbox.fill(count)?;
                // Interim responses and chunk extensions could go on for ever, and are no progress.
                count = self.inbox.body().len().saturating_sub(before);
            }
        }
        if self.stage == Stage::Head {
            match self.outcome() {
                None => return Ok(()),
                Some(outcome) if outcome.is_success() => self.stage = Stage::Body,
                Some(_) if self.follow().is_some() => self.stage = Stage::Redirected,
                Some(_) => {
                    self.stage = Stage::ErrorBody;
                    self.run.timeout = self.time_left().min(ERROR_TIME);
                    self.run.began = self.run.now();
                }
            }
        }
        if self.stage != Stage::ErrorBody {
            self.run.read_clock();
            self.run.call.progress(count, self.run.began);
            self.run.timeout = self.run.call.time_left(self.run.began);
        }
        Ok(())
    }

    /// Only within the origin, where the same client and credentials serve.
    fn follow(&mut self) -> Option<()> {
        let (safety, method) = (self.run.call.safety(), self.message.method.as_str());
        let is_followed = redirect::is_followed(safety, method, self.inbox.status()?, true);
        self.hops = Some(self.hops + 1).filter(|&hops| is_followed && hops <= MOST_HOPS)?;
        self.inbox.redirect(|location| self.message.path_within_origin(location))
    }

    /// The attempt goes on with a new request to the first URL.
    pub(super) fn ask_again(&mut self) {
        self.inbox.clear();
        (self.stage, self.hops) = (Stage::Redirected, 0);
        self.renew_timeout();
    }

    /// The path that the response came from.
    pub(super) fn path(&self) -> &[u8] {
        self.message.path(self.inbox.path())
    }

    pub(super) fn renew_timeout(&mut self) {
        self.run.read_clock();
        self.run.call.restart_timer(self.run.began);
        self.run.timeout = self.run.call.time_left(self.run.began);
    }

    fn time_left(&self) -> Millis {
        Millis(self.run.timeout.0.saturating_sub(self.run.now().since(self.run.began).0))
    }

    /// Whether the head of a success has arrived.
    pub(super) fn is_in_body(&self) -> bool {
        self.stage == Stage::Body
    }

    /// What the response means, once its head is there.
    fn outcome(&self) -> Option<Outcome> {
        let (run, head) = (&self.run, self.inbox.head());
        let answer = Answer::new(self.inbox.status()?, &head).keyed(!run.key.is_none());
        let answer = answer.at((run.retry.wall)()).body(self.inbox.body());
        Some(run.terms.policy.unwrap_or(&run.retry.policy).classify(run.call.safety(), &answer))
    }

    /// Reports how the attempt ended, unless it goes on at another path, and says whether the call has
    /// succeeded.
    pub(super) fn conclude(&mut self, ended: Result<(), Break>) -> bool {
        let outcome = self.outcome();
        match (ended, outcome.zip(self.inbox.status())) {
            (Ok(()) | Err(Break::TimedOut | Break::Problem(_)), Some((outcome, status)))
                if !outcome.is_success() =>
            {
                self.run.failed(outcome, Problem::Status(status));
            }
            (Ok(()), None) => {}
            (Err(broken), _) => self.broke(broken, outcome.map_or(Effect::Unknown, |o| o.effect())),
            (Ok(()), _) => {
                self.run.succeeded();
                return true;
            }
        }
        false
    }

    pub(super) fn broke(&mut self, broken: Break, effect: Effect) {
        match broken {
            Break::Cancelled => self.run.cancelled(effect),
            Break::Problem(problem) => self.run.failed(problem.outcome(effect), problem),
            Break::TimedOut => {
                let limit = match (self.run.call.limit_at(self.run.now()), effect) {
                    // It was connecting.
                    (TimeLimit::DefaultTimeout(_), Effect::NotApplied) => {
                        TimeLimit::DefaultTimeout(self.run.call.connect_timeout())
                    }
                    (limit, _) => limit,
                };
                self.run.timed_out(effect, limit);
            }
        }
    }

    pub(super) fn into_response(self) -> Response<'buffer> {
        self.inbox.into_response(self.run.call.attempts())
    }

    pub(super) fn into_error(mut self, failure: Failure) -> Error<Problem, Response<'buffer>> {
        let response = self.inbox.status().map(|_| self.inbox.into_response(failure.attempts()));
        self.run.error(failure, response)
    }
}

/// The request goes out through the `room` that the response will then take.
fn next_io<'b>(stage: &mut Stage, room: &'b mut [u8], write: impl Fn(&mut Window<'_>)) -> Io<'b> {
    let Stage::Request(skip) = *stage else { return Io::Read(room) };
    // What a socket does not take is written again, so a large window would waste time.
    let size = room.len().min(Call::PROGRESS_BYTES);
    let mut window = Window { skip, room: room.get_mut(..size).unwrap_or_default(), filled: 0 };
    write(&mut window);
    if window.filled == 0 {
        *stage = Stage::Flush;
        return Io::Flush;
    }
    Io::Write(window.room.get(..window.filled).unwrap_or_default())
}
