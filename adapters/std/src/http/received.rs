//! A response, as far as its attempt read it.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Response};
use http_body::Body;

use super::limit::Limit;
use super::transport::Transport;
use crate::BoxError;
use crate::timer::Timer;

pub(super) const CUT_SHORT: &str = "the response's body is too long or slow to keep whole";

/// A response, as far as its attempt read it.
pub struct Received<B> {
    /// Its head, and the part of its body that was not read.
    pub response: Response<B>,
    /// The part that was read.
    pub body: Bytes,
    /// What comes after that part.
    pub rest: Rest,
}

/// What comes after the part of a body that was read.
#[derive(Debug)]
pub enum Rest {
    /// Nothing but these trailers, if there are any.
    Ended(Option<Box<HeaderMap>>),
    /// More, which is still in the response.
    Unread,
    /// An error.
    Broken(BoxError),
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Received<B> {
    /// Reads on until the body ends or breaks, or more than `most` bytes are held. It is false if
    /// `limit` came first. `renews` says whether progress moves the limit, and `bound` is the
    /// transport's.
    #[inline]
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    pub(super) fn read<T: Timer>(
        &mut self,
        most: usize,
        limit: &Limit,
        renews: bool,
        bound: impl Fn(&mut B, &Limit),
    ) -> impl Future<Output = bool> {
        async move {
            // Most bodies come in one piece, which is kept as it is.
            let (mut joined, mut unrewarded) = (None::<BytesMut>, 0);
            let reading = poll_fn(|cx| {
                let Self { response, body, rest } = self;
                let unread = response.body_mut();
                while matches!(rest, Rest::Unread)
                    && joined.as_ref().map_or(body.len(), BytesMut::len) <= most
                {
                    bound(unread, limit);
                    let Poll::Ready(frame) = Pin::new(&mut *unread).poll_frame(cx) else {
                        return Poll::Pending;
                    };
                    let data = match frame.map(|frame| frame.map(|frame| frame.into_data())) {
                        Some(Ok(Ok(data))) => data,
                        Some(Err(_)) if T::BLOCKS && limit.left(T::now()).is_none() => {
                            return Poll::Ready(false);
                        }
                        end => {
                            *rest = match end {
                                Some(Err(error)) => Rest::Broken(error.into()),
                                Some(Ok(Err(frame))) => {
                                    Rest::Ended(frame.into_trailers().ok().map(Box::new))
                                }
                                _ => Rest::Ended(None),
                            };
                            break;
                        }
                    };
                    unrewarded += data.len();
                    if renews && unrewarded >= redrive::Call::PROGRESS_BYTES {
                        limit.progressed(T::now());
                        unrewarded = 0;
                    }
                    if body.is_empty() {
                        *body = data;
                    } else {
                        let joined = joined.get_or_insert_with(|| {
                            // A length is only a claim, so it is believed up to a point.
                            let claimed = unread.size_hint().lower().min(most.min(8 << 20) as u64);
                            let mut all =
                                BytesMut::with_capacity(body.len() + data.len() + claimed as usize);
                            all.extend_from_slice(body);
                            all
                        });
                        joined.extend_from_slice(&data);
                    }
                }
                Poll::Ready(true)
            });
            let in_time = limit.bound::<T, _>(reading).await.unwrap_or(false);
            if let Some(joined) = joined {
                self.body = joined.freeze();
            }
            in_time
        }
    }

    /// Reads a failed response's body, to keep its connection and to find an error code. Its status
    /// has said what matters most, so a body that is slow, long or broken is no error.
    pub(super) async fn drain<T: Timer, X: Transport<Body = B>>(&mut self, limit: &Limit) {
        let limit = limit.capped(redrive::body::ERROR_TIME, T::now());
        self.read::<T>(redrive::body::ERROR_BYTES, &limit, false, X::bound).await;
    }
}

impl<B> Received<B> {
    /// A response of which nothing has been read.
    #[inline]
    pub fn new(response: Response<B>) -> Self {
        Self { response, body: Bytes::new(), rest: Rest::Unread }
    }

    /// The head with the part of the body that was read, and why there is no more if it is not all.
    pub fn into_buffered(self) -> (Response<Bytes>, Option<BoxError>) {
        let short = match self.rest {
            Rest::Ended(_) => None,
            Rest::Unread => Some(CUT_SHORT.into()),
            Rest::Broken(error) => Some(error),
        };
        (self.response.map(|_| self.body), short)
    }
}

impl<B> fmt::Debug for Received<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received").field("rest", &self.rest).finish_non_exhaustive()
    }
}
