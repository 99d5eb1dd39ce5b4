//! A keyed request's body, which is read to its end before the handler starts: into memory if it
//! is small and there is room, and otherwise into a file that has no name.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as HttpBody, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout};

use super::body::{Body, BoxError, Unread};

/// The largest body that stays in memory.
const SMALL: u64 = 2 << 20;
/// How many bytes start the stall timeout anew. One byte would let a trickle go on for ever.
const PROGRESS: u64 = 4096;
const PIECE: usize = 128 << 10;

/// The limits on uploads, and what all of them hold at the moment.
#[derive(Clone)]
pub(super) struct Spool {
    pub(super) max_request: u64,
    pub(super) stall_timeout: Duration,
    pub(super) upload_timeout: Duration,
    pub(super) folder: Option<PathBuf>,
    pub(super) max_memory: u64,
    pub(super) max_disk: u64,
    in_memory: Arc<AtomicU64>,
    on_disk: Arc<AtomicU64>,
}

/// Why a body was not taken in.
pub(super) enum Untaken {
    Unread(Unread),
    /// Other bodies hold all the room that there is.
    Crowded,
    Disk(io::Error),
}

pub(super) struct Upload {
    content: Content,
    pub(super) len: u64,
    trailers: HeaderMap,
    _share: Share,
}

enum Content {
    Memory(Bytes),
    File(Mutex<File>),
}

/// Bytes that are counted in a total until this is dropped.
struct Share(Arc<AtomicU64>, u64);

impl Default for Spool {
    fn default() -> Self {
        Self {
            max_request: 256 << 20,
            stall_timeout: Duration::from_secs(30),
            upload_timeout: Duration::from_secs(60 * 60),
            folder: None,
            max_memory: 64 << 20,
            max_disk: 2 << 30,
            in_memory: Arc::default(),
            on_disk: Arc::default(),
        }
    }
}

impl Spool {
    pub(super) async fn take(&self, body: Body) -> Result<Upload, Untaken> {
        if body.size_hint().lower() > self.max_request {
            return Err(Unread::TooLarge.into());
        }
        let may_be_small = body.size_hint().lower() <= SMALL;
        let now = Instant::now();
        let trailers = HeaderMap::new();
        let mut source =
            Source { spool: self, body, trailers, len: 0, started: now, progress: (now, 0) };
        let mut memory = Share(self.in_memory.clone(), 0);
        // Most bodies are one frame, which is never copied.
        let (mut first, mut joined) = (Bytes::new(), Vec::new());
        while let Some(data) = source.next().await? {
            if !(may_be_small && source.len <= SMALL && memory.grow(source.len, self.max_memory)) {
                let read = [first, joined.into(), data];
                return Box::pin(self.spill(source, read, memory)).await;
            }
            if first.is_empty() && joined.is_empty() {
                first = data;
            } else {
                joined.extend_from_slice(&std::mem::take(&mut first));
                joined.extend_from_slice(&data);
            }
        }
        let content = Content::Memory(if joined.is_empty() { first } else { joined.into() });
        Ok(Upload { content, len: source.len, trailers: source.trailers, _share: memory })
    }

    async fn spill(
        &self,
        mut source: Source<'_>,
        read: [Bytes; 3],
        memory: Share,
    ) -> Result<Upload, Untaken> {
        // One body of the largest size always fits.
        let (mut disk, max_disk) =
            (Share(self.on_disk.clone(), 0), self.max_disk.max(self.max_request));
        let mut claim = |len| disk.grow(len, max_disk).then_some(()).ok_or(Untaken::Crowded);
        claim(source.len)?;
        let folder = self.folder.clone().unwrap_or_else(std::env::temp_dir);
        let mut file = off_thread(move || {
            let (mut file, _memory) = (tempfile::tempfile_in(folder)?, memory);
            read.iter().try_for_each(|data| file.write_all(data)).map(|()| file)
        })
        .await?;
        while let Some(data) = source.next().await? {
            claim(source.len)?;
            file = off_thread(move || file.write_all(&data).map(|()| file)).await?;
        }
        let content = Content::File(file.into());
        Ok(Upload { content, len: source.len, trailers: source.trailers, _share: disk })
    }
}

