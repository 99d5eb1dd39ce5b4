//! The state machine of one HTTP call. Every transition is in this file.

use core::ops::Range;

use super::error::ResponseError;
use super::pieces::{Pieces, Source};
use super::reading::{ERROR_BYTES, ERROR_TIME, READ_AHEAD_TIME, Reading, SMALL_BYTES, is_live};
use super::step::{Hop, Part, Step};
use crate::call::outcome::Verdict;
use crate::countdown::Countdown;
use crate::http::download::{DownloadError, OnChange};
use crate::http::redirect::{self, Location, Redirects};
use crate::http::text::is;
use crate::{
    Action, Advice, Answer, Call, Download, Effect, Headers, Millis, Outcome, Policy, Reason,
    Safety, Shared, Tick,
};

/// One HTTP call: a [`Call`], and what happens within each of its attempts.
///
/// It decides which redirects are followed and what they prove, how much of a body is read, and
/// when a download is resumed or begun again. It sees heads and counts of bytes, and owns no
/// request, response or body. The manual's page on adapters has a whole client over it.
///
/// ```
/// use redrive::{Answer, Call, Exchange, Policy, Safety, Step, Tick};
///
/// let (policy, mut now, mut statuses) = (Policy::DEFAULT, Tick(0), [503, 200].into_iter());
/// let mut exchange = Exchange::new(Call::new(&policy, Safety::Read, 7), "GET");
/// let mut answer = Answer::new(0, &[("server", "test")]);
/// loop {
///     match exchange.poll(&mut (), now) {
///         Step::Send { .. } => {
///             answer = Answer::new(statuses.next().unwrap(), &[("server", "test")]);
///             exchange.head(&policy, &answer, now)?;
///         }
///         Step::Read { .. } => exchange.end()?,
///         Step::Judge => exchange.judge(&policy, &answer, None, now)?,
///         Step::Sleep(wait) => now = now.after(wait),
///         last => break assert_eq!((last, exchange.call().attempts()), (Step::Done, 2)),
///     }
/// }
/// # Ok::<(), redrive::ResponseError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Exchange {
    call: Call,
    is_get: bool,
    is_plain_read: bool,
    redirects: Redirects,
    reading: Reading,
    max_size: u64,
    state: State,
    /// The latest request, and how many redirects of this attempt led to it.
    hop: Hop,
    followed: u32,
    /// What the latest response means, as far as it has been judged.
    outcome: Outcome,
    body: Body,
    /// How many bytes of that body have been received.
    received: u64,
    /// Its length is known, or that of the download which it continues.
    has_length: bool,
    /// It is a failure that the user's rule has accepted, so it is not judged again.
    is_accepted: bool,
    delivery: Delivery,
    pieces: Option<Pieces>,
    /// The furthest that a download has come, in any version of its file.
    furthest: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum State {
    /// No attempt is under way, and the call says what comes next.
    Idle,
    /// The attempt goes on with another request, after a redirect or for a file that has changed.
    Continuing(Hop),
    AwaitingHead,
    Reading(Purpose),
    Judging,
    /// The attempt is over, and the call has yet to hear its outcome.
    Concluded,
    /// The caller has read the body as far as it goes.
    Closed,
}

/// Why a body is being read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Purpose {
    /// Briefly, to free a redirect's connection before this hop.
    Redirect(Hop, Countdown),
    /// Briefly, to find an error's code and to free its connection.
    Failure(Countdown),
    /// Briefly, to find out whether a success is small.
    Ahead(Countdown),
    /// To its end, as part of the attempt.
    Whole,
    /// For the caller, who has the response.
    Stream,
}

/// What is left of the latest response's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Body {
    Open,
    Ended,
    Broken,
}

/// Whether the caller has been handed a response, which can then no longer be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Delivery {
    Pending,
    Delivered,
}

