//! The driver for a queue of keyed writes, which share a connection.

use core::fmt;
use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Safety, Step, Tick};
use reqwless::request::Method;

use super::connect::Connect;
use super::driver::Body;
use super::inbox::Inbox;
use super::request::Request;
use super::stopped::Stopped;
use crate::attempt::Attempt;
use crate::options::Options;
use crate::retry::Retry;
use crate::sharing::Sharing;

/// Writes that wait to be sent, oldest first. See [`Retry::drain`].
#[expect(async_fn_in_trait, reason = "as in embedded-hal-async, no future needs to be Send")]
pub trait Queue {
    /// A failure of its storage.
    type Error;

    /// The oldest write, which stays in the queue.
    ///
    /// # Errors
    /// If the storage fails.
    async fn peek(&mut self) -> Result<Option<Queued<'_>>, Self::Error>;

    /// Removes the oldest write, which the server has accepted.
    ///
    /// # Errors
    /// If the storage fails.
    async fn pop(&mut self) -> Result<(), Self::Error>;
}

/// One write in a [`Queue`].
#[derive(Clone, Copy)]
pub struct Queued<'a> {
    /// The text of its [`Key`](crate::Key), which was stored with it.
    pub key: &'a [u8],
    /// Its request's body.
    pub body: &'a [u8],
}

impl fmt::Debug for Queued<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queued({})", self.key.escape_ascii())
    }
}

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
    pub async fn drain<'buffer, Q: Queue, X: Future, E>(
        &mut self,
        client: &mut impl Connect,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>>,
        queue: &mut Q,
        buffer: &'buffer mut [u8],
    ) -> Result<(), Stopped<'buffer, Q::Error>> {
        let Request { message: template, options, mut hook } = request;
        let Options { mut terms, cancel } = options.resumable();
        terms.safety = Some(Safety::Keyed);
        let (mut cancel, mut may_reuse) = (pin!(cancel), true);

        let Some(first) = queue.peek().await.map_err(Stopped::Storage)? else { return Ok(()) };
        let mut message = template.with_body(first.body);
        let inbox = Inbox::new(buffer, template.method == Method::HEAD);
        let mut driver =
            self.start_request(&message, Some(first.key), terms, cancel.as_mut(), inbox);
        // The connection borrows the client, so it lives in the outer loop, and calls in the inner.
        loop {
            if let Some(Err(failure)) = driver.until_send(&mut hook).await {
                return Err(Stopped::Call(driver.into_error(failure)));
            }
            let mut client = client.client();
            let Some(mut connection) = driver.open(&mut client, template.url).await else {
                continue;
            };
            for earlier in 0u32.. {
                driver.ask(&mut connection, |_, _| {}, Body::Ignored).await;
                driver.read(&mut connection, Body::Ignored, |_| false).await;
                if driver.step() != Step::Done {
                    // A server that hangs up after every answer would cost each write a retry.
                    may_reuse &= earlier != 1 || driver.inbox.status().is_some();
                    break;
                }
                let is_reused = may_reuse && driver.inbox.leaves_connection_clean();
                let (mut inbox, terms) = (driver.inbox, driver.run.terms);
                inbox.clear();

                queue.pop().await.map_err(Stopped::Storage)?;
                let Some(next) = queue.peek().await.map_err(Stopped::Storage)? else {
                    return Ok(());
                };
                message = template.with_body(next.body);
                driver =
                    self.start_request(&message, Some(next.key), terms, cancel.as_mut(), inbox);
                if !is_reused {
                    break;
                }
                if let Some(Err(failure)) = driver.until_send(&mut hook).await {
                    return Err(Stopped::Call(driver.into_error(failure)));
                }
            }
        }
    }
}
