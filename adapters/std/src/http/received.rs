//! A response, as far as it has been read.

use bytes::{Bytes, BytesMut};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE};
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;
use redrive::Download;

use crate::BoxError;

pub(super) struct Received<B> {
    /// Its head, and the part of its body that has not been read.
    pub(super) response: Response<B>,
    /// The part that has.
    pub(super) read: Bytes,
    pub(super) tail: Tail,
}

/// What comes after the part of a body that was read.
pub(super) enum Tail {
    Unread,
    /// Nothing but these trailers, if there are any.
    Ended(Option<Box<HeaderMap>>),
    Broken(BoxError),
}

impl<B: Body> Received<B> {
    #[inline]
    pub(super) fn new(response: Response<B>) -> Self {
        Self { response, read: Bytes::new(), tail: Tail::Unread }
    }

    #[inline]
    pub(super) fn push(&mut self, data: Bytes) {
        // Most bodies come in one piece, which is kept as it is.
        if self.read.is_empty() {
            self.read = data;
            return;
        }
        let mut all = BytesMut::from(std::mem::take(&mut self.read));
        // A length is only a claim, so it is believed up to a point.
        all.reserve(data.len() + self.response.body().size_hint().lower().min(8 << 20) as usize);
        all.extend_from_slice(&data);
        self.read = all.freeze();
    }

    /// Makes this piece of a download look as if its `first` response had never broken.
    pub(super) fn append_to(&mut self, first: Response<Bytes>) {
        let (head, read) = first.into_parts();
        *self.response.status_mut() = head.status;
        *self.response.headers_mut() = head.headers;
        self.read = read;
    }

    /// Makes its head describe what `download` will keep of its body.
    pub(super) fn describe_rest(&mut self, download: &Download) {
        *self.response.status_mut() = StatusCode::PARTIAL_CONTENT;
        let headers = self.response.headers_mut();
        headers.remove(CONTENT_LENGTH);
        headers.remove(CONTENT_RANGE);
        let Some(missing) = download.missing() else { return };
        headers.insert(CONTENT_LENGTH, missing.into());
        if let (Some(length), 1..) = (download.length(), missing) {
            let range =
                format!("bytes {}-{}/{length}", download.offset(), download.offset() + missing - 1);
            headers.extend(range.try_into().ok().map(|range| (CONTENT_RANGE, range)));
        }
    }

    /// The head with the part of the body that was read, and why there is no more if it is not all.
    pub(super) fn into_buffered(self) -> (Response<Bytes>, Option<BoxError>) {
        let short = match self.tail {
            Tail::Ended(_) => None,
            Tail::Unread => Some(cut_short()),
            Tail::Broken(error) => Some(error),
        };
        (self.response.map(|_| self.read), short)
    }
}

pub(super) fn cut_short() -> BoxError {
    "the response's body is too long or slow to keep whole".into()
}
