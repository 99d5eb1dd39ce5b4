//! A response body that may break off.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

/// The body of a [`FaultyServer`](super::FaultyServer)'s response. It may end in an error.
#[derive(Debug)]
pub struct FaultyBody {
    pub(super) data: Bytes,
    /// How many bytes never come.
    missing: usize,
}

impl FaultyBody {
    pub(super) fn whole(data: Bytes) -> Self {
        Self { data, missing: 0 }
    }

    pub(super) fn half_of(mut data: Bytes) -> Self {
        let missing = data.split_off(data.len() / 2).len();
        Self { data, missing }
    }
}

impl Body for FaultyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, io::Error>>> {
        Poll::Ready(if !self.data.is_empty() {
            Some(Ok(Frame::data(std::mem::take(&mut self.data))))
        } else {
            (self.missing > 0).then(|| Err(io::ErrorKind::UnexpectedEof.into()))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.missing == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.data.len() + self.missing) as u64)
    }
}
