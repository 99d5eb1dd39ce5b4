//! The driver for one HTTP request.

use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Headers, Tick};

use super::connect::Connect;
use super::problem::Problem;
use super::request::Request;
use super::response::Response;
use super::transfer::Body;
use crate::attempt::Attempt;
use crate::error::Error;
use crate::options::Options;
use crate::retry::Retry;
use crate::sharing::Sharing;

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Sends a request, each attempt on a new connection, and reads the response into `buffer`.
    ///
    /// The buffer must hold a success's body, the headers that the rules read, and any URL that a
    /// redirect leads to. Other headers are [kept if there is room](Response::header). An error is
    /// cut to fit. A redirect that is not followed comes back as the error's response.
    ///
    /// # Errors
    /// When the call gives up. That includes every status that is no success.
    pub fn send<'buffer, L: Connect, X: Future, H: Headers, E>(
        &mut self,
        client: &mut L,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<H, E>>,
        buffer: &'buffer mut [u8],
    ) -> impl Future<Output = Result<Response<'buffer>, Error<Problem, Response<'buffer>>>> {
        // The future of an `async fn` would hold each argument twice.
        let Request { message, options: Options { settings, cancel }, mut hook } = request;
        async move {
            let cancel = pin!(cancel);
            let mut driver = self.start_request(&message, settings, cancel, L::SCHEMES);
            loop {
                match driver.until_send(&mut hook, buffer).await {
                    Some(Ok(())) => return Ok(driver.response(buffer)),
                    Some(Err(failure)) => return Err(driver.into_error(failure, buffer)),
                    None => {}
                }
                if let Some(mut link) = driver.open(client, message.url, buffer).await {
                    driver.ask(&mut link, |_, to| to.close(), |answer, _| answer).await;
                    driver.read(&mut link, Body::Needed, |_| false).await;
                }
            }
        }
    }
}
