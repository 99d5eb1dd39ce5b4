//! A call whose response's body is with the caller.

use std::{fmt, io};

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use redrive::{Step, TimeLimit};

use super::driver::HttpCall;
use super::head::Head;
use super::received::{Received, Tail};
use super::send::conclude;
use super::transport::Transport;
use crate::BoxError;
use crate::setup::Setup;
use crate::timer::Timer;

/// The rest of a body, which is held to its call's time limits and resumed after a break.
pub struct Streaming<H, B> {
    setup: Setup,
    http_call: HttpCall<H, B>,
    length: Option<u64>,
    is_over: bool,
}

impl<H, B: Body> Streaming<H, B> {
    /// A body with no declared length, such as a watch, is limited only by its own call's deadline,
    /// and not by one that a client's policy sets for all calls.
    pub(super) fn is_needed(http_call: &HttpCall<H, B>, body: &B) -> bool {
        body.size_hint().exact().is_some()
            || http_call.exchange.download().is_some()
            || http_call.run.options.extras.as_ref().is_some_and(|extras| extras.deadline.is_some())
    }

    pub(super) fn new(setup: &Setup, mut http_call: HttpCall<H, B>) -> Box<Self> {
        if let Some(extras) = &mut http_call.run.options.extras {
            // What a snapshot says of the call is no longer true of its rest.
            extras.save = None;
        }
        Box::new(Self { setup: setup.clone(), http_call, length: None, is_over: false })
    }

    pub(super) fn over(mut self: Box<Self>, body: B) -> Box<Self> {
        let exchange = &self.http_call.exchange;
        self.length = match exchange.download().filter(|_| exchange.outcome().is_success()) {
            Some(download) => download.missing(),
            None => body.size_hint().exact(),
        };
        self.http_call.response = Some(Received::new(Response::new(body)));
        self.http_call.is_streaming = true;
        self
    }

    /// How many bytes it has, if that is known.
    pub fn length(&self) -> Option<u64> {
        self.length
    }

    /// Says that the transport which [`Streaming::next`] is given cannot send.
    pub fn stop_resuming(&mut self) {
        self.http_call.exchange.stop_resuming();
    }
}

impl<H: Head, B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Streaming<H, B> {
    /// The next frame. After a break, the rest is asked for through `transport`.
    pub async fn next<T: Timer>(
        &mut self,
        transport: &impl Transport<Head = H, Body = B>,
    ) -> Option<Result<Frame<Bytes>, BoxError>> {
        let Self { setup, http_call, is_over, .. } = self;
        while !*is_over {
            // Each turn begins when the caller asks, or when a new response has been delivered.
            http_call.run.clock.set(T::now());
            http_call.exchange.read_on(http_call.run.clock.tick);
            let step = http_call.advance::<T>(setup, transport).await;
            *is_over = !matches!(step, Step::Read { .. } | Step::Deliver);
            match (step, &mut http_call.response) {
                (Step::Deliver, _) => http_call.is_streaming = true,
                (Step::Read { .. }, Some(Received { read, .. })) => {
                    return Some(Ok(Frame::data(std::mem::take(read))));
                }
                (Step::Done, Some(Received { tail: Tail::Ended(trailers), .. })) => {
                    return Some(Ok(Frame::trailers(*trailers.take()?)));
                }
                (Step::Broken, _) => return Some(Err(broken(http_call))),
                (Step::GiveUp(failure), _) => {
                    return conclude(http_call, Some(failure), true)
                        .err()
                        .map(|error| Err(error.into()));
                }
                _ => {}
            }
        }
        None
    }
}

fn broken<H, B>(HttpCall { exchange, run, .. }: &mut HttpCall<H, B>) -> BoxError {
    if let Some(error) = run.error.take().filter(|_| run.is_error_current) {
        return error.0;
    }
    let text = match exchange.call().limit_at(run.clock.tick) {
        TimeLimit::DefaultTimeout(time) | TimeLimit::AttemptTimeout(time) => {
            format!("the response's body timed out: it was silent for {time}")
        }
        limit => format!("the response's body timed out at {limit}"),
    };
    io::Error::new(io::ErrorKind::TimedOut, text).into()
}

impl<H, B> fmt::Debug for Streaming<H, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").field("length", &self.length).finish_non_exhaustive()
    }
}
