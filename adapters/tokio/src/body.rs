//! A request body that knows whether it can be sent again.

use std::fmt;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use redrive_std::BoxError;
use redrive_std::adapter::{Timer, Upload};
use sync_wrapper::SyncWrapper;

use crate::timer::Tokio;

/// A long body in memory goes out in slices of this size, so that its progress shows.
const SLICE: usize = 64 << 10;

type Open = dyn Fn() -> Pin<Box<dyn Future<Output = Result<Body, BoxError>> + Send>> + Send + Sync;

/// A request body that knows whether it can be sent again, and shows the progress of an upload.
///
/// Bytes, strings and vectors convert into it, and are resent without a copy. A body that is used
/// up fails its request: it never passes for a short or empty one.
#[derive(Clone, Default)]
pub struct Body {
    source: Source,
    rebuild: Option<Arc<Open>>,
    /// With the bytes that this copy has given.
    upload: Option<(Arc<Upload>, u64)>,
}

#[derive(Clone)]
enum Source {
    Bytes(Bytes),
    Stream(Stream),
    Unopened,
}

/// Clones share one stream, which only the first to read it can have.
struct Stream {
    unclaimed: Arc<Mutex<Option<UnsyncBoxBody<Bytes, BoxError>>>>,
    claimed: Option<SyncWrapper<UnsyncBoxBody<Bytes, BoxError>>>,
    length: Option<u64>,
}

impl Clone for Stream {
    fn clone(&self) -> Self {
        Self { unclaimed: Arc::clone(&self.unclaimed), claimed: None, length: self.length }
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl Body {
    /// A body that is sent once. If that fails, the call gives up as `not_replayable`.
    pub fn stream<B>(body: B) -> Self
    where
        B: HttpBody<Error: Into<BoxError>> + Send + 'static,
    {
        let length = body.size_hint().exact();
        let to_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
        let body = body.map_frame(move |frame| frame.map_data(to_bytes)).map_err(Into::into);
        let unclaimed = Arc::new(Mutex::new(Some(body.boxed_unsync())));
        let source = Source::Stream(Stream { unclaimed, claimed: None, length });
        Self { source, ..Self::default() }
    }

    /// A body that `open` builds anew for each attempt, such as a file.
    ///
    /// If `open` fails, or declares another length than before, the call ends as rejected.
    pub fn rebuilt<B, E, F>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        B: HttpBody<Error: Into<BoxError>> + Send + 'static,
        E: Into<BoxError>,
        F: Future<Output = Result<B, E>> + Send + 'static,
    {
        let rebuild: Arc<Open> = Arc::new(move || {
            let opening = open();
            Box::pin(async { opening.await.map(Self::stream).map_err(Into::into) })
        });
        Self { source: Source::Unopened, rebuild: Some(rebuild), upload: None }
    }

    /// Whether it can be sent more than once.
    pub fn is_replayable(&self) -> bool {
        self.rebuild.is_some() || matches!(self.source, Source::Bytes(_))
    }

    /// The copy for one attempt, which reports to `upload`. Adapters call this.
    ///
    /// # Errors
    /// If it cannot be rebuilt, or its length differs from an earlier attempt's.
    pub async fn open(&self, upload: &Arc<Upload>) -> Result<Self, BoxError> {
        let source = match &self.rebuild {
            Some(open) => open().await?.source,
            None => self.source.clone(),
        };
        let upload = Some((Arc::clone(upload), 0));
        let body = Self { source, rebuild: self.rebuild.clone(), upload };
        if let (Some(length), Some((upload, _))) = (body.size_hint().exact(), &body.upload) {
            upload.measured(length)?;
        }
        Ok(body)
    }

    /// Its bytes, if they are in memory.
    pub fn bytes(&self) -> Option<&Bytes> {
        match &self.source {
            Source::Bytes(bytes) => Some(bytes),
            Source::Stream(_) | Source::Unopened => None,
        }
    }
}

/// The bytes of a body that gives them all in its first frame, as `Full` and `String` do.
pub fn in_memory(body: impl HttpBody) -> Option<Bytes> {
    let length = body.size_hint().exact()?;
    let bytes = match pin!(body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(frame)) => {
            let mut data = frame.ok()?.into_data().ok()?;
            data.copy_to_bytes(data.remaining())
        }
        Poll::Ready(None) | Poll::Pending => Bytes::new(),
    };
    (bytes.len() as u64 == length).then_some(bytes)
}

type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

impl Source {
    fn poll(&mut self, cx: &mut Context<'_>) -> Polled {
        let unusable = match self {
            Self::Bytes(bytes) => {
                let slice = if bytes.len() >= 2 * SLICE { SLICE } else { bytes.len() };
                return Poll::Ready((slice > 0).then(|| Ok(Frame::data(bytes.split_to(slice)))));
            }
            Self::Stream(Stream { unclaimed, claimed, length }) => {
                if claimed.is_none() {
                    let mut unclaimed = unclaimed.lock().unwrap_or_else(PoisonError::into_inner);
                    *claimed = unclaimed.take().map(SyncWrapper::new);
                }
                if let Some(body) = claimed {
                    let body = body.get_mut();
                    let frame = ready!(Pin::new(&mut *body).poll_frame(cx));
                    *length = length.and(body.size_hint().exact());
                    return Poll::Ready(frame);
                }
                "the request body is a stream that was already sent"
            }
            Self::Unopened => "a rebuilt request body can be sent only through redrive",
        };
        Poll::Ready(Some(Err(unusable.into())))
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let frame = ready!(self.source.poll(cx));
        match (&mut self.upload, &frame) {
            (Some((upload, total)), Some(Ok(frame))) => {
                *total += frame.data_ref().map_or(0, |data| data.len() as u64);
                upload.advanced(*total, Tokio::now());
            }
            (Some((upload, total)), None) => upload.measured(*total)?,
            _ => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.bytes().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        let length = match &self.source {
            Source::Bytes(bytes) => Some(bytes.len() as u64),
            Source::Stream(stream) => stream.length,
            Source::Unopened => None,
        };
        length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self { source: Source::Bytes(bytes), ..Self::default() }
    }
}

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::default()
    }
}

macro_rules! from_bytes {
    ($($type:ty),*) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Self {
                Bytes::from(bytes).into()
            }
        }
    )*};
}
from_bytes!(Vec<u8>, String, &'static str, &'static [u8]);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("replayable", &self.is_replayable()).finish_non_exhaustive()
    }
}
