//! The driver for one HTTP request.

use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Key, Tick};
use reqwless::request::Method;

use super::connect::Connect;
use super::driver::Body;
use super::inbox::Inbox;
use super::problem::Problem;
use super::request::Request;
use super::response::Response;
use crate::attempt::Attempt;
use crate::error::Error;
use crate::options::Options;
use crate::retry::Retry;
use crate::sharing::Sharing;

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Sends a request, each attempt on a new connection, and reads the response into `buffer`.
    ///
    /// The buffer must hold the head and the body of a success. An error is cut to fit. A
    /// redirect to another origin is not followed: it comes back as the error's response.
    ///
    /// # Errors
    /// When the call gives up. That includes every status that is no success.
    pub fn send<'buffer, X: Future, E>(
        &mut self,
        client: &mut impl Connect,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>>,
        buffer: &'buffer mut [u8],
    ) -> impl Future<Output = Result<Response<'buffer>, Error<Problem, Response<'buffer>>>> {
        // The future of an `async fn` would hold each argument twice.
        let Request { message, options: Options { terms, cancel }, mut hook } = request;
        async move {
            let (key, cancel) = (terms.key.map(Key::as_bytes), pin!(cancel));
            let inbox = Inbox::new(buffer, message.method == Method::HEAD);
            let mut driver = self.start_request(&message, key, terms, cancel, inbox);
            loop {
                match driver.until_send(&mut hook).await {
                    Some(Ok(())) => return Ok(driver.into_response()),
                    Some(Err(failure)) => return Err(driver.into_error(failure)),
                    None => {}
                }
                let mut client = client.client();
                if let Some(mut connection) = driver.open(&mut client, message.url).await {
                    driver
                        .ask(
                            &mut connection,
                            |_, to| to.header("connection", b"close"),
                            Body::Returned,
                        )
                        .await;
                    driver.read(&mut connection, Body::Returned, |_| false).await;
                }
            }
        }
    }
}
