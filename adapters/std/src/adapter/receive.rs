//! How much of a response an attempt reads, and what it makes of it.

use std::time::Duration;

use redrive::{Answer, Effect, Outcome};

use super::hop::Hops;
use super::received::CUT_SHORT;
use super::{Incoming, Limit, Received, Rest, Timer, Transport};
use crate::context::Context;
use crate::{BoxError, Fault, Reading, Reply};

/// A failed response's body is read to keep its connection, but only this far and this long.
const DRAIN_BYTES: usize = 1 << 20;
const DRAIN_TIME: Duration = Duration::from_secs(1);
const SMALL_BODY: u64 = 64 << 10;

impl<X: Transport> Hops<'_, X> {
    pub(super) async fn receive<T: Timer>(
        &self,
        received: &mut Received<X::Response>,
        limit: &Limit,
    ) -> (Outcome, Option<BoxError>) {
        let Context { config, options, safety, .. } = *self.context;
        let status = received.response.status();
        let effect = Effect::of_status(status.as_u16(), safety);
        let (mut outcome, mut error) = (Outcome::SUCCESS, None);
        let mut whole = Ok(());
        if effect == Effect::Applied {
            whole = self.buffer::<T>(received, effect, limit).await;
        } else {
            drain::<T, _>(received, limit).await;
            let answer = Answer::new(status.as_u16(), received.response.headers());
            outcome = options
                .policy_or(config)
                .classify(safety, &answer.at(config.wall()).body(&received.body));
        }
        if let (Some(rule), Ok(())) = (&config.response_rule, &whole) {
            let reply =
                Reply { status, headers: received.response.headers(), body: &received.body };
            outcome = rule(&reply).map_or(outcome, |advice| outcome.advised(advice));
            if outcome.is_success() && effect != Effect::Applied {
                whole = self.buffer::<T>(received, effect, limit).await;
            }
        }
        if let Err(fault) = whole {
            let judged = fault.judge(config);
            (outcome, error) = (judged.0, Some(judged.1));
        }
        let stalled = matches!(received.rest, Rest::Unread) && received.body.len() <= DRAIN_BYTES;
        if stalled && self.reading == Reading::Buffered {
            // A caller who asked for a buffered response must not be left to wait for its end.
            received.rest = Rest::Broken(CUT_SHORT.into());
        }
        let report = received.response.extensions_mut().get::<crate::Report>();
        if let Some(inner) = report.and_then(|report| report.failure) {
            outcome = outcome.around(&inner);
        }
        (outcome, error)
    }

    /// Reads a success's body, if that is part of the attempt.
    async fn buffer<T: Timer>(
        &self,
        received: &mut Received<X::Response>,
        effect: Effect,
        limit: &Limit,
    ) -> Result<(), Fault> {
        let (length, most) = (received.response.length(), self.context.config.max_response_size);
        let buffered = match self.reading {
            Reading::Buffered => true,
            Reading::Streamed => false,
            Reading::BufferedIfSmall => length.is_some_and(|n| n <= SMALL_BODY.min(most as u64)),
        };
        if !buffered {
            return Ok(());
        }
        let broken = |error: BoxError| Fault::new(Outcome::transient(effect), error);
        if matches!(received.rest, Rest::Unread) && length.is_none_or(|n| n <= most as u64) {
            received.read::<T>(most, limit).await.map_err(|cut| broken(cut.into()))?;
        }
        match std::mem::replace(&mut received.rest, Rest::Ended) {
            Rest::Ended => Ok(()),
            Rest::Broken(error) => Err(broken(error)),
            Rest::Unread => Err(Fault::new(
                Outcome::permanent(effect),
                format!(
                    "the response is larger than the limit of {most} bytes: \
                     stream it, or raise `max_response_size`"
                ),
            )),
        }
    }
}

/// Its status has said all that matters, so a body that is slow, long or broken is no error.
pub(super) async fn drain<T: Timer, R: Incoming>(received: &mut Received<R>, limit: &Limit) {
    let _ = received.read::<T>(DRAIN_BYTES, &limit.capped(T::now() + DRAIN_TIME)).await;
}
