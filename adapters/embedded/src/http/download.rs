//! The driver for a body that is larger than the buffer, and goes on from where it broke.

use core::fmt::{self, Write};
use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{
    Answer, Download, DownloadError, Effect, Exchange, Headers, OnChange, Part, Step, Tick,
};

use super::Stopped;
use super::connect::Connect;
use super::driver::{Break, Driver};
use super::head::Head;
use super::message::Message;
use super::problem::Problem;
use super::request::Request;
use super::transfer::Body;
use super::url::Url;
use super::window::Window;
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

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Streams a response's body through `buffer` into `store`, and gives its length. That is
    /// `None` for a 202, 204 or 304, which have no file to give.
    ///
    /// A GET that breaks goes on from where it stood, and an attempt that advanced uses up no
    /// retry. `stored` is what an earlier download left. If the file has changed, or has no strong
    /// validator, it begins again at offset 0. The buffer must hold the headers that the rules
    /// read, and any URL that a redirect leads to.
    ///
    /// # Errors
    /// When the call gives up, or `store` fails.
    pub async fn download<'buffer, L: Connect, X: Future, H: Headers, E, S>(
        &mut self,
        client: &mut L,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<H, E>>,
        stored: Option<Download>,
        buffer: &'buffer mut [u8],
        mut store: impl AsyncFnMut(&Piece<'_>) -> Result<(), S>,
    ) -> Result<Option<u64>, Stopped<'buffer, S>> {
        let Request { message, options: Options { settings, cancel }, mut hook } = request;
        let cancel = pin!(cancel);
        let mut driver = self.start_request(&message, settings, cancel, L::SCHEMES);
        if message.header("range").or(message.header("if-range")).is_some() {
            driver.run.reject(Problem::OwnRange);
        }
        if let Some(stored) = stored.filter(|_| message.method == "GET") {
            driver.exchange.set_download(stored, OnChange::Restart);
        }
        loop {
            match driver.until_send(&mut hook, buffer).await {
                Some(Ok(())) => break,
                Some(Err(failure)) => {
                    return Err(Stopped::Call(driver.into_error(failure, buffer)));
                }
                None => {}
            }
            let Some(mut link) = driver.open(client, message.url, buffer).await else {
                continue;
            };
            let part =
                driver.ask(&mut link, |exchange, to| ask(&message, exchange, to), resumable).await;
            let is_file = driver.inbox.status() != Some(202);
            if matches!(driver.step(), Step::Read { .. }) && driver.exchange.outcome().is_success()
            {
                // Only the whole file can begin it.
                if part == Part::New && driver.inbox.status() == Some(206) {
                    driver.fault(
                        Break::Problem(Problem::Download(DownloadError::WrongRange)),
                        Effect::Applied,
                    );
                }
                // The body needs the head's room.
                driver.inbox.discard(link.room, 0);
            }
            let size = link.room.len();
            let body = if is_file { Body::Needed } else { Body::Ignored };
            while driver
                .read(&mut link, body, |driver| is_file && driver.next_piece(size) > 0)
                .await
            {
                let count = driver.next_piece(size);
                if driver.exchange.skip() == 0 {
                    store(&driver.piece(link.room, count)).await.map_err(Stopped::Storage)?;
                }
                driver.consume(link.room, count);
            }
        }
        if matches!(driver.inbox.status(), Some(202 | 204 | 304)) {
            return Ok(None);
        }
        // An empty file, too, must void what was stored.
        if driver.exchange.offset() == 0 {
            store(&driver.piece(&[], 0)).await.map_err(Stopped::Storage)?;
        }
        Ok(Some(driver.exchange.offset()))
    }
}

fn resumable<'a>(answer: Answer<'a, Head<'a>>, url: Url<'a>) -> Answer<'a, Head<'a>> {
    answer.resumable_at(Some(url.target().as_bytes()))
}

fn ask(message: &Message<'_>, exchange: &Exchange, head: &mut Window<'_>) {
    head.close();
    if let Some(download) = exchange.download() {
        for name in download.conditions().iter().filter(|name| message.header(name).is_none()) {
            head.header(name.as_bytes(), download.validator());
        }
        head.header(b"range", &[]);
        let _ = write!(head, "{}", download.range());
    }
}

impl<R, X, H> Driver<'_, '_, R, X, H> {
    /// How many bytes at the start of a room of `size` are ready to be skipped, or else to be stored.
    fn next_piece(&self, size: usize) -> usize {
        let (inbox, arrived) = (&self.inbox, self.inbox.arrived() as u64);
        if self.exchange.skip() > 0 {
            return arrived.min(self.exchange.skip()) as usize;
        }
        match self.exchange.download().and_then(Download::missing) {
            Some(missing) if missing <= arrived => missing as usize,
            None if inbox.is_whole() => arrived as usize,
            // Odd bytes wait for the next read, or are fetched again.
            _ if arrived == size as u64 || inbox.is_whole() || self.broken.is_some() => {
                arrived as usize / Piece::ALIGN * Piece::ALIGN
            }
            _ => 0,
        }
    }

    fn piece<'p>(&'p self, room: &'p [u8], count: usize) -> Piece<'p> {
        let bytes = self.inbox.body(room).get(..count).unwrap_or_default();
        let validator = self.exchange.download().map(Download::validator);
        Piece { offset: self.exchange.offset(), bytes, validator }
    }
}
