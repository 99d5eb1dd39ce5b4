//! The driver for a body that is larger than the buffer, and goes on from where it broke.

use core::fmt::{self, Write};
use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Download, DownloadError, Effect, Key, Rejoin, Tick};
use reqwless::request::Method;

use super::connect::Connect;
use super::exchange::Break;
use super::head::Head;
use super::inbox::Inbox;
use super::message::{Message, Window};
use super::problem::Problem;
use super::request::Request;
use super::stopped::Stopped;
use crate::attempt::Attempt;
use crate::options::Options;
use crate::retry::Retry;
use crate::sharing::Sharing;

/// The next bytes of a file. See [`Retry::download`].
#[non_exhaustive]
pub struct Piece<'a> {
    /// Where in the file they belong. At 0 the file begins, or begins again: whatever was stored
    /// is then void. Any other piece follows the one before, and is of the same version.
    pub offset: u64,
    /// A multiple of [`Piece::ALIGN`] bytes, unless they end the file.
    pub bytes: &'a [u8],
    /// What names this version of the file, if it can be resumed. With the count of bytes that
    /// have been stored, it is what [`Download::stored`] needs after a reboot.
    pub validator: Option<&'a [u8]>,
}

impl Piece<'_> {
    /// Flash is written in words of up to this many bytes, so a piece can go straight into it.
    pub const ALIGN: usize = 32;
}

impl fmt::Debug for Piece<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Piece({} bytes at {})", self.bytes.len(), self.offset)
    }
}

/// How far the file has been handed over.
struct Position {
    /// `None` while it could not be resumed.
    download: Option<Download>,
    offset: u64,
    /// The furthest offset in this call. Fetching the same bytes again is no progress.
    furthest: u64,
    /// Which bytes are still wanted of the response that is being read.
    wanted: Rejoin,
}

const ALL: Rejoin = Rejoin { skip: 0, take: u64::MAX };

/// What a piece ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    NotYet,
    /// The server sent less than the rest of the file.
    OfResponse,
    OfFile,
}

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Streams a response's body through `buffer` into `store`, and gives its length. That is
    /// `None` for a 204 or 304, which have no body.
    ///
    /// A GET that breaks goes on from where it stood, and an attempt that advanced uses up no
    /// retry. `stored` is what an earlier download left. If the file has changed, or has no strong
    /// validator, it begins again at offset 0. The buffer must hold the response's head.
    ///
    /// # Errors
    /// When the call gives up, or `store` fails.
    pub async fn download<'buffer, X: Future, E, S>(
        &mut self,
        client: &mut impl Connect,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>>,
        stored: Option<Download>,
        buffer: &'buffer mut [u8],
        mut store: impl AsyncFnMut(&Piece<'_>) -> Result<(), S>,
    ) -> Result<Option<u64>, Stopped<'buffer, S>> {
        let Request { message, options: Options { terms, cancel }, mut hook } = request;
        let (key, cancel) = (terms.key.map(Key::as_bytes), pin!(cancel));
        let inbox = Inbox::new(buffer, message.method == Method::HEAD);
        let mut exchange = self.start_request(&message, key, terms, cancel, inbox);
        if message.header("range").or(message.header("if-range")).is_some() {
            exchange.run.reject(Problem::OwnRange);
        }
        let is_get = message.method == Method::GET;
        let mut position = Position::new(stored.filter(|_| is_get));
        loop {
            if let Some(failure) = exchange.begin(&mut hook).await {
                return Err(Stopped::Call(exchange.into_error(failure)));
            }
            let mut client = client.client();
            let Some(mut connection) = exchange.open(&mut client, message.url).await else {
                continue;
            };
            let is_resumed = position.download.is_some();
            // The head is looked at first, since the body then pushes it out.
            let mut ended =
                exchange.converse(&mut connection, |to| position.ask(&message, to), |_| true).await;
            let status = match (&ended, exchange.inbox.status()) {
                (Ok(()), Some(204 | 304)) if exchange.is_in_body() => {
                    exchange.run.succeeded();
                    return Ok(None);
                }
                (Ok(()), Some(status)) if exchange.is_in_body() => status,
                // Its head says that the file has changed, so its body need not fit or arrive.
                (Ok(()) | Err(Break::TimedOut | Break::Problem(_)), Some(status @ 400..))
                    if is_resumed && Download::is_answer(status) =>
                {
                    status
                }
                _ => {
                    exchange.conclude(ended);
                    continue;
                }
            };
            if let Err(error) =
                position.join(status, exchange.inbox.head(), exchange.path(), is_get)
            {
                if is_resumed {
                    // Nothing has failed, and a device with no retries must get the new file too.
                    exchange.ask_again();
                } else {
                    exchange.broke(Break::Problem(Problem::Download(error)), Effect::Applied);
                }
                continue;
            }
            let broken = loop {
                let (count, end) = position.next_piece(&mut exchange.inbox);
                // An empty file, too, must void what was stored.
                if count > 0 || (end == End::OfFile && position.offset == 0) {
                    let bytes = exchange.inbox.body().get(..count).unwrap_or_default();
                    let validator = position.download.as_ref().map(Download::validator);
                    let piece = Piece { offset: position.offset, bytes, validator };
                    store(&piece).await.map_err(Stopped::Storage)?;
                    // The time that the storage took is not the server's.
                    exchange.run.read_clock();
                    exchange.run.call.restart_timer(exchange.run.began);
                    exchange.run.timeout = exchange.run.call.time_left(exchange.run.began);
                }
                exchange.inbox.discard(count);
                if position.advance(count as u64) {
                    exchange.run.call.advanced();
                }
                match (end, ended) {
                    (End::OfFile, _) => {
                        exchange.run.succeeded();
                        return Ok(Some(position.offset));
                    }
                    (_, Err(broken)) => break broken,
                    (End::OfResponse, _) => break Break::Problem(Problem::CUT),
                    (End::NotYet, _) => {}
                }
                let is_full =
                    |inbox: &Inbox<'_>| inbox.is_full() && inbox.body().len() >= Piece::ALIGN;
                ended = exchange.converse(&mut connection, |_| {}, is_full).await;
            };
            exchange.broke(broken, Effect::Applied);
        }
    }
}

