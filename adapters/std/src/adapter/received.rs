//! A response as far as it was read, and what a caller is given of it.

use std::fmt;
use std::pin::pin;

use http::Response;
use redrive::Reason;

use super::{Incoming, Limit, Timer};
use crate::ended::Ended;
use crate::{BoxError, Error, Report};

pub(super) const CUT_SHORT: &str = "the response's body is too long or slow to keep whole";

/// A response, as far as its attempt read it.
pub struct Received<R> {
    /// Its head, and the part of its body that was not read.
    pub response: R,
    /// The part that was read.
    pub body: Vec<u8>,
    /// What comes after that part.
    pub rest: Rest,
}

/// What comes after the part of a body that was read.
#[derive(Debug)]
pub enum Rest {
    /// Nothing: the body ended.
    Ended,
    /// More, which is still in the response.
    Unread,
    /// An error.
    Broken(BoxError),
}

impl<R: Incoming> Received<R> {
    /// Reads on, within `limit`, until the body ends or more than `most` bytes are held.
    ///
    /// # Errors
    /// If the limit cuts it short. The rest can still be read.
    pub(super) async fn read<T: Timer>(
        &mut self,
        most: usize,
        limit: &Limit,
    ) -> Result<(), super::Cut> {
        let length = self.response.length();
        if length == Some(0) && self.body.is_empty() {
            self.rest = Rest::Ended;
            return Ok(());
        }
        // A length is only a claim, so it is believed up to a point.
        let claimed = length.unwrap_or(0).min(most.min(8 << 20) as u64);
        self.body.reserve(claimed as usize);
        let result = {
            let reading = pin!(self.response.read(&mut self.body, most, limit));
            limit.run::<T, _>(reading, || None).await?
        };
        if result.is_err() {
            // A blocking transport reports the limit as an error of its own.
            limit.left(T::now())?;
        }
        self.rest = match result {
            Ok(()) if self.body.len() > most => Rest::Unread,
            Ok(()) => Rest::Ended,
            Err(error) => Rest::Broken(error),
        };
        Ok(())
    }
}

impl<R> fmt::Debug for Received<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received").field("rest", &self.rest).finish_non_exhaustive()
    }
}

/// A call that has ended.
pub struct Exchanged<R> {
    pub(super) ended: Ended<Received<R>>,
    pub(super) report: Report,
}

impl<R: Incoming> Exchanged<R> {
    /// The response of a call that succeeded, with the [`Report`] in its extensions.
    ///
    /// # Errors
    /// If the call gave up. The error holds the last response.
    pub fn into_success(self) -> Result<Received<R>, Error> {
        let usable = self.ended.failure.is_none();
        self.finish(usable)
    }

    /// The last response, whatever its status, with the [`Report`] in its extensions.
    ///
    /// # Errors
    /// If the last attempt got none, a success's body broke, or the call was cancelled.
    pub fn into_last(self) -> Result<Received<R>, Error> {
        let usable = self.ended.error.is_none() && self.report.reason() != Some(Reason::Cancelled);
        self.finish(usable)
    }

    fn finish(self, usable: bool) -> Result<Received<R>, Error> {
        let Self { ended: Ended { value, mut error, .. }, report } = self;
        match value {
            Some(mut received) if usable => {
                received.response.extensions_mut().insert(report);
                Ok(received)
            }
            value => {
                let response = value.map(|Received { response, body, rest }| {
                    error = error.take().or(match rest {
                        Rest::Ended => None,
                        Rest::Unread => Some(CUT_SHORT.into()),
                        Rest::Broken(error) => Some(error),
                    });
                    Response::from_parts(response.into_head(), body.into())
                });
                Err(Error::new(report, response, error))
            }
        }
    }
}

impl<R> fmt::Debug for Exchanged<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchanged").field("report", &self.report).finish_non_exhaustive()
    }
}
