//! Drives the core's exchange over responses that arrive whole.

use redrive::{Action, Answer, Call, Exchange, Headers, Policy, Redirects, Shared, Step, Tick};

/// An exchange whose transport sends each request once, and whose server sends no `Location`.
pub(crate) fn direct(call: Call) -> Exchange {
    let mut exchange = Exchange::new(call, "");
    exchange.set_redirects(Redirects::Followed { most: 0 });
    exchange
}

/// Gives the exchange a response's head and body at once.
pub(crate) fn respond(
    exchange: &mut Exchange,
    policy: &Policy,
    answer: &Answer<'_, impl Headers + ?Sized>,
    now: Tick,
) {
    // With no redirect, download or size limit, it finds no fault with a response.
    let _ = exchange.head(policy, answer, now);
    let _ = exchange.end();
    let _ = exchange.judge(policy, answer, None, now);
}

/// What the exchange does next, where no body is left to read.
pub(crate) fn poll(exchange: &mut Exchange, shared: &mut impl Shared, now: Tick) -> Action {
    match exchange.poll(shared, now) {
        Step::Send { timeout, .. } => Action::Send { attempt: exchange.call().attempts(), timeout },
        Step::Sleep(wait) => Action::Sleep(wait),
        Step::GiveUp(failure) => Action::GiveUp(failure),
        Step::Done => Action::Done,
        step => unreachable!("{step:?} follows no whole response"),
    }
}
