//! What every HTTP driver does for the core's [`Exchange`]: it waits, connects, and moves bytes.

use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{Read, Write};
use redrive::{
    Answer, Call, Effect, Exchange, Failure, Hop, Key, Location, Millis, Outcome, Part, Redirects,
    ResponseError, Step, Tick, TimeLimit,
};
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
use crate::wait::{has_come, within};

const REDIRECTS: Redirects = Redirects::Followed { most: 5 };

pub(super) struct Driver<'r, 'a, 'buffer, R, X> {
    pub(super) run: Run<'r, 'a, Problem, R>,
    pub(super) exchange: Exchange,
    pub(super) inbox: Inbox<'buffer>,
    message: &'r Message<'r>,
    cancel: Pin<&'r mut X>,
    /// What the exchange has said to do, until that is done.
    step: Option<Step>,
    /// What stopped the connection. The exchange hears of it after the bytes that came before.
    pub(super) broken: Option<Break>,
}

/// What a success's body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Body {
    Returned,
    /// It is read only to keep the connection.
    Ignored,
    /// It is stored piece by piece, so it can be resumed.
    Stored,
}

/// Why a connection is of no more use.
pub(super) enum Break {
    Cancelled,
    TimedOut,
    Problem(Problem),
}

/// How far the request has been written.
#[derive(Clone, Copy)]
enum Written {
    Bytes(usize),
    All,
    Flushed,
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
    ) -> Driver<'r, 'a, 'buffer, Self, X> {
        let safety = message.safety(terms.policy.unwrap_or(&self.policy), terms.safety, key);
        let key = key.or(message.header(Key::HEADER));
        let request = [message.method.as_str().as_bytes(), message.url.as_bytes(), message.body];
        let (mut run, call) =
            self.start(terms, safety.unwrap_or(redrive::Safety::Once), key, &request);
        if let Err(problem) = message.check() {
            run.reject(problem);
        } else if let Err(error) = safety {
            run.rejection = Some(Rejection::Key(error));
        }
        let mut exchange = Exchange::new(call, message.method.as_str());
        exchange.set_redirects(REDIRECTS);
        Driver { run, exchange, inbox, message, cancel, step: None, broken: None }
    }
}

impl<R> Run<'_, '_, Problem, R> {
    /// Ends the call before its first attempt.
    pub(super) fn reject(&mut self, problem: Problem) {
        self.rejection = Some(Rejection::Request);
        self.last_error = Some(problem);
    }
}

