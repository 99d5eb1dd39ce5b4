//! An open connection, with the part of the caller's buffer that its bytes pass through.

use embedded_io_async::{Error, ErrorKind, Read, Write};

use super::url::Url;

pub(super) struct Link<'b, S> {
    pub(super) stream: S,
    pub(super) url: Url<'b>,
    pub(super) room: &'b mut [u8],
}

/// One operation on a stream. Having one place that awaits them all saves flash.
pub(super) enum Io<'a> {
    Write(&'a [u8]),
    Flush,
    Read(&'a mut [u8]),
}

impl Io<'_> {
    /// Gives how many bytes moved.
    pub(super) async fn on(self, stream: &mut (impl Read + Write)) -> Result<usize, ErrorKind> {
        let moved = match self {
            Self::Write(bytes) => match stream.write(bytes).await {
                Ok(0) => return Err(ErrorKind::WriteZero),
                written => written,
            },
            Self::Flush => stream.flush().await.map(|()| 0),
            Self::Read(room) => stream.read(room).await,
        };
        moved.map_err(|error| error.kind())
    }
}