impl Position {
    fn new(download: Option<Download>) -> Self {
        let offset = download.as_ref().map_or(0, Download::offset);
        Self { download, offset, furthest: 0, wanted: ALL }
    }

    fn ask(&self, message: &Message<'_>, head: &mut Window<'_>) {
        head.header("connection", b"close");
        if let Some(download) = &self.download {
            for name in download.conditions().iter().filter(|name| message.header(name).is_none()) {
                head.header(name, download.validator());
            }
            head.header("range", &[]);
            let _ = write!(head, "{}", download.range());
        }
    }

    /// Finds which bytes of this response come next. If none continue the file, it begins again.
    fn join(
        &mut self,
        status: u16,
        head: Head<'_>,
        path: &[u8],
        is_get: bool,
    ) -> Result<(), DownloadError> {
        let rejoin = self
            .download
            .as_mut()
            .map(|download| download.locate(path).and_then(|()| download.rejoin(status, &head)));
        self.wanted = match rejoin.unwrap_or(Err(DownloadError::WrongRange)) {
            Ok(rejoin) => rejoin,
            Err(refusal) => {
                (self.download, self.offset) = (None, 0);
                // Only the whole file can begin it, and some servers answer a range with a 200.
                let is_part = rejoin.is_some() && head.values("content-range").next().is_some();
                if matches!(status, 206 | 412 | 416) || is_part {
                    return Err(refusal);
                }
                self.download = Download::begin(status, &head).filter(|_| is_get);
                self.download.as_mut().map_or(Ok(()), |download| download.locate(path))?;
                ALL
            }
        };
        Ok(())
    }

    /// Leaves the next piece at the start of `inbox`, and gives its length.
    fn next_piece(&mut self, inbox: &mut Inbox<'_>) -> (usize, End) {
        let skipped = self.wanted.skip.min(inbox.body().len() as u64);
        self.wanted.skip -= skipped;
        inbox.discard(skipped as usize);

        let count = self.wanted.take.min(inbox.body().len() as u64);
        let is_short = self.download.clone().is_some_and(|mut download| {
            download.advance(count);
            download.is_short()
        });
        let end = match (count == self.wanted.take, inbox.is_whole()) {
            (false, false) => End::NotYet,
            _ if is_short || self.wanted.skip > 0 => End::OfResponse,
            _ => return (count as usize, End::OfFile),
        };
        // Odd bytes wait for the next read, or are fetched again.
        (count as usize / Piece::ALIGN * Piece::ALIGN, end)
    }

    /// Says whether that is progress which the next attempt can build on.
    fn advance(&mut self, count: u64) -> bool {
        self.offset += count;
        self.wanted.take -= count;
        let Some(download) = &mut self.download else { return false };
        download.advance(count);
        let is_progress = self.offset > self.furthest;
        self.furthest = self.furthest.max(self.offset);
        is_progress
    }
}