pub(super) async fn off_thread<T: Send + 'static>(
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(job).await?
}

/// A body's data, within the limits on its size and time.
struct Source<'a> {
    spool: &'a Spool,
    body: Body,
    trailers: HeaderMap,
    len: u64,
    started: Instant,
    /// When the stall timeout last began, and the length then.
    progress: (Instant, u64),
}

impl Source<'_> {
    async fn next(&mut self) -> Result<Option<Bytes>, Unread> {
        while !self.body.is_end_stream() {
            let now = Instant::now();
            if self.len - self.progress.1 >= PROGRESS {
                self.progress = (now, self.len);
            }
            let left = (self.spool.stall_timeout.saturating_sub(now - self.progress.0))
                .min(self.spool.upload_timeout.saturating_sub(now - self.started));
            let frame = timeout(left, self.body.frame()).await.map_err(|_| Unread::TooSlow)?;
            match frame.transpose().map_err(Unread::Broken)?.map(Frame::into_data) {
                None => break,
                Some(Err(other)) => self.trailers.extend(other.into_trailers().unwrap_or_default()),
                Some(Ok(data)) => {
                    self.len += data.len() as u64;
                    let fits = self.len <= self.spool.max_request;
                    return if fits { Ok(Some(data)) } else { Err(Unread::TooLarge) };
                }
            }
        }
        Ok(None)
    }
}

impl Upload {
    pub(super) fn in_memory(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Memory(bytes) => Some(bytes),
            Content::File(_) => None,
        }
    }

    /// Gives `read` the body from its start. It blocks if the body is in a file.
    pub(super) fn read<T>(
        &self,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        match &self.content {
            Content::Memory(bytes) => read(&mut &bytes[..]),
            Content::File(file) => {
                at(file, 0, |file| read(&mut BufReader::with_capacity(PIECE, file)))
            }
        }
    }

    /// The body as its handler gets it.
    pub(super) fn into_body(self: Arc<Self>) -> Body {
        let trailers = self.trailers.clone();
        Body::streamed(Again { upload: self, sent: 0, reading: None, trailers })
    }

    fn piece(&self, offset: u64) -> io::Result<Bytes> {
        match &self.content {
            Content::Memory(bytes) => Ok(bytes.slice(offset as usize..)),
            Content::File(file) => {
                let mut piece = vec![0; (self.len - offset).min(PIECE as u64) as usize];
                at(file, offset, |file| file.read_exact(&mut piece)).map(|()| piece.into())
            }
        }
    }
}

fn at<T>(
    file: &Mutex<File>,
    offset: u64,
    read: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(offset))?;
    read(&mut file)
}

struct Again {
    upload: Arc<Upload>,
    sent: u64,
    reading: Option<JoinHandle<io::Result<Bytes>>>,
    trailers: HeaderMap,
}

impl HttpBody for Again {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { upload, sent, reading, trailers } = &mut *self;
        if *sent == upload.len {
            let trailers = (!trailers.is_empty()).then(|| std::mem::take(trailers));
            return Poll::Ready(trailers.map(Frame::trailers).map(Ok));
        }
        let piece = if upload.in_memory().is_some() {
            upload.piece(*sent)?
        } else {
            let (upload, offset) = (upload.clone(), *sent);
            let task = reading.get_or_insert_with(|| spawn_blocking(move || upload.piece(offset)));
            let piece = ready!(Pin::new(task).poll(cx));
            *reading = None;
            piece??
        };
        *sent += piece.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.sent == self.upload.len && self.trailers.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let (left, mut hint) = (self.upload.len - self.sent, SizeHint::new());
        hint.set_lower(left);
        if self.trailers.is_empty() {
            hint.set_upper(left);
        }
        hint
    }
}

impl Share {
    /// Grows to `bytes`, unless that would take the total over `limit`.
    fn grow(&mut self, bytes: u64, limit: u64) -> bool {
        let add = |total: u64| Some(total + bytes - self.1).filter(|total| *total <= limit);
        self.0.fetch_update(Relaxed, Relaxed, add).map(|_| self.1 = bytes).is_ok()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl From<Unread> for Untaken {
    fn from(why: Unread) -> Self {
        Self::Unread(why)
    }
}

impl From<io::Error> for Untaken {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}