impl<'buffer, D: DelayNs, C: Fn() -> Tick, K, O: Sharing, X: Future>
    Driver<'_, '_, 'buffer, Retry<D, C, K, O>, X>
{
    /// What to do next.
    pub(super) fn step(&mut self) -> Step {
        loop {
            let step = match self.step {
                Some(step) => step,
                None => {
                    let now = self.run.read_clock();
                    self.exchange.poll(&mut self.run, now)
                }
            };
            if step != Step::Judge {
                return *self.step.insert(step);
            }
            self.judge();
        }
    }

    /// Waits until a request is to be sent, and then gives `None`. Otherwise the call has ended.
    pub(super) async fn until_send<E>(
        &mut self,
        hook: &mut impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>,
    ) -> Option<Result<(), Failure>> {
        loop {
            if self.exchange.call().is_waiting() && has_come(self.cancel.as_mut()).await {
                let _ = self.exchange.call_mut().cancel();
                self.step = None;
            }
            let step = self.step();
            self.step = None;
            self.broken = None;
            match step {
                Step::Sleep(wait) => {
                    self.run.sleep(self.exchange.call_mut(), wait, self.cancel.as_mut()).await
                }
                Step::Send { hop: Hop::First, timeout } => {
                    if hook(&self.run.attempt(self.exchange.call(), timeout).0).await.is_ok() {
                        self.inbox.clear();
                        return None;
                    }
                    self.run.last_error = Some(Problem::Hook);
                    self.exchange.unsent(Outcome::REJECTED);
                }
                Step::Send { hop: Hop::Restart, .. } => {
                    self.inbox.clear();
                    return None;
                }
                Step::Send { .. } => {
                    self.inbox.redirect(|location| self.message.path_within_origin(location));
                    return None;
                }
                Step::GiveUp(failure) => return Some(Err(failure)),
                _ => return Some(Ok(())),
            }
        }
    }

    /// A new connection. No byte of the request leaves before it is open, so a failure, which is
    /// reported here, proves that nothing was applied.
    pub(super) async fn open<'c, L: Open>(
        &mut self,
        client: &'c mut L,
        url: &'c str,
    ) -> Option<HttpConnection<'c, L::Socket<'c>>> {
        let (left, most) = (self.time_left(), self.exchange.call().connect_timeout());
        let delay = &mut self.run.retry.delay;
        let broken =
            match within(self.cancel.as_mut(), client.open(url), delay, left.min(most)).await {
                Either3::First(_) => Break::Cancelled,
                Either3::Second(Ok(opened)) => match opened.conn {
                    tls @ HttpConnection::Tls(_) => return Some(tls),
                    _ if self.message.is_https() => Break::Problem(Problem::PlainText),
                    plain => return Some(plain),
                },
                Either3::Second(Err(error)) => Break::Problem(Problem::Transport(error)),
                Either3::Third(()) => Break::TimedOut,
            };
        let is_cut_early = matches!(broken, Break::TimedOut) && most < left;
        self.fault(broken, Effect::NotApplied);
        if is_cut_early {
            self.run.time_limit = Some(TimeLimit::DefaultTimeout(most));
        }
        None
    }

    /// Writes the request with the headers that `more` adds, and reads the response's head.
    pub(super) async fn ask(
        &mut self,
        connection: &mut HttpConnection<'_, impl Read + Write>,
        more: impl Fn(&Exchange, &mut Window<'_>),
        body: Body,
    ) -> Part {
        let mut written = Written::Bytes(0);
        while self.inbox.status().is_none() {
            if let Some(broken) = self.broken.take() {
                self.fault(broken, Effect::Unknown);
                return Part::New;
            }
            let left = self.time_left();
            self.transfer(connection, &mut written, &more, left).await;
        }
        let (now, Self { run, exchange, inbox, message, .. }) = (self.run.read_clock(), &mut *self);
        let head = inbox.head();
        let location = head.values("location").next().and_then(|to| message.path_within_origin(to));
        let answer = Answer::new(inbox.status().unwrap_or_default(), &head).at((run.retry.wall)());
        let answer =
            answer.keyed(!run.key.is_none()).location(location.map(|_| Location::SameOrigin));
        let answer =
            answer.resumable_at((body == Body::Stored).then(|| message.path(inbox.path())));
        let part = exchange.head(run.terms.policy.unwrap_or(&run.retry.policy), &answer, now);
        self.note(part).unwrap_or(Part::New)
    }

    /// Reads the body for as long as the exchange wants it. It stops early, and says so, when
    /// there is a success's piece that `is_ready`.
    pub(super) async fn read(
        &mut self,
        connection: &mut HttpConnection<'_, impl Read + Write>,
        body: Body,
        is_ready: impl Fn(&Self) -> bool,
    ) -> bool {
        while let Step::Read { timeout } = self.step() {
            let is_success = self.exchange.outcome().is_success();
            if is_success && is_ready(self) {
                return true;
            }
            let is_needed = !(is_success && body == Body::Ignored);
            match self.broken.take() {
                None if !self.inbox.is_whole() && !self.exchange.is_redirecting() => {
                    self.transfer(connection, &mut Written::Flushed, |_, _| {}, timeout).await;
                    // The step stands, so that the bytes which came before a timeout are still taken.
                    self.step = self.step.filter(|_| self.broken.is_some());
                    continue;
                }
                Some(Break::Cancelled) => self.fault(Break::Cancelled, Effect::Unknown),
                Some(broken) if is_needed && !self.inbox.is_whole() => {
                    self.fault(broken, Effect::Unknown)
                }
                _ => {
                    let ended = self.exchange.end();
                    self.note(ended);
                }
            }
            self.step = None;
        }
        false
    }

    /// Tells the exchange that the next `count` bytes of the body have been dealt with.
    pub(super) fn consume(&mut self, count: usize) {
        self.inbox.discard(count);
        let received = self.exchange.received(count);
        self.note(received);
        // The time that the storage took is not the server's.
        let now = self.run.read_clock();
        self.exchange.call_mut().restart_timer(now);
        self.run.time_limit = (self.time_left() == Millis(0)).then_some(TimeLimit::Deadline);
        self.step = None;
    }

    /// One write or read. The request goes out through the room that the response will then take.
    async fn transfer(
        &mut self,
        connection: &mut HttpConnection<'_, impl Read + Write>,
        written: &mut Written,
        more: impl Fn(&Exchange, &mut Window<'_>),
        timeout: Millis,
    ) {
        let (room, path) = self.inbox.room_and_path();
        let io = next_io(written, room, |window| {
            self.message.write(path, &self.run.key, |to| more(&self.exchange, to), window);
        });
        let delay = &mut self.run.retry.delay;
        self.broken = match within(self.cancel.as_mut(), io.on(connection), delay, timeout).await {
            Either3::First(_) => Some(Break::Cancelled),
            Either3::Second(count) => count
                .map_err(Problem::network)
                .and_then(|count| self.took(written, count))
                .err()
                .map(Break::Problem),
            Either3::Third(()) => Some(Break::TimedOut),
        };
        // A peer that never pauses would otherwise never meet the timer.
        if self.broken.is_none() && self.time_left() == Millis(0) {
            self.broken = Some(Break::TimedOut);
        }
    }

    fn took(&mut self, written: &mut Written, mut count: usize) -> Result<(), Problem> {
        match written {
            Written::Bytes(sent) => *sent += count,
            Written::All => *written = Written::Flushed,
            Written::Flushed => {
                let before = self.inbox.body().len();
                self.inbox.fill(count)?;
                // Interim responses and chunk extensions could go on for ever, and are no progress.
                count = self.inbox.body().len().saturating_sub(before);
            }
        }
        let now = self.run.read_clock();
        self.exchange.call_mut().progress(count, now);
        Ok(())
    }

    fn judge(&mut self) {
        let (run, head, status) =
            (&mut self.run, self.inbox.head(), self.inbox.status().unwrap_or_default());
        let answer = Answer::new(status, &head).keyed(!run.key.is_none()).at((run.retry.wall)());
        let policy = run.terms.policy.unwrap_or(&run.retry.policy);
        // Only a rule of the user's could make that fail.
        let _ = self.exchange.judge(policy, &answer.body(self.inbox.body()), None, run.now);
        if !self.exchange.outcome().is_success() {
            run.last_error = Some(Problem::Status(status));
            run.time_limit = None;
        }
    }

    fn time_left(&mut self) -> Millis {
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

    /// Keeps what the exchange found wrong with the response.
    fn note<T>(&mut self, result: Result<T, ResponseError>) -> Option<T> {
        self.run.last_error = Some(match result {
            Ok(value) => return Some(value),
            Err(ResponseError::Download(error)) => Problem::Download(error),
            Err(ResponseError::EndedShort) => Problem::CUT,
            Err(_) => Problem::Status(self.inbox.status().unwrap_or_default()),
        });
        None
    }

    pub(super) fn into_response(self) -> Response<'buffer> {
        self.inbox.into_response(self.exchange.call().attempts())
    }

    pub(super) fn into_error(mut self, failure: Failure) -> Error<Problem, Response<'buffer>> {
        let response = self.inbox.status().map(|_| self.inbox.into_response(failure.attempts()));
        self.run.error(self.exchange.call(), failure, response)
    }
}

fn next_io<'b>(
    written: &mut Written,
    room: &'b mut [u8],
    write: impl Fn(&mut Window<'_>),
) -> Io<'b> {
    let Written::Bytes(skip) = *written else { return Io::Read(room) };
    // What a socket does not take is written again, so a large window would waste time.
    let size = room.len().min(Call::PROGRESS_BYTES);
    let mut window = Window { skip, room: room.get_mut(..size).unwrap_or_default(), filled: 0 };
    write(&mut window);
    if window.filled == 0 {
        *written = Written::All;
        return Io::Flush;
    }
    Io::Write(window.room.get(..window.filled).unwrap_or_default())
}
