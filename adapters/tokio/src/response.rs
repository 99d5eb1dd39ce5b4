//! A response body, of which the attempt may have read the start, and which may be resumed.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt, unfold};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use redrive_std::BoxError;
use redrive_std::adapter::{Rest, Streaming, Transport};
use sync_wrapper::SyncWrapper;

use crate::boxed_body::Boxed;
use crate::timer::Tokio;

type Frames = BoxStream<'static, Result<Frame<Bytes>, BoxError>>;

/// A response body: whatever its attempt read, and then the rest of it, trailers included.
pub struct ResponseBody<B> {
    read: Bytes,
    rest: Tail<B>,
}

enum Tail<B> {
    Ended(Option<Box<HeaderMap>>),
    Broken(BoxError),
    Unread(Boxed<B>),
    /// With how many bytes are left, if that is known.
    Watched(SyncWrapper<Frames>, Option<u64>),
}

/// The frames of a body that goes on through `transport` after a break.
pub fn frames<X: Transport>(
    streaming: Box<Streaming<X::Head, X::Body>>,
    transport: X,
) -> impl Stream<Item = Result<Frame<Bytes>, BoxError>> {
    let state = (streaming, Box::new(transport));
    unfold(state, |(mut streaming, transport)| async {
        let frame = streaming.next::<Tokio>(&*transport).await?;
        Some((frame, (streaming, transport)))
    })
}

impl<B> ResponseBody<B> {
    /// Puts what an attempt read back in front of the rest of the body. Adapters call this.
    ///
    /// `watch` boxes [`frames`](crate::adapter::frames). Only the adapter can, since only there is
    /// that stream known to be `Send`.
    #[inline]
    pub fn rejoin<H>(
        (read, rest): (Bytes, Rest<H, Boxed<B>>),
        watch: impl FnOnce(Box<Streaming<H, Boxed<B>>>) -> Frames,
    ) -> Self
    where
        B: Body<Error: Into<BoxError>>,
    {
        let rest = match rest {
            Rest::Ended(trailers) => Tail::Ended(trailers),
            Rest::Broken(error) => Tail::Broken(error),
            Rest::Unread(body) => Tail::Unread(body),
            Rest::Watched(streaming) => {
                let length = streaming.length();
                Tail::Watched(SyncWrapper::new(watch(streaming)), length)
            }
        };
        Self { read, rest }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { read, rest } = self.get_mut();
        if !read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(read)))));
        }
        match rest {
            Tail::Unread(body) => return Pin::new(body).poll_frame(cx),
            Tail::Watched(frames, left) => {
                if let Some(frame) = ready!(frames.get_mut().poll_next_unpin(cx)) {
                    let length =
                        frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len);
                    *left = left.map(|left| left.saturating_sub(length as u64));
                    return Poll::Ready(Some(frame));
                }
            }
            Tail::Ended(_) | Tail::Broken(_) => {}
        }
        Poll::Ready(match std::mem::replace(rest, Tail::Ended(None)) {
            Tail::Ended(trailers) => trailers.map(|trailers| Ok(Frame::trailers(*trailers))),
            Tail::Broken(error) => Some(Err(error)),
            Tail::Unread(_) | Tail::Watched(..) => None,
        })
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && match &self.rest {
                Tail::Unread(body) => body.is_end_stream(),
                rest => matches!(rest, Tail::Ended(None)),
            }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Tail::Unread(body) => body.size_hint(),
            Tail::Watched(_, Some(left)) => SizeHint::with_exact(*left),
            Tail::Ended(None) => SizeHint::with_exact(0),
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

impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { read: Bytes::new(), rest: Tail::Ended(None) }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
