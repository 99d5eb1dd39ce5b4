//! Lending state to each attempt.

use std::fmt::{Debug, Display};

use redrive_std::adapter::retry_on;
use redrive_std::{Attempt, Error, Options, Outcome, Retry};

use crate::timer::Tokio;

/// As [`retry_on`], and lends `state` to each attempt.
///
/// A closure that captured the state would need an `AsyncFnMut` bound, under which rustc cannot
/// show that the call is `Send`.
pub(crate) async fn lending<S: ?Sized, V, E: Debug + Display + 'static, C: Into<Outcome>>(
    client: Option<&Retry>,
    options: Options,
    state: &mut S,
    function: impl AsyncFnOnce(&mut S, Attempt) -> Result<V, E> + Clone,
    classify: impl FnMut(&E) -> C,
) -> Result<V, Error<E>> {
    // It is never contended: an attempt is dropped before the next one starts.
    let state = &futures_util::lock::Mutex::new(state);
    let lend = move |attempt| {
        let function = function.clone();
        async move { function(&mut **state.lock().await, attempt).await }
    };
    retry_on(Tokio, client, options, lend, classify).await
}
