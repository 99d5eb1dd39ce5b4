//! A second copy of a slow attempt.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};

use crate::timer::{Timer, within};

/// Makes an attempt, and a copy of it after `delay` if the origin allows. The first result wins and
/// the other is dropped, unless it `is_beatable`, as a failure is. That is also told whether the
/// result is the copy's.
pub(crate) async fn race<T: Timer, F: Future>(
    attempt: impl Fn() -> F,
    delay: Option<Duration>,
    may_copy: impl FnOnce() -> bool,
    is_beatable: impl Fn(&F::Output, bool) -> bool,
) -> F::Output {
    let mut first = pin!(attempt());
    let Some(at) = delay.and_then(|delay| T::now().checked_add(delay)) else { return first.await };
    if let Some(result) = within::<T, _>(first.as_mut(), Some(at), None).await {
        return result;
    }
    if !may_copy() {
        return first.await;
    }
    let copy = pin!(attempt());
    let other = match select(first, copy).await {
        Either::Left((result, _)) if !is_beatable(&result, false) => return result,
        Either::Right((result, _)) if !is_beatable(&result, true) => return result,
        Either::Left((_, other)) | Either::Right((_, other)) => other,
    };
    other.await
}
