//! A blocking reader as a response's body.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

/// A blocking reader as a response's body, for a [`Transport`](crate::adapter::Transport).
#[derive(Debug)]
pub struct Reader<R> {
    /// What is left of the body.
    pub reader: R,
    /// How many bytes that is, if the response said.
    pub length: Option<u64>,
}

impl<R: Read + Unpin> Body for Reader<R> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        // Even nothing is read, since that is when a client returns its connection to the pool.
        let mut chunk =
            vec![0; self.length.map_or(16 << 10, |left| left.clamp(1, 64 << 10)) as usize];
        let count = loop {
            match self.reader.read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        self.length = self.length.map(|left| left.saturating_sub(count as u64));
        chunk.truncate(count);
        Poll::Ready((count > 0).then(|| Ok(Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
