//! A second copy of a slow attempt.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use crate::timer::Timer;

/// Makes an attempt, and a copy of it after `delay` if the origin allows. The first result wins and
/// the other is dropped, unless it `yields`: that is told the result, and whether it is the copy's.
pub(crate) async fn race<T: Timer, F: Future>(
    attempt: impl Fn() -> F,
    delay: Option<Duration>,
    may_copy: impl FnOnce() -> bool,
    yields: impl FnOnce(&F::Output, bool) -> bool,
) -> F::Output {
    let mut first = pin!(attempt());
    let Some(at) = delay.and_then(|delay| T::now().checked_add(delay)) else { return first.await };
    let mut slow = pin!(T::sleep_until(at));
    let early = poll_fn(|cx| match first.as_mut().poll(cx) {
        Poll::Ready(result) => Poll::Ready(Some(result)),
        Poll::Pending => slow.as_mut().poll(cx).map(|()| None),
    });
    if let Some(result) = early.await {
        return result;
    }
    if !may_copy() {
        return first.await;
    }
    let mut copy = pin!(attempt());
    let is_copy = {
        let (result, is_copy) = poll_fn(|cx| match first.as_mut().poll(cx) {
            Poll::Ready(result) => Poll::Ready((result, false)),
            Poll::Pending => copy.as_mut().poll(cx).map(|result| (result, true)),
        })
        .await;
        if !yields(&result, is_copy) {
            return result;
        }
        is_copy
    };
    if is_copy { first.await } else { copy.await }
}
