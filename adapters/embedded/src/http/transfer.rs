//! One request and its response on an open connection: the driver moves their bytes, and tells the
//! exchange of them.

use embassy_futures::select::Either3;
use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{Read, Write};
use redrive::{
    Answer, Call, Effect, Exchange, Headers, Millis, Part, ResponseError, Step, Tick, TimeLimit,
};

use super::driver::{Break, Driver};
use super::head::{Head, is_redirect};
use super::link::{Io, Link};
use super::message::HopValues;
use super::problem::Problem;
use super::url::Url;
use super::window::Window;
use crate::retry::Retry;
use crate::sharing::Sharing;
use crate::wait::within;

/// What a success's body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Body {
    /// It is returned, or stored piece by piece.
    Needed,
    /// It is read only to keep the connection.
    Ignored,
}

/// How far the request has been written.
#[derive(Clone, Copy)]
enum Written {
    Bytes(usize),
    All,
    Flushed,
}

impl<D: DelayNs, C: Fn() -> Tick, K, O: Sharing, X: Future, H: Headers>
    Driver<'_, '_, Retry<D, C, K, O>, X, H>
{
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
        let part = exchange.head(run.settings.policy.unwrap_or(&run.retry.policy), &answer, now);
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
            let values = HopValues { url: link.url, hop: self.hop, key: &self.run.key, headers };
            self.message.write(&values, |to| more(&self.exchange, to), window);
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
        let policy = run.settings.policy.unwrap_or(&run.retry.policy);
        // Only a rule of the user's could make that fail.
        let _ = self.exchange.judge(policy, &answer.body(self.inbox.body(room)), None, run.now);
        if !self.exchange.outcome().is_success() {
            let was_not_followed = is_redirect(status) && self.inbox.has_overflowed();
            run.last_error =
                Some(if was_not_followed { Problem::TooLarge } else { Problem::Status(status) });
            run.time_limit = None;
        }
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