impl Exchange {
    /// An exchange that has not started. It buffers a body of any size, and takes its transport to
    /// follow redirects unseen.
    #[inline]
    pub fn new(call: Call, method: &str) -> Self {
        Self {
            is_get: method == "GET",
            is_plain_read: redirect::is_plain_read(call.safety(), method),
            call,
            redirects: Redirects::Hidden,
            reading: Reading::Buffered,
            max_size: u64::MAX,
            state: State::Idle,
            hop: Hop::First,
            followed: 0,
            outcome: Outcome::UNCLASSIFIED,
            body: Body::Ended,
            received: 0,
            has_length: false,
            is_accepted: false,
            delivery: Delivery::Pending,
            pieces: None,
            furthest: 0,
        }
    }

    /// Says who follows redirects.
    #[inline]
    pub fn set_redirects(&mut self, redirects: Redirects) {
        self.redirects = redirects;
    }

    /// Says how a success's body is read, and how many bytes of it may be buffered.
    #[inline]
    pub fn set_reading(&mut self, reading: Reading, max_size: u64) {
        self.reading = reading;
        self.max_size = max_size;
    }

    /// Goes on with a download of which an earlier call kept the start.
    pub fn set_download(&mut self, stored: Download, on_change: OnChange) {
        self.furthest = stored.offset();
        self.pieces = Some(Pieces::stored(stored, on_change));
    }

    /// Says that the driver can send no more requests, so that a body which breaks stays broken.
    pub fn stop_resuming(&mut self) {
        self.call.stop_replaying();
    }

    /// The call inside, with its attempts and its effect.
    #[inline]
    pub const fn call(&self) -> &Call {
        &self.call
    }

    /// The call inside, to cancel it or to tell it of progress. Only the exchange polls it, and
    /// reports to it.
    #[inline]
    pub const fn call_mut(&mut self) -> &mut Call {
        &mut self.call
    }

    /// The download that is under way. A request asks for its [`range`](Download::range).
    pub fn download(&self) -> Option<&Download> {
        self.pieces.as_ref().map(|pieces| &pieces.download)
    }

    /// Where in the file the next byte that is kept belongs.
    pub fn offset(&self) -> u64 {
        self.piece().map_or(self.received, |pieces| pieces.download.offset())
    }

    /// How many bytes of earlier responses a driver that buffers must hold on to, for the download
    /// to go on from them. Ask after each `head`, which may have begun the file again.
    #[inline]
    pub fn held(&self) -> u64 {
        self.pieces.as_ref().filter(|_| self.delivery == Delivery::Pending).map_or(0, Pieces::kept)
    }

    /// What the latest response means as far as it has been judged, or what ended the attempt.
    #[inline]
    pub const fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// How many more redirects this attempt may follow.
    #[inline]
    pub const fn redirects_left(&self) -> u32 {
        match self.redirects {
            Redirects::Hidden => 0,
            Redirects::Followed { most } => most.saturating_sub(self.followed),
        }
    }

    /// Whether the body that is being read is a redirect's. A driver that has no use for its
    /// connection can [`end`](Self::end) it at once.
    pub fn is_redirecting(&self) -> bool {
        matches!(self.state, State::Reading(Purpose::Redirect(..)))
    }

    /// Whether a failure's body was left because it was slow, and not because it was long.
    pub fn has_stalled(&self) -> bool {
        self.body == Body::Open && self.received <= ERROR_BYTES
    }

    /// How many of the body's next bytes will be dropped, because the download has them already.
    pub fn skip(&self) -> u64 {
        self.pieces.as_ref().and_then(|pieces| pieces.rest).map_or(0, |rest| rest.skip)
    }

