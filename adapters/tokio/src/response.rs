//! A response body, of which the attempt may have read the start, and which may be resumed.

use std::fmt;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use redrive_std::BoxError;
use redrive_std::adapter::{Received, Rest, Streaming, Timer, Transport};
use tokio::time::Sleep;

use crate::piped::Piped;
use crate::timer::Tokio;

type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// A response body: whatever its attempt read, and then the rest of it, trailers included.
pub struct ResponseBody<B> {
    read: Bytes,
    rest: Rest,
    unread: Option<Piped<B>>,
    /// The mutex is never locked: it only makes the body `Sync`.
    watch: Option<Box<Mutex<Watch<B>>>>,
}

type Resumed<B> = (Box<Streaming>, Box<dyn Resume<B>>, Result<Piped<B>, BoxError>);

/// A transport that a body owns.
trait Resume<B>: Send {
    fn resume(
        self: Box<Self>,
        streaming: Box<Streaming>,
        error: Option<BoxError>,
    ) -> Pin<Box<dyn Future<Output = Resumed<B>> + Send>>;
}

/// Asks for the rest of a body. An adapter writes it, since only there is the future known to be
/// `Send`.
pub type Reopen<X, B> =
    for<'a> fn(
        &'a mut Streaming,
        &'a X,
        Option<BoxError>,
    ) -> Pin<Box<dyn Future<Output = Result<Piped<B>, BoxError>> + Send + 'a>>;

impl<B: 'static, X: Transport + Send + Sync + 'static> Resume<B> for (X, Reopen<X, B>) {
    fn resume(
        self: Box<Self>,
        mut streaming: Box<Streaming>,
        error: Option<BoxError>,
    ) -> Pin<Box<dyn Future<Output = Resumed<B>> + Send>> {
        Box::pin(async move {
            let result = self.1(&mut streaming, &self.0, error).await;
            (streaming, self as _, result)
        })
    }
}

struct Watch<B> {
    state: State<B>,
    /// What is left of the length that the first response declared.
    left: Option<u64>,
    /// Since when the caller has been waiting.
    since: Option<Instant>,
    /// It is not moved by each piece that arrives, but only when it rings too early.
    alarm: Option<Pin<Box<Sleep>>>,
}

enum State<B> {
    Reading(Box<Streaming>, Option<Box<dyn Resume<B>>>),
    Resuming(Pin<Box<dyn Future<Output = Resumed<B>> + Send>>),
    Over,
}

impl<B: Body<Error: Into<BoxError>>> ResponseBody<B> {
    /// Puts what an attempt read back in front of the rest of the body. Adapters call this.
    #[inline]
    pub fn rejoin(
        received: Received<Piped<B>>,
        streaming: Option<Box<Streaming>>,
    ) -> Response<Self> {
        let Received { response, body: mut read, rest } = received;
        response.map(|unread| {
            let watch = streaming.map(|mut streaming| {
                read = read.slice(streaming.keep(read.len()));
                let left = streaming.length();
                Box::new(Mutex::new(Watch {
                    state: State::Reading(streaming, None),
                    left,
                    since: None,
                    alarm: None,
                }))
            });
            Self { unread: matches!(rest, Rest::Unread).then_some(unread), read, rest, watch }
        })
    }

    /// Lets a download go on through `transport` after a break. Adapters call this.
    #[inline]
    pub fn resume_with<X>(&mut self, transport: impl FnOnce() -> X, reopen: Reopen<X, B>)
    where
        B: 'static,
        X: Transport + Send + Sync + 'static,
    {
        if let Some(Watch { state: State::Reading(_, resume), .. }) = unlock(&mut self.watch) {
            *resume = Some(Box::new((transport(), reopen)));
        }
    }
}

fn unlock<T>(held: &mut Option<Box<Mutex<T>>>) -> Option<&mut T> {
    Some(held.as_mut()?.get_mut().unwrap_or_else(PoisonError::into_inner))
}

