//! The one loop that drives a call, for blocking and async adapters alike.

use std::pin::pin;
use std::time::Duration;

use redrive::{Action, Call, Outcome};

use crate::adapter::limit::{self, Limit, Timer};
use crate::context::Context;
use crate::ended::{Attempted, Ended};
use crate::nest::{Nested, Running};
use crate::{Fault, hedge, trace};

/// Makes attempts until the call ends, and writes how into `ended`.
///
/// Every level of `async` keeps a copy of what it is passed or returns, so here and below large
/// values stay where they are and are lent.
pub(crate) async fn drive<T, V, A>(
    context: &Context<'_>,
    attempt: &mut impl FnMut(Limit) -> A,
    ended: &mut Ended<V>,
) where
    T: Timer,
    A: Future<Output = Attempted<V>>,
{
    let config = context.config;
    let running = Running::start();
    let origin = config.origins.lease(context.origin);
    let mut now = T::now();
    let (began, mut tick) = config.read_clock(now);
    let mut uptime = began;
    let mut call = context.start(config.seeds.next(began));
    let mut nested = Nested::default();
    let poll = |call: &mut Call, tick| {
        if context.is_cancelled() { call.cancel() } else { origin.poll(call, tick) }
    };
    let mut action = poll(&mut call, tick);
    loop {
        action = match action {
            Action::Send { attempt: number, timeout } => {
                // A response whose body was not read to its end still holds a connection.
                ended.value = None;
                nested = Nested::default();
                if context.writes_afresh() {
                    running.wrote_afresh();
                }
                let limit = || Limit::new(&call, tick, now, timeout, context.cancel());
                let mut last = if let Err(error) = context.save(&call, tick) {
                    Attempted::failed(Fault::rejected(error), config)
                } else if let Some(delay) = context.hedge_after {
                    let may_copy = || origin.hedge(&call, config.read_clock(T::now()).1);
                    let mut both =
                        Box::pin(hedge::run::<T, _, _>(attempt, limit(), delay, may_copy));
                    nested.watch(both.as_mut()).await
                } else {
                    // A blocking function does all its work in this call.
                    let entered = nested.enter();
                    let one = pin!(attempt(limit()));
                    drop(entered);
                    nested.watch(one).await
                };
                if nested.wrote_afresh {
                    running.wrote_afresh();
                }
                if !last.outcome.is_success() {
                    if let Some(inner) = &nested.gave_up {
                        last.outcome = last.outcome.around(inner);
                    }
                    if nested.wrote_afresh && context.leaves_key_to_function {
                        last.outcome = last.outcome.unrepeatable();
                    }
                    if context.is_cancelled() {
                        last.outcome = Outcome::cancelled(last.outcome.effect());
                    }
                }
                now = T::now();
                (uptime, tick) = config.read_clock(now);
                let next = origin.report(&mut call, number, last.outcome, tick);
                if let Action::Sleep(wait) = next {
                    context.announce(&call, &last, wait.into(), tick);
                }
                (ended.value, ended.error) = (last.value, last.error);
                next
            }
            Action::Sleep(wait) => {
                limit::wait::<T>(now + Duration::from(wait), context.cancel()).await;
                now = T::now();
                (uptime, tick) = config.read_clock(now);
                poll(&mut call, tick)
            }
            Action::Done => break,
            Action::GiveUp(failure) => {
                nested.gave_up.into_iter().chain([failure]).for_each(|one| running.gave_up(one));
                trace::gave_up(&failure);
                ended.failure = Some(failure);
                break;
            }
        };
    }
    (ended.attempts, ended.effect, ended.elapsed) =
        (call.attempts(), call.effect(), uptime.abs_diff(began));
}
