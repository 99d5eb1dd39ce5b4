//! The driver for a queue of keyed writes, which share a connection.

use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Headers, Step, Tick};

use super::Stopped;
use super::connect::Connect;
use super::request::Request;
use super::transfer::Body;
use crate::attempt::Attempt;
use crate::options::Options;
use crate::queue::Queue;
use crate::retry::Retry;
use crate::sharing::Sharing;

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Sends each write in `queue` as `request` with that write's key and body, and removes it
    /// once the server has accepted it. The server must honour keys.
    ///
    /// Each write is a [resumable](Options::resumable) call of its own. They follow each other on
    /// one connection, which is safe because a key makes a lost request repeatable. `buffer` must
    /// hold a status line; the rest of a success is not needed, but one that does not fit costs
    /// the connection.
    ///
    /// # Errors
    /// At the first call that gives up. Its write stays in the queue, and the next drain tries it
    /// again unless its key has expired. If the error has no
    /// [`retry_in`](crate::Error::retry_in), that will fail the same way until the cause is mended.
    pub async fn drain<'buffer, L: Connect, Q: Queue, X: Future, H: Headers, E>(
        &mut self,
        client: &mut L,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<H, E>>,
        queue: &mut Q,
        buffer: &'buffer mut [u8],
    ) -> Result<(), Stopped<'buffer, Q::Error>> {
        let Request { message: template, options: Options { mut settings, cancel }, mut hook } =
            request;
        let (mut cancel, mut may_reuse) = (pin!(cancel), true);

        let Some(first) = queue.peek().await.map_err(Stopped::Storage)? else { return Ok(()) };
        let mut message = template.with_body(first.body);
        let mut driver = self.start_request(
            &message,
            settings.of_queued(first.key),
            cancel.as_mut(),
            L::SCHEMES,
        );
        // The connection borrows the client, so it lives in the outer loop, and calls in the inner.
        let failure = 'connections: loop {
            if let Some(Err(failure)) = driver.until_send(&mut hook, buffer).await {
                break failure;
            }
            let Some(mut link) = driver.open(client, template.url, buffer).await else { continue };
            for earlier in 0u32.. {
                driver.ask(&mut link, |_, _| {}, |answer, _| answer).await;
                driver.read(&mut link, Body::Ignored, |_| false).await;
                if driver.step() != Step::Done {
                    // A server that hangs up after every answer would cost each write a retry.
                    may_reuse &= earlier != 1 || driver.inbox.status().is_some();
                    break;
                }
                let is_reused = may_reuse && driver.can_reuse(link.room);
                drop(driver);

                queue.pop().await.map_err(Stopped::Storage)?;
                let Some(next) = queue.peek().await.map_err(Stopped::Storage)? else {
                    return Ok(());
                };
                message = template.with_body(next.body);
                let settings = settings.of_queued(next.key);
                driver = self.start_request(&message, settings, cancel.as_mut(), L::SCHEMES);
                if !is_reused {
                    break;
                }
                if let Some(Err(failure)) = driver.until_send(&mut hook, link.room).await {
                    break 'connections failure;
                }
            }
        };
        Err(Stopped::Call(driver.into_error(failure, buffer)))
    }
}
