//! Bodies that have been read, wholly or in part.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

/// A request or response body that has passed through [`Idempotency`](super::Idempotency).
#[derive(Default)]
pub struct Body {
    pub(super) data: Bytes,
    pub(super) trailers: HeaderMap,
    /// What has not been read. It follows `data`.
    rest: Option<UnsyncBoxBody<Bytes, BoxError>>,
}

/// Why reading stopped short of a body's end.
pub(super) enum Unread {
    TooLarge,
    TooSlow,
    Broken(BoxError),
}

impl Body {
    pub(super) fn whole(data: Bytes, trailers: HeaderMap) -> Self {
        Self { data, trailers, rest: None }
    }

    pub(super) fn streamed<B>(body: B) -> Self
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self { rest: Some(body.map_err(Into::into).boxed_unsync()), ..Self::default() }
    }

    /// Reads a streamed body into `data`, up to its end, `limit` bytes, or `out_of_time`. Unless
    /// it broke, it yields the same bytes afterwards as it would have before.
    pub(super) async fn read(
        &mut self,
        limit: usize,
        out_of_time: impl Future<Output = ()>,
    ) -> Result<(), Unread> {
        let Some(rest) = &mut self.rest else { return Ok(()) };
        if rest.size_hint().lower() > limit as u64 {
            return Err(Unread::TooLarge);
        }
        // Most bodies are one frame, which stays in `data` and is never copied.
        let mut joined = Vec::new();
        let frames = async {
            while let Some(frame) = rest.frame().await {
                match frame.map_err(Unread::Broken)?.into_data() {
                    Ok(data) if self.data.is_empty() && joined.is_empty() => self.data = data,
                    Ok(data) => {
                        joined.extend_from_slice(&std::mem::take(&mut self.data));
                        joined.extend_from_slice(&data);
                    }
                    Err(other) => self.trailers.extend(other.into_trailers().unwrap_or_default()),
                }
                if self.data.len() + joined.len() > limit {
                    return Err(Unread::TooLarge);
                }
            }
            Ok(())
        };
        let read = tokio::select! {
            biased;
            read = frames => read,
            () = out_of_time => Err(Unread::TooSlow),
        };
        if !joined.is_empty() {
            self.data = joined.into();
        }
        read.inspect(|()| self.rest = None)
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.data)))));
        }
        if !self.trailers.is_empty() {
            return Poll::Ready(Some(Ok(Frame::trailers(std::mem::take(&mut self.trailers)))));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| Pin::new(rest).poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty()
            && self.trailers.is_empty()
            && self.rest.as_ref().is_none_or(HttpBody::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(SizeHint::with_exact(0), HttpBody::size_hint);
        let read = self.data.len() as u64;
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(read));
        // With an exact size, HTTP/1.1 would send a Content-Length and have no place for trailers.
        if let Some(upper) = rest.upper().filter(|_| self.trailers.is_empty()) {
            hint.set_upper(upper.saturating_add(read));
        }
        hint
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
