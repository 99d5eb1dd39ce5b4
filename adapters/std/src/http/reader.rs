//! A blocking reader as a response's body.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};

/// A blocking reader as a response's body, for a [`Transport`](crate::adapter::Transport).
#[derive(Debug)]
pub struct Reader<R> {
    /// What is left of the body.
    pub reader: R,
    length: Option<u64>,
    /// What the next read goes into.
    room: BytesMut,
}

impl<R> Reader<R> {
    /// `length` is how many bytes `reader` will give, if the response said.
    pub fn new(reader: R, length: Option<u64>) -> Self {
        Self { reader, length, room: BytesMut::new() }
    }
}

impl<R: Read + Unpin> Body for Reader<R> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { reader, length, room } = &mut *self;
        // Even nothing is read, since that is when a client returns its connection to the pool.
        let wanted = length.map_or(16 << 10, |left| left.clamp(1, 64 << 10)) as usize;
        if room.len() * 4 < wanted {
            room.resize(wanted, 0);
        }
        let count = loop {
            match reader.read(room) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => break result?,
            }
        };
        *length = length.map(|left| left.saturating_sub(count as u64));
        Poll::Ready((count > 0).then(|| Ok(Frame::data(room.split_to(count).freeze()))))
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
