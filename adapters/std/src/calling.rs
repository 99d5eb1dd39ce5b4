//! A call of a plain function, as a future.
//!
//! It is written out, and not `async`, because a program may hold a million of them asleep: this
//! way an attempt and a wait share one timer, and nothing is held twice.

use std::fmt::{Debug, Display};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use redrive::{Action, Call, Effect, Outcome, Safety};
use web_time::Instant;

use crate::attempt::Attempt;
use crate::cause::{Cut, Own};
use crate::nest::Nest;
use crate::origins::Name;
use crate::retry::ONE_LINERS;
use crate::run::{Run, Terms};
use crate::timer::{self, Alarm, Timer};
use crate::{Error, Options, Retry};

/// Retries an async function, waiting with `T`. Without a `client` the policy is the default, and
/// the call shares nothing unless its options name a [`Scope`](crate::Scope).
///
/// # Errors
/// When the call gives up.
#[inline]
pub fn retry_on<
    T: Timer,
    V,
    E: Debug + Display + 'static,
    C: Into<Outcome>,
    F: Future<Output = Result<V, E>>,
>(
    client: Option<&Retry>,
    options: Options,
    function: impl FnMut(Attempt) -> F,
    classify: impl FnMut(&E) -> C,
) -> impl Future<Output = Result<V, Error<E>>> {
    let state = State { client, options, function, classify, stage: Stage::New, last: None };
    Calling {
        state,
        work: None,
        alarm: Alarm::new(),
        set: T::sleep_until,
        timer: PhantomData::<fn() -> T>,
    }
}

pin_project_lite::pin_project! {
    struct Calling<'a, T, Function, Classify, E, F, Set, S> {
        state: State<'a, Function, Classify, E>,
        // The attempt in flight. Without one, the alarm ends a wait.
        #[pin]
        work: Option<F>,
        #[pin]
        alarm: Alarm<S>,
        set: Set,
        timer: PhantomData<fn() -> T>,
    }
}

struct State<'a, Function, Classify, E> {
    client: Option<&'a Retry>,
    options: Options,
    function: Function,
    classify: Classify,
    stage: Stage,
    last: Option<Own<E>>,
}

enum Stage {
    New,
    /// A one-liner's first attempt needs no [`Call`], so one is started only if that fails.
    First(Nest, Instant),
    Running(Run),
}

/// What has just happened to a call.
enum Event<V, E> {
    Started,
    Woke,
    /// `None` if the attempt was cut.
    Attempted(Option<Result<V, E>>),
}

/// What it does next.
enum Next<F, V, E> {
    Attempt(F, Instant),
    Sleep(Instant),
    End(Result<V, Error<E>>),
}

impl<T, V, E, C, F, Function, Classify, Set, S> Future
    for Calling<'_, T, Function, Classify, E, F, Set, S>
where
    T: Timer,
    E: Debug + Display + 'static,
    C: Into<Outcome>,
    F: Future<Output = Result<V, E>>,
    Function: FnMut(Attempt) -> F,
    Classify: FnMut(&E) -> C,
    Set: Fn(Instant) -> S,
    S: Future<Output = ()>,
{
    type Output = Result<V, Error<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let state = this.state;
        // The alarm is set within the poll that finds out for when.
        let mut until = None;
        if let (Stage::New, None, Some(safety)) =
            (&state.stage, state.client, state.options.plain_safety())
        {
            let (began, timeout) = (T::now(), Call::default_timeout(safety));
            let mut nest = Nest::start(state.options.writes_afresh());
            this.work
                .set(Some(begin::<T, _>(&mut nest, || (state.function)(Attempt::first(timeout)))));
            state.stage = Stage::First(nest, began);
            until = Some(began + timeout.into());
        }
        loop {
            let set = || (this.set)(until.unwrap_or_else(T::now));
            let mut ring = |cx: &mut Context<'_>, cancel| this.alarm.as_mut().poll(cx, cancel, set);
            let event = match (&mut state.stage, this.work.as_mut().as_pin_mut()) {
                (Stage::New, _) => Event::Started,
                (_, None) => {
                    if !timer::blocks_until::<T>(until, state.options.cancel_signal()) {
                        ready!(ring(cx, state.options.cancel_signal()));
                    }
                    Event::Woke
                }
                (Stage::First(nest, _) | Stage::Running(Run { nest, .. }), Some(work)) => {
                    match nest.enter(|| work.poll(cx)) {
                        Poll::Ready(result) => Event::Attempted(Some(result)),
                        Poll::Pending => {
                            ready!(ring(cx, state.options.cancel_signal()));
                            until = state.renewed(T::now());
                            if until.is_some() {
                                continue;
                            }
                            Event::Attempted(None)
                        }
                    }
                }
            };
            let event = match (event, &mut state.stage) {
                (Event::Attempted(Some(Ok(value))), Stage::First(nest, _)) => {
                    nest.leave();
                    return Poll::Ready(Ok(value));
                }
                (event, _) => event,
            };
            this.work.set(None);
            this.alarm.set(Alarm::new());
            until = Some(match state.step::<T, _, _, _>(event) {
                Next::Attempt(work, until) => {
                    this.work.set(Some(work));
                    until
                }
                Next::Sleep(until) => until,
                Next::End(result) => return Poll::Ready(result),
            });
        }
    }
}

