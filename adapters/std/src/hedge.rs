//! A second copy of a slow attempt.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use crate::adapter::limit::{Before, Limit, Timer};
use crate::ended::Attempted;

/// Makes an attempt, and a copy of it after `delay` if the origin allows. The first answer wins
/// and the other is dropped, except that a failure that may pass waits for its twin.
pub(crate) async fn run<T, V, A>(
    attempt: &mut impl FnMut(Limit) -> A,
    limit: Limit,
    delay: Duration,
    may_copy: impl FnOnce() -> bool,
) -> Attempted<V>
where
    T: Timer,
    A: Future<Output = Attempted<V>>,
{
    let mut first = pin!(attempt(limit.clone()));
    let Some(at) = limit.began().checked_add(delay) else { return first.await };
    if let Ok(attempted) = (Before { work: first.as_mut(), cut: T::sleep_until(at, None) }).await {
        return attempted;
    }
    // A refresh must happen once, and a copy would ask for another.
    if limit.needs_refresh() || !may_copy() {
        return first.await;
    }
    let mut second = pin!(attempt(limit));
    let (attempted, first_ended) = poll_fn(|cx| match first.as_mut().poll(cx) {
        Poll::Ready(attempted) => Poll::Ready((attempted, true)),
        Poll::Pending => second.as_mut().poll(cx).map(|attempted| (attempted, false)),
    })
    .await;
    // A guard that blocks the copy says nothing about the attempt that is already out.
    let blocked_copy = !first_ended && attempted.outcome == redrive::Outcome::REJECTED;
    if !attempted.outcome.is_transient() && !blocked_copy {
        return attempted;
    }
    drop(attempted);
    if first_ended { second.await } else { first.await }
}
