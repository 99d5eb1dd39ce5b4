//! A call whose response's body is with the caller: how long that may be silent, and how it goes on
//! after a break.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use http::Method;
use http_body::Body;
use redrive::{Action, Effect, Millis, Outcome};
use web_time::Instant;

use super::attempt::Fetch;
use super::joint::Joint;
use super::limit::Limit;
use super::received::{Received, Rest};
use super::transport::Transport;
use crate::cause::Own;
use crate::origins::Name;
use crate::run::{Run, Terms};
use crate::setup::Setup;
use crate::timer::Timer;
use crate::{BoxError, Error, Options, Reading};

/// A call whose response's body is with the caller.
///
/// An adapter passes each piece of the body through [`Streaming::keep`], and waits for the next no
/// longer than [`Streaming::limit`] allows. When the body ends or breaks, it asks
/// [`Streaming::resume`] for another.
pub struct Streaming {
    run: Run,
    /// A body with no declared length, such as a watch, may be silent for ever.
    has_length: bool,
    length: Option<u64>,
    resumable: Option<(Setup, Options, Fetch)>,
}

impl Streaming {
    #[inline]
    pub(super) fn after<B: Body>(
        setup: &Setup,
        options: &Options,
        fetch: &mut Fetch,
        run: Run,
        received: &Received<B>,
        end: Action,
    ) -> Option<Box<Self>> {
        matches!(received.rest, Rest::Unread)
            .then(|| Self::new(setup, options, fetch, run, received, end))?
    }

    fn new<B: Body>(
        setup: &Setup,
        options: &Options,
        fetch: &mut Fetch,
        run: Run,
        Received { response, .. }: &Received<B>,
        end: Action,
    ) -> Option<Box<Self>> {
        let length = response.body().size_hint().exact();
        // A stored download may have to skip a part of this body.
        let (has_length, length) = (length.is_some(), length.filter(|_| fetch.joint.is_none()));
        let is_download = fetch.head.method == Method::GET && fetch.replayable;
        let begin = || Joint::begin(&fetch.head.uri, response).filter(|_| is_download);
        let joint = fetch.joint.take().or_else(begin).filter(|_| end == Action::Done);
        let resumable = joint.map(|joint| {
            let head = fetch.head.clone();
            let (joint, bearer, upload) = (Some(joint), fetch.bearer.clone(), fetch.upload.take());
            let fetch = Fetch {
                head,
                joint,
                bearer,
                upload,
                reading: Reading::Streamed,
                error: None,
                ..*fetch
            };
            // What a snapshot says of the call is no longer true of its rest.
            let mut options = options.clone();
            options.rare.iter_mut().for_each(|rare| rare.save = None);
            (setup.clone(), options, fetch)
        });
        let has_own_deadline = options.rare.as_ref().is_some_and(|rare| rare.deadline.is_some());
        (has_length || has_own_deadline || resumable.is_some())
            .then(|| Box::new(Self { run, has_length, length, resumable }))
    }

    /// How many bytes the caller will get after those that the attempt read, if that is known.
    pub fn length(&self) -> Option<u64> {
        self.length
    }

    /// How long the caller may be kept waiting, from `now`, for more of the body.
    pub fn limit(&self, now: Instant) -> Limit {
        let (call, tick, silence) = (&self.run.call, self.run.clock.tick(now), self.silence());
        let left = call.until_deadline(tick).min(silence);
        Limit::new(call, tick, now, left)
    }

    fn silence(&self) -> Millis {
        match self.has_length {
            true => match self.run.call.limit_at(self.run.clock.latest) {
                redrive::TimeLimit::DefaultTimeout(time)
                | redrive::TimeLimit::AttemptTimeout(time) => time,
                _ => Millis::MAX,
            },
            false => Millis(u32::MAX),
        }
    }

    /// The error of a body that was silent until its limit passed, at `now`.
    pub fn silent(&self, now: Instant) -> BoxError {
        let text = match self.run.call.until_deadline(self.run.clock.tick(now)) {
            Millis(0) => "the response's body timed out at the deadline".into(),
            _ => format!("the response's body timed out: it was silent for {}", self.silence()),
        };
        std::io::Error::new(std::io::ErrorKind::TimedOut, text).into()
    }

    /// Which of the body's next `length` bytes are the caller's.
    #[inline]
    pub fn keep(&mut self, length: usize) -> Range<usize> {
        let joint = self.resumable.as_mut().and_then(|(.., fetch)| fetch.joint.as_mut());
        joint.map_or(0..length, |joint| joint.keep(length))
    }

    /// Whether the caller has all that it asked for, whatever else the body holds.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.joint().is_some_and(Joint::is_done)
    }

    /// Whether bytes are known to be missing, so that the body's end is a break.
    pub fn is_short(&self) -> bool {
        self.joint().is_some_and(|joint| joint.download.is_short())
    }

    #[inline]
    fn joint(&self) -> Option<&Joint> {
        self.resumable.as_ref()?.2.joint.as_deref()
    }

    /// The rest of a body that broke with `error`, or that ended short.
    ///
    /// # Errors
    /// That error if the body cannot be resumed, and an [`Error`] if trying to fails.
    pub async fn resume<T: Timer, X: Transport>(
        &mut self,
        transport: &X,
        error: Option<BoxError>,
    ) -> Result<X::Body, BoxError> {
        let error = error.unwrap_or_else(|| "the response's body ended short".into());
        let Some((setup, options, fetch)) = &mut self.resumable else { return Err(error) };
        let (config, run, now) = (&*setup.retry.0, &mut self.run, T::now());
        let terms = Terms {
            config,
            options,
            origin: Some(config.origins.lease(Name::of_request(&fetch.head))),
        };
        (fetch.error, fetch.erred) = (Some(Own(error)), true);
        run.call.reopen(run.clock.tick(now));
        let first =
            (fetch.failed(&terms, run, Outcome::transient(Effect::Applied), None, now), now);
        let mut last = None;
        let end =
            fetch.drive::<T, X>((setup, &terms, transport), run, first, &mut last, None).await;
        match last {
            // Any other success, such as a 304, was not checked against the download.
            Some(Received { response, .. }) if end == Action::Done => {
                match response.status().as_u16() {
                    200 | 206 => Ok(response.into_body()),
                    status => {
                        Err(format!("a request for the rest of the body got status {status}")
                            .into())
                    }
                }
            }
            last => {
                let response = last.map(|last| last.response.map(|_| Bytes::new()));
                Err(Error::new(
                    run.finish(end, None, None, |_| None),
                    run.cut.take(),
                    fetch.error.take(),
                    response,
                )
                .into())
            }
        }
    }
}

impl fmt::Debug for Streaming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").finish_non_exhaustive()
    }
}
