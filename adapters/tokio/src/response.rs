//! A response body, of which the attempt may have read the start.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http::response::Parts;
use http::{Extensions, HeaderMap, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use redrive_std::BoxError;
use redrive_std::adapter::{Incoming, Limit, Received, Rest};

/// A response body: whatever its attempt read, and then the rest of it, trailers included.
pub struct ResponseBody<B> {
    read: Bytes,
    /// Boxed, because it must move after it has been polled.
    unread: Option<Pin<Box<B>>>,
    /// What came after the data, if the attempt read that far.
    end: Option<Result<Box<HeaderMap>, BoxError>>,
}

impl<B: Body> ResponseBody<B> {
    /// Puts what an attempt read back in front of the rest of the body. Adapters call this.
    pub fn rejoin(read: Vec<u8>, rest: Rest, unread: B) -> Self {
        Self::new(unread).after(read, rest)
    }

    fn new(body: B) -> Self {
        let unread = (!body.is_end_stream()).then(|| Box::pin(body));
        Self { read: Bytes::new(), unread, end: None }
    }

    fn after(mut self, read: Vec<u8>, rest: Rest) -> Self {
        self.read = read.into();
        match rest {
            // A body that declared no data may still have trailers.
            Rest::Ended if self.read.is_empty() => {}
            Rest::Unread => {}
            Rest::Ended => self.unread = None,
            Rest::Broken(error) => (self.unread, self.end) = (None, Some(Err(error))),
        }
        self
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))));
        }
        if let Some(unread) = &mut self.unread {
            let to_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
            match ready!(unread.as_mut().poll_frame(cx)) {
                Some(Ok(frame)) => return Poll::Ready(Some(Ok(frame.map_data(to_bytes)))),
                Some(Err(error)) => return Poll::Ready(Some(Err(error.into()))),
                None => self.unread = None,
            }
        }
        Poll::Ready(self.end.take().map(|end| end.map(|trailers| Frame::trailers(*trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && self.end.is_none()
            && self.unread.as_ref().is_none_or(|unread| unread.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match (&self.unread, &self.end) {
            (Some(unread), _) => unread.size_hint(),
            // An exact length would let a reader stop before the error or the trailers, and would
            // make HTTP/1.1 send a `Content-Length`, which leaves no place for either.
            (None, Some(_)) => SizeHint::default(),
            (None, None) => SizeHint::with_exact(0),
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
        Self { read: Bytes::new(), unread: None, end: None }
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

/// A response while its attempt has it.
pub(crate) struct Arrived<B>(Response<ResponseBody<B>>);

impl<B: Body> Arrived<B> {
    pub(crate) fn new(response: Response<B>) -> Self {
        Self(response.map(ResponseBody::new))
    }

    pub(crate) fn rejoin(received: Received<Self>) -> Response<ResponseBody<B>> {
        received.response.0.map(|body| body.after(received.body, received.rest))
    }
}

impl<B: Body<Error: Into<BoxError>>> Incoming for Arrived<B> {
    fn status(&self) -> StatusCode {
        self.0.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.0.headers()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.0.extensions_mut()
    }

    fn length(&self) -> Option<u64> {
        self.0.body().size_hint().exact()
    }

    async fn read(&mut self, into: &mut Vec<u8>, most: usize, _: &Limit) -> Result<(), BoxError> {
        let ResponseBody { unread, end, .. } = self.0.body_mut();
        poll_fn(|cx| {
            while let Some(body) = unread.as_mut().filter(|_| into.len() <= most) {
                match ready!(body.as_mut().poll_frame(cx)).transpose().map_err(Into::into)? {
                    Some(frame) => match frame.into_data() {
                        Ok(data) => into.put(data),
                        Err(frame) => *end = frame.into_trailers().ok().map(Box::new).map(Ok),
                    },
                    None => *unread = None,
                }
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    fn into_head(self) -> Parts {
        self.0.into_parts().0
    }
}