    /// What to do now. `shared` is an [`&Origin`](crate::Origin), an [`Uplink`](crate::Uplink), or
    /// `()` for a call that shares nothing.
    #[inline]
    pub fn poll(&mut self, shared: &mut impl Shared, now: Tick) -> Step {
        let action = loop {
            match self.state {
                State::Idle => break shared.poll(&mut self.call, now),
                State::Concluded => break shared.report(&mut self.call, self.outcome, now),
                State::Judging => return Step::Judge,
                State::Closed if self.body == Body::Ended => return Step::Done,
                State::Closed => return Step::Broken,
                State::Continuing(_) | State::AwaitingHead | State::Reading(_) => {}
            }
            match (self.state, self.time_left(now)) {
                (_, Millis(0)) => self.expire(),
                (State::Continuing(hop), timeout) => return self.send(hop, timeout),
                (State::Reading(_), timeout) => return Step::Read { timeout },
                (_, timeout) => return Step::Sleep(timeout),
            }
        };
        self.state = State::Idle;
        match action {
            Action::Send { timeout, .. } => self.send(Hop::First, timeout),
            Action::Sleep(wait) => Step::Sleep(wait),
            Action::Done if self.body == Body::Open => Step::Deliver,
            Action::Done => Step::Done,
            Action::GiveUp(failure) => Step::GiveUp(failure),
        }
    }

    /// Takes in the head of the response.
    ///
    /// # Errors
    /// If the head ends the attempt.
    #[inline]
    pub fn head(
        &mut self,
        policy: &Policy,
        answer: &Answer<'_, impl Headers + ?Sized>,
        now: Tick,
    ) -> Result<Part, ResponseError> {
        if self.state != State::AwaitingHead {
            return Ok(Part::New);
        }
        self.outcome = policy.classify(self.call.safety(), answer);
        self.body = Body::Open;
        self.has_length = answer.length.is_some();
        if let Some(location) = answer.location {
            if self.redirect(answer.status, location, now)? {
                return Ok(Part::New);
            }
        }
        if let Some(pieces) = &mut self.pieces {
            // A caller who has the start of a file cannot be given a 304 for the rest of it.
            let has_begun = pieces.kept() > 0 || self.delivery == Delivery::Delivered;
            if Download::is_answer(answer.status) || (has_begun && self.outcome.is_success()) {
                match pieces.rejoin(answer) {
                    Ok(()) => {
                        if !self.outcome.is_success() {
                            // A 416 that shows an empty file to be whole.
                            self.outcome = Outcome::SUCCESS;
                        }
                        return self.read_success(answer, now).map(|()| Part::Rest);
                    }
                    Err(error) => self.restart(answer, error, now)?,
                }
            }
        }
        match self.state {
            State::Continuing(_) => {}
            _ if self.outcome.is_success() => self.read_success(answer, now)?,
            _ if is_live(answer.headers) => self.state = State::Judging,
            _ => {
                self.state =
                    State::Reading(Purpose::Failure(Countdown { span: ERROR_TIME, from: now }))
            }
        }
        Ok(Part::New)
    }

    /// Takes in the next `length` bytes of the body, and says which of them to keep. Tell the
    /// call of their [`progress`](Call::progress) too.
    ///
    /// # Errors
    /// If they make a buffered body too large.
    #[inline]
    pub fn received(&mut self, length: usize) -> Result<Range<usize>, ResponseError> {
        let State::Reading(purpose) = self.state else { return Ok(0..0) };
        self.received = self.received.saturating_add(length as u64);
        let kept = self.pieces.as_mut().map_or(0..length, |pieces| pieces.keep(length));
        if self.piece().is_some() && self.offset() > self.furthest {
            self.furthest = self.offset();
            self.call.advanced();
        }
        match purpose {
            Purpose::Whole if self.piece().map_or(self.received, Pieces::kept) > self.max_size => {
                return Err(self.too_large());
            }
            _ if self.piece().is_some_and(Pieces::is_done) => {
                self.stop_reading(purpose, Body::Ended)
            }
            Purpose::Ahead(_) if self.received > self.small() => {
                self.stop_reading(purpose, Body::Open)
            }
            Purpose::Redirect(..) | Purpose::Failure(_) if self.received > ERROR_BYTES => {
                self.stop_reading(purpose, Body::Open);
            }
            _ => {}
        }
        Ok(kept)
    }