impl<B: Body<Error: Into<BoxError>>> Watch<B> {
    fn poll(&mut self, unread: &mut Option<Piped<B>>, cx: &mut Context<'_>) -> Polled {
        loop {
            let (streaming, body) = match (&mut self.state, &mut *unread) {
                (State::Resuming(resuming), _) => {
                    let (streaming, resume, result) = ready!(resuming.as_mut().poll(cx));
                    self.state = State::Over;
                    *unread = Some(result?);
                    self.state = State::Reading(streaming, Some(resume));
                    continue;
                }
                (State::Reading(streaming, _), Some(body)) if !streaming.is_done() => {
                    (streaming, body)
                }
                _ => return Poll::Ready(None),
            };
            let error = match Pin::new(body).poll_frame(cx) {
                Poll::Ready(Some(Ok(frame))) => {
                    self.since = None;
                    let frame = frame.map_data(|data| data.slice(streaming.keep(data.len())));
                    let length = frame.data_ref().map(Bytes::len);
                    if length == Some(0) {
                        continue;
                    }
                    self.left =
                        self.left.map(|left| left.saturating_sub(length.unwrap_or(0) as u64));
                    return Poll::Ready(Some(Ok(frame)));
                }
                Poll::Ready(None) if !streaming.is_short() => return Poll::Ready(None),
                Poll::Ready(end) => end.and_then(Result::err),
                Poll::Pending => {
                    let until =
                        streaming.limit(*self.since.get_or_insert_with(Tokio::now)).until().into();
                    let alarm =
                        self.alarm.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(until)));
                    ready!(alarm.as_mut().poll(cx));
                    if alarm.deadline() < until {
                        alarm.as_mut().reset(until);
                        continue;
                    }
                    Some(streaming.silent(Tokio::now()))
                }
            };
            (*unread, self.since, self.alarm) = (None, None, None);
            match std::mem::replace(&mut self.state, State::Over) {
                State::Reading(streaming, Some(resume)) => {
                    self.state = State::Resuming(resume.resume(streaming, error))
                }
                _ => {
                    return Poll::Ready(Some(Err(
                        error.unwrap_or_else(|| "the response's body ended short".into())
                    )));
                }
            }
        }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { read, rest, unread, watch } = self.get_mut();
        if !read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(read)))));
        }
        match (unlock(watch), unread) {
            (Some(watch), unread) => watch.poll(unread, cx),
            (None, Some(unread)) => Pin::new(unread).poll_frame(cx),
            (None, None) => Poll::Ready(match std::mem::replace(rest, Rest::Ended(None)) {
                Rest::Ended(trailers) => trailers.map(|trailers| Ok(Frame::trailers(*trailers))),
                Rest::Broken(error) => Some(Err(error)),
                Rest::Unread => None,
            }),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && match (&self.rest, &self.unread) {
                (Rest::Unread, Some(unread)) => {
                    self.size_hint().exact() == Some(0) && unread.is_end_stream()
                }
                (rest, _) => matches!(rest, Rest::Ended(None)),
            }
    }

    fn size_hint(&self) -> SizeHint {
        let left = self
            .watch
            .as_ref()
            .map(|watch| watch.lock().unwrap_or_else(PoisonError::into_inner).left);
        let rest = match (left, &self.unread, &self.rest) {
            (Some(left), ..) => left.map_or_else(SizeHint::default, SizeHint::with_exact),
            (_, Some(unread), _) => unread.size_hint(),
            (.., Rest::Ended(None)) => SizeHint::with_exact(0),
            // An exact length would let a reader stop before the error or the trailers, and would
            // make HTTP/1.1 send a `Content-Length`, which leaves no place for either.
            _ => SizeHint::default(),
        };
        let (read, mut hint) = (self.read.len() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(read));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(read));
        }
        hint
    }
}

impl<B> ResponseBody<B> {
    #[inline]
    pub(crate) fn whole(read: Bytes) -> Self {
        Self { read, rest: Rest::Ended(None), unread: None, watch: None }
    }
}

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::whole(Bytes::new())
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