impl<Function, Classify, E: Debug + Display + 'static> State<'_, Function, Classify, E> {
    /// The new end of an attempt whose time is up, by the rule of [`Run::renewal`].
    #[cold]
    fn renewed(&self, now: Instant) -> Option<Instant> {
        let more = match &self.stage {
            Stage::First(nest, _) if nest.is_busy() => {
                Call::default_timeout(self.options.plain_safety()?)
            }
            Stage::Running(run) if !self.options.is_cancelled() => run.renewal(now)?,
            _ => return None,
        };
        Some(now + more.into())
    }

    #[inline(never)]
    fn step<T: Timer, V, C: Into<Outcome>, F>(&mut self, event: Event<V, E>) -> Next<F, V, E>
    where
        Function: FnMut(Attempt) -> F,
        Classify: FnMut(&E) -> C,
    {
        let Self { client, options, function, classify, stage, last } = self;
        let (config, now) = (&*client.unwrap_or_else(|| &ONE_LINERS).0, T::now());
        if let Event::Started = event {
            if let Err(error) = options.settle_function(config) {
                return Next::End(Err(Error::refused(error, options.resumed_effect())));
            }
        }
        let shares = client.is_some() || options.scope_name().is_some();
        let origin = shares.then(|| config.origins.lease(Name::of_function(options.scope_name())));
        let terms = &Terms { config, options, origin };
        let run = stage.running(terms, now);
        let action = match event {
            Event::Started | Event::Woke => run.wake(terms, now),
            Event::Attempted(Some(Ok(value))) => {
                let _ = run.report(terms, Outcome::SUCCESS, run.clock.tick(now));
                run.nest.leave();
                return Next::End(Ok(value));
            }
            Event::Attempted(failed) => {
                let outcome = match failed.and_then(Result::err) {
                    Some(error) => {
                        let outcome: Outcome = classify(&error).into();
                        (run.cut, *last) = (None, Some(Own(error)));
                        outcome.of_an_error()
                    }
                    None => {
                        run.cut = Some(Cut::of(&run.call, terms.options, run.clock.tick(now)));
                        Outcome::transient(Effect::Unknown)
                    }
                };
                let outcome = run.nest.judge(outcome, run.call.safety() == Safety::Keyed);
                run.failed(terms, outcome, None, last.as_ref().map(Own::as_error), now)
            }
        };
        match action {
            Action::Send { attempt: number, timeout } => {
                let call = options.hedges.then(|| Box::new(run.call.clone()));
                let attempt = Attempt { number, timeout, key: options.key.clone(), call };
                Next::Attempt(
                    begin::<T, _>(&mut run.nest, || function(attempt)),
                    now + timeout.into(),
                )
            }
            Action::Sleep(wait) => {
                run.tell_holdup(terms);
                Next::Sleep(now + wait.into())
            }
            end => {
                let report = run.finish(end, options.key.clone(), None);
                Next::End(Err(Error::new(report, run.cut.take(), last.take(), None)))
            }
        }
    }
}

/// A blocking function does all its work when it is called, and an async one when it is polled.
#[inline]
fn begin<T: Timer, F>(nest: &mut Nest, call: impl FnOnce() -> F) -> F {
    if T::BLOCKS { nest.enter(call) } else { call() }
}

impl Stage {
    /// The call, which is started now if it has not been.
    fn running(&mut self, terms: &Terms<'_>, now: Instant) -> &mut Run {
        if !matches!(self, Self::Running(_)) {
            *self = Self::Running(match std::mem::replace(self, Self::New) {
                Self::First(nest, began) => {
                    let mut run = Run::start(terms, nest, began, |call| call);
                    // This is the attempt that has just ended.
                    let _ = run.poll(terms, run.clock.latest);
                    run
                }
                _ => {
                    Run::start(terms, Nest::start(terms.options.writes_afresh()), now, |call| call)
                }
            });
        }
        match self {
            Self::Running(run) => run,
            _ => unreachable!("it was just started"),
        }
    }
}