    /// Takes in that the body has ended.
    ///
    /// # Errors
    /// If a part of the download is still missing.
    #[inline]
    pub fn end(&mut self) -> Result<(), ResponseError> {
        let State::Reading(purpose) = self.state else { return Ok(()) };
        if self.piece().is_some_and(Pieces::is_short) {
            self.fault(Outcome::transient(Effect::Applied));
            return Err(ResponseError::EndedShort);
        }
        self.stop_reading(purpose, Body::Ended);
        Ok(())
    }

    /// Takes in that the transport has failed, or that the caller has cancelled. Once a head has
    /// arrived, that says what the effect is.
    pub fn fault(&mut self, outcome: Outcome) {
        let State::Reading(purpose) = self.state else {
            if matches!(self.state, State::AwaitingHead | State::Continuing(_)) {
                self.conclude(self.behind_redirects(outcome));
            }
            return;
        };
        let is_cancelled = outcome.verdict == Verdict::Stop(Reason::Cancelled);
        let can_resume = self.piece().is_some() && self.call.is_replayable();
        match purpose {
            // The status has said what matters most.
            Purpose::Redirect(..) | Purpose::Failure(_) if !is_cancelled => {
                self.stop_reading(purpose, Body::Broken);
            }
            Purpose::Stream if !can_resume => self.stop_reading(purpose, Body::Broken),
            _ => {
                self.body = Body::Broken;
                self.conclude(
                    self.behind_redirects(Outcome { effect: self.outcome.effect, ..outcome }),
                );
            }
        }
    }

    /// Takes in that the request could not be given to the transport, as when it got no token or a
    /// hook rejected it.
    pub fn unsent(&mut self, outcome: Outcome) {
        match (self.state, self.hop) {
            (State::AwaitingHead, Hop::First) => self.conclude(outcome),
            // An earlier request of this attempt did leave, so the attempt counts.
            _ if outcome == Outcome::REJECTED => self.fault(Outcome::permanent(Effect::NotApplied)),
            _ => self.fault(outcome),
        }
    }

    /// Takes in the response again, with as much of its body as was read, and what the user's own
    /// rule says of it.
    ///
    /// # Errors
    /// If that rule accepts a failure whose body has broken, or is too large.
    #[inline]
    pub fn judge(
        &mut self,
        policy: &Policy,
        answer: &Answer<'_, impl Headers + ?Sized>,
        advice: Option<Advice>,
        now: Tick,
    ) -> Result<(), ResponseError> {
        if self.state != State::Judging {
            return Ok(());
        }
        let was_success = self.outcome.is_success();
        if !was_success {
            self.outcome = policy.classify(self.call.safety(), answer);
        }
        // No other response can stand in for the rest of a file that the caller is reading.
        let may_accept = self.delivery == Delivery::Pending;
        if let Some(advice) = advice.filter(|&advice| may_accept || advice != Advice::Accept) {
            self.outcome = self.outcome.advised(advice);
        }
        match (was_success, self.outcome.is_success()) {
            (true, true) => self.conclude(self.outcome),
            (false, true) => {
                self.is_accepted = true;
                self.pieces = None;
                return self.read_success(answer, now);
            }
            (_, false) => {
                if let Some(pieces) = self.pieces.as_mut().filter(|_| was_success && may_accept) {
                    pieces.rewind();
                }
                // Whoever lists a status also vouches that no write redirects to its own URL.
                let is_vouched =
                    answer.is_from_own_url && policy.tables.not_applied.contains(&answer.status);
                self.conclude(if is_vouched {
                    self.outcome
                } else {
                    self.behind_redirects(self.outcome)
                });
            }
        }
        Ok(())
    }

