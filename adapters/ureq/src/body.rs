//! A request body that knows whether it can be sent again.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;
use redrive_std::adapter::Upload;

/// A request body that knows whether it can be sent again.
///
/// Bytes, strings, vectors and `()` convert into it, and are resent without a copy. Borrowed ones
/// are copied once.
pub struct Body(Source);

enum Source {
    None,
    Bytes(Bytes),
    Stream(Cell<Option<Stream>>),
    Rebuilt(Box<dyn Fn() -> io::Result<Body> + Send>),
}

pub(crate) struct Stream {
    reader: Box<dyn Read + Send>,
    pub(crate) length: Option<u64>,
}

/// One attempt's body.
pub(crate) enum Opened {
    None,
    Bytes(Bytes),
    Stream(Stream),
}

impl Body {
    /// A body that is sent once. If that fails, the call gives up as `not_replayable`.
    ///
    /// Without a `length` it goes out in chunks. With one, a reader that gives any other number of
    /// bytes fails the request.
    pub fn stream(reader: impl Read + Send + 'static, length: Option<u64>) -> Self {
        Self(Source::Stream(Cell::new(Some(Stream { reader: Box::new(reader), length }))))
    }

    /// A body that `open` builds anew for each attempt, such as a multipart form.
    ///
    /// If `open` fails, or declares another length than before, the call ends as rejected.
    pub fn rebuilt(open: impl Fn() -> io::Result<Self> + Send + 'static) -> Self {
        Self(Source::Rebuilt(Box::new(open)))
    }

    /// A file, which each attempt opens anew.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::rebuilt(move || {
            let named = |e: io::Error| io::Error::new(e.kind(), format!("{}: {e}", path.display()));
            let file = File::open(&path).map_err(named)?;
            let metadata = file.metadata().map_err(named)?;
            if !metadata.is_file() {
                return Err(named(io::Error::other("not a regular file")));
            }
            Ok(Self::stream(file, Some(metadata.len())))
        })
    }

    pub(crate) fn is_replayable(&self) -> bool {
        !matches!(self.0, Source::Stream(_))
    }

    pub(crate) fn bytes(&self) -> Option<Bytes> {
        match &self.0 {
            Source::None => Some(Bytes::new()),
            Source::Bytes(bytes) => Some(bytes.clone()),
            Source::Stream(_) | Source::Rebuilt(_) => None,
        }
    }

    pub(crate) fn open(&self, upload: &Upload) -> io::Result<Opened> {
        let (opened, length) = match &self.0 {
            Source::Rebuilt(open) => return open()?.open(upload),
            Source::None => (Opened::None, Some(0)),
            // As a stream, it shows its progress.
            Source::Bytes(bytes) if bytes.len() >= Upload::LONG => {
                return Self::stream(io::Cursor::new(bytes.clone()), Some(bytes.len() as u64))
                    .open(upload);
            }
            Source::Bytes(bytes) => (Opened::Bytes(bytes.clone()), Some(bytes.len() as u64)),
            Source::Stream(stream) => {
                let spent =
                    || io::Error::other("the request body is a stream that was already sent");
                let stream = stream.take().ok_or_else(spent)?;
                let length = stream.length;
                (Opened::Stream(stream), length)
            }
        };
        length.map_or(Ok(()), |length| upload.measured(length))?;
        Ok(opened)
    }
}

/// Reads a stream for one attempt, and fails it rather than let it end at the wrong length.
pub(crate) struct Checked<'a> {
    pub(crate) stream: Stream,
    pub(crate) upload: &'a Upload,
    pub(crate) total: u64,
}

impl Read for Checked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Stream { reader, length } = &mut self.stream;
        let count = reader.read(buffer)?;
        self.total += count as u64;
        // ureq stops at the declared length, so a surplus is looked for before the last bytes go.
        let at_length = length.is_some_and(|length| self.total >= length);
        let surplus = if at_length { reader.read(&mut [0])? as u64 } else { 0 };
        if at_length || (count == 0 && !buffer.is_empty()) {
            self.upload.measured(self.total + surplus)?;
        }
        self.upload.advanced(self.total, Instant::now());
        Ok(count)
    }
}

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self(Source::None)
    }
}

macro_rules! from_bytes {
    ($($type:ty),*) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Self {
                Self(Source::Bytes(bytes.into()))
            }
        }
    )*};
}
from_bytes!(Bytes, Vec<u8>, String);

impl<B: AsRef<[u8]> + ?Sized> From<&B> for Body {
    fn from(bytes: &B) -> Self {
        Bytes::copy_from_slice(bytes.as_ref()).into()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("replayable", &self.is_replayable()).finish_non_exhaustive()
    }
}
