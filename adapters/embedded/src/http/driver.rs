//! What every HTTP driver does for the core's [`Exchange`]: it waits, connects, and moves bytes.

use core::pin::Pin;

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{Read, Write};
use redrive::{
    Answer, Call, Effect, Exchange, Failure, Headers, Hop, Key, Millis, Outcome, Part, Redirects,
    ResponseError, Safety, Step, Tick, TimeLimit,
};

use super::connect::Connect;
use super::head::{Head, is_redirect};
use super::inbox::Inbox;
use super::link::{Io, Link};
use super::message::{Message, Particulars, check_attempt};
use super::problem::Problem;
use super::response::Response;
use super::url::{Redirected, Scheme, Url};
use super::window::Window;
use crate::attempt::Attempt;
use crate::error::{Error, Rejection};
use crate::options::Terms;
use crate::retry::Retry;
use crate::run::Run;
use crate::sharing::Sharing;
use crate::wait::{has_come, within};

const REDIRECTS: Redirects = Redirects::Followed { most: 5 };

/// It is lent the caller's buffer for each step, because a connection borrows the URL in it.
pub(super) struct Driver<'r, 'a, R, X, H> {
    pub(super) run: Run<'r, 'a, Problem, R>,
    pub(super) exchange: Exchange,
    pub(super) inbox: Inbox,
    message: &'r Message<'r>,
    cancel: Pin<&'r mut X>,
    schemes: &'static [Scheme],
    hop: Hop,
    redirected: Redirected,
    /// What the hook gave for this attempt.
    headers: Option<H>,
    /// What the exchange has said to do, until that is done.
    step: Option<Step>,
    /// What stopped the connection. The exchange hears of it after the bytes that came before.
    pub(super) broken: Option<Break>,
}

/// What a success's body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Body {
    /// It is returned, or stored piece by piece.
    Needed,
    /// It is read only to keep the connection.
    Ignored,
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
    /// Starts the call of `message`, over a client for these `schemes`.
    pub(super) fn start_request<'r, 'a: 'r, X, H>(
        &'r mut self,
        message: &'r Message<'r>,
        terms: Terms<'a, Problem>,
        cancel: Pin<&'r mut X>,
        schemes: &'static [Scheme],
    ) -> Driver<'r, 'a, Self, X, H> {
        let safety = message.safety(terms.policy.unwrap_or(&self.policy), terms.safety, terms.key);
        let key = terms.key.or(message.header(Key::HEADER));
        let request = [message.method.as_bytes(), message.url.0.as_bytes(), message.body];
        let (mut run, call) = self.start(terms, safety.unwrap_or(Safety::Once), key, &request);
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
            if self.exchange.call().is_waiting() && has_come(self.cancel.as_mut()).await {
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

    /// Writes the request with the headers that `more` adds, and reads the response's head. The
    /// exchange is shown what `describe` makes of that.
    pub(super) async fn ask(
        &mut self,
        link: &mut Link<'_, impl Read + Write>,
        more: impl Fn(&Exchange, &mut Window<'_>),
        describe: impl for<'x> Fn(Answer<'x, Head<'x>>, Url<'x>) -> Answer<'x, Head<'x>>,
    ) -> Part {
        let mut written = Written::Bytes(0);
        while self.inbox.status().is_none() {
            if let Some(broken) = self.broken.take() {
                self.fault(broken, Effect::Unknown);
                return Part::New;
            }
            let left = self.time_left();
            self.transfer(link, &mut written, &more, left).await;
        }
        let now = self.run.read_clock();
        let Self { run, exchange, inbox, schemes, .. } = self;
        let head = inbox.head(link.room);
        let location = head.values("location").next().filter(|_| !inbox.has_overflowed());
        let answer = Answer::new(inbox.status().unwrap_or_default(), &head)
            .at((run.retry.wall)())
            .keyed(!run.key.is_none())
            .location(location.and_then(|to| link.url.leads_to(to, schemes)));
        let answer = describe(answer, link.url);
        let part = exchange.head(run.terms.policy.unwrap_or(&run.retry.policy), &answer, now);
        self.note(part).unwrap_or(Part::New)
    }

    /// Reads the body for as long as the exchange wants it, and has it judged. It stops early, and says so, when
    /// there is a success's piece that `is_ready`.
    pub(super) async fn read(
        &mut self,
        link: &mut Link<'_, impl Read + Write>,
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
                    self.transfer(link, &mut Written::Flushed, |_, _| {}, timeout).await;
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
        if self.step() == Step::Judge {
            self.judge(link.room);
        }
        false
    }

    /// Whether another call to the same URL can use the connection.
    pub(super) fn can_reuse(&self, room: &[u8]) -> bool {
        self.redirected == Redirected::NOT && self.inbox.leaves_connection_clean(room)
    }

    /// Tells the exchange that the next `count` bytes of the body have been dealt with.
    pub(super) fn consume(&mut self, room: &mut [u8], count: usize) {
        self.inbox.discard(room, count);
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
        link: &mut Link<'_, impl Read + Write>,
        written: &mut Written,
        more: impl Fn(&Exchange, &mut Window<'_>),
        timeout: Millis,
    ) {
        let io = next_io(written, self.inbox.free(link.room), |window| {
            let Some(headers) = &self.headers else { return };
            let particulars =
                Particulars { url: link.url, hop: self.hop, key: &self.run.key, headers };
            self.message.write(&particulars, |to| more(&self.exchange, to), window);
        });
        let delay = &mut self.run.retry.delay;
        self.broken =
            match within(self.cancel.as_mut(), io.on(&mut link.stream), delay, timeout).await {
                Either3::First(_) => Some(Break::Cancelled),
                Either3::Second(count) => count
                    .map_err(Problem::Network)
                    .and_then(|count| self.took(link.room, written, count))
                    .err()
                    .map(Break::Problem),
                Either3::Third(()) => Some(Break::TimedOut),
            };
        // A peer that never pauses would otherwise never meet the timer.
        if self.broken.is_none() && self.time_left() == Millis(0) {
            self.broken = Some(Break::TimedOut);
        }
    }

    fn took(
        &mut self,
        room: &mut [u8],
        written: &mut Written,
        mut count: usize,
    ) -> Result<(), Problem> {
        match written {
            Written::Bytes(sent) => *sent += count,
            Written::All => *written = Written::Flushed,
            Written::Flushed => {
                let before = self.inbox.arrived();
                self.inbox.fill(room, count)?;
                // Headers, interim responses and chunk extensions could go on for ever, and are no progress.
                count = self.inbox.arrived().saturating_sub(before);
            }
        }
        let now = self.run.read_clock();
        self.exchange.call_mut().progress(count, now);
        Ok(())
    }

    fn judge(&mut self, room: &[u8]) {
        self.step = None;
        let (run, head, status) =
            (&mut self.run, self.inbox.head(room), self.inbox.status().unwrap_or_default());
        let answer = Answer::new(status, &head).keyed(!run.key.is_none()).at((run.retry.wall)());
        let policy = run.terms.policy.unwrap_or(&run.retry.policy);
        // Only a rule of the user's could make that fail.
        let _ = self.exchange.judge(policy, &answer.body(self.inbox.body(room)), None, run.now);
        if !self.exchange.outcome().is_success() {
            let was_not_followed = is_redirect(status) && self.inbox.has_overflowed();
            run.last_error =
                Some(if was_not_followed { Problem::TooLarge } else { Problem::Status(status) });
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