    /// Says that the caller, who has the response, asks for more of its body. The time that it took
    /// to ask is not the server's.
    pub fn read_on(&mut self, now: Tick) {
        if self.state == State::Idle && !self.call.is_waiting() {
            self.delivery = Delivery::Delivered;
            self.call.reopen(now);
            self.state = if self.body == Body::Open {
                State::Reading(Purpose::Stream)
            } else {
                State::Closed
            };
        } else if self.state == State::Reading(Purpose::Stream) {
            self.call.restart_timer(now);
        }
    }

    #[inline]
    fn send(&mut self, hop: Hop, timeout: Millis) -> Step {
        self.followed = match hop {
            Hop::First | Hop::Restart => 0,
            Hop::SameOrigin | Hop::OtherOrigin { .. } => self.followed + 1,
        };
        self.hop = hop;
        self.state = State::AwaitingHead;
        self.body = Body::Ended;
        self.received = 0;
        self.is_accepted = false;
        if let Some(pieces) = &mut self.pieces {
            pieces.rest = None;
        }
        Step::Send { hop, timeout }
    }

    /// Follows this response if it is a redirect that may be followed, and says whether it does.
    #[cold]
    fn redirect(
        &mut self,
        status: u16,
        location: Location,
        now: Tick,
    ) -> Result<bool, ResponseError> {
        let Redirects::Followed { most: 1.. } = self.redirects else { return Ok(false) };
        let keeps_body = redirect::keeps_body(status);
        let hop = match (self.hop, location) {
            // Once a chain has left the first origin, it is not trusted even if it comes back.
            (Hop::OtherOrigin { keeps_body: kept }, _) => {
                Hop::OtherOrigin { keeps_body: kept && keeps_body }
            }
            (_, Location::OtherOrigin) => Hop::OtherOrigin { keeps_body },
            (_, Location::SameOrigin) => Hop::SameOrigin,
        };
        if !(self.call.is_replayable()
            && redirect::follows(self.is_plain_read, status, hop == Hop::SameOrigin))
        {
            return Ok(false);
        }
        if self.redirects_left() == 0 {
            self.conclude(Outcome::permanent(self.outcome.effect));
            return Err(ResponseError::TooManyRedirects);
        }
        self.state =
            State::Reading(Purpose::Redirect(hop, Countdown { span: ERROR_TIME, from: now }));
        Ok(true)
    }

    /// Begins the file again after a response that does not continue it, unless the caller has
    /// some of it for good.
    #[cold]
    fn restart(
        &mut self,
        answer: &Answer<'_, impl Headers + ?Sized>,
        error: DownloadError,
        now: Tick,
    ) -> Result<(), ResponseError> {
        let source = self.pieces.take().map(|pieces| pieces.source);
        if self.delivery == Delivery::Delivered || source == Some(Source::Stored(OnChange::Fail)) {
            self.conclude(Outcome::permanent(Effect::Applied));
            return Err(ResponseError::Download(error));
        }
        // Some servers answer a range with a 200.
        let is_part = answer.headers.any_name(|name| is(name, "content-range"));
        if answer.status != 200 || is_part || source == Some(Source::OwnRange) {
            // Nothing has failed, and a call with no retries must get the new file too.
            self.call.restart_timer(now);
            self.state = State::Continuing(Hop::Restart);
        }
        Ok(())
    }

    /// Decides how much of a success's body is part of the attempt.
    #[inline]
    fn read_success(
        &mut self,
        answer: &Answer<'_, impl Headers + ?Sized>,
        now: Tick,
    ) -> Result<(), ResponseError> {
        if self.piece().is_none() {
            self.pieces = None;
        }
        let held = self.held();
        let length = self.piece().and_then(|pieces| pieces.download.missing()).or(answer.length);
        self.has_length = length.is_some();
        let is_small = length.is_some_and(|length| length <= self.small());
        let purpose = match self.reading {
            _ if self.delivery == Delivery::Delivered => Purpose::Stream,
            Reading::Buffered => Purpose::Whole,
            Reading::BufferedIfSmall if is_small || held > 0 => Purpose::Whole,
            Reading::BufferedIfSmall if length.is_none() && !is_live(answer.headers) => {
                Purpose::Ahead(Countdown { span: READ_AHEAD_TIME, from: now })
            }
            Reading::BufferedIfSmall | Reading::Streamed => Purpose::Stream,
        };
        // To fetch a small body again costs less than to be ready to resume each one.
        let is_fetched_again = self.reading == Reading::BufferedIfSmall && is_small;
        if self.pieces.is_none() && self.is_get && !is_fetched_again && !self.is_accepted {
            self.pieces = Pieces::begin(answer);
        }
        let size = held.saturating_add(length.unwrap_or(0)).max(self.received);
        if purpose == Purpose::Whole && size > self.max_size {
            return Err(self.too_large());
        }
        self.state = State::Reading(purpose);
        if self.piece().is_some_and(Pieces::is_done) {
            self.body = Body::Ended;
        }
        match (purpose, self.body) {
            // The attempt ends at the head.
            (Purpose::Stream, _) => self.finish(),
            (_, Body::Open) => {}
            (_, Body::Ended) => self.finish(),
            (_, Body::Broken) => {
                self.fault(Outcome::transient(self.outcome.effect));
                return Err(ResponseError::EndedShort);
            }
        }
        Ok(())
    }

    #[cold]
    fn too_large(&mut self) -> ResponseError {
        self.conclude(Outcome::permanent(self.outcome.effect));
        ResponseError::TooLarge
    }

    /// The time is up.
    #[cold]
    fn expire(&mut self) {
        match self.state {
            State::Reading(
                purpose @ (Purpose::Redirect(..) | Purpose::Failure(_) | Purpose::Ahead(_)),
            ) => {
                self.stop_reading(purpose, Body::Open);
            }
            _ => self.fault(Outcome::timed_out(Effect::Unknown)),
        }
    }

    #[inline]
    fn stop_reading(&mut self, purpose: Purpose, body: Body) {
        self.body = body;
        match purpose {
            Purpose::Redirect(hop, _) => self.state = State::Continuing(hop),
            Purpose::Failure(_) | Purpose::Ahead(_) | Purpose::Whole => self.finish(),
            Purpose::Stream => self.state = State::Closed,
        }
    }

    /// The attempt has read all that it will.
    #[inline]
    fn finish(&mut self) {
        self.state = if self.is_accepted { State::Concluded } else { State::Judging };
    }

    #[inline]
    fn conclude(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        self.state = State::Concluded;
        if !outcome.is_success() && self.delivery == Delivery::Pending {
            // With nothing kept, the next attempt is better off as a plain request.
            self.pieces.take_if(|pieces| {
                pieces.kept() == 0 && !matches!(pieces.source, Source::Stored(_))
            });
        }
    }

    /// Behind a transport that follows redirects, a write's failure may be that of a later hop.
    fn behind_redirects(&self, outcome: Outcome) -> Outcome {
        let is_hidden = self.redirects == Redirects::Hidden && self.call.safety() != Safety::Read;
        if is_hidden && outcome != Outcome::REJECTED {
            outcome.at_least(Effect::Unknown)
        } else {
            outcome
        }
    }

    #[inline]
    fn time_left(&self, now: Tick) -> Millis {
        match self.state {
            // Such as a watch, which may be silent for ever.
            State::Reading(Purpose::Stream) if !self.has_length => self.call.until_deadline(now),
            State::Reading(
                Purpose::Redirect(_, brief) | Purpose::Failure(brief) | Purpose::Ahead(brief),
            ) => self.call.time_left(now).min(Millis(brief.left(now))),
            _ => self.call.time_left(now),
        }
    }

    /// The download, if the latest response is a piece of it.
    #[inline]
    fn piece(&self) -> Option<&Pieces> {
        self.pieces.as_ref().filter(|pieces| pieces.rest.is_some())
    }

    fn small(&self) -> u64 {
        SMALL_BYTES.min(self.max_size)
    }
}
