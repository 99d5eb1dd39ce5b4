//! The driver for an HTTP request.

use core::pin::{Pin, pin};

use embedded_hal_async::delay::DelayNs;
use embedded_io_async::{ErrorKind, Read, Write};
use embedded_nal_async::{Dns, TcpConnect};
use redrive::{Answer, Effect, Key, Millis, Outcome, Policy, Safety, Tick};
use reqwless::client::{HttpClient, HttpConnection};

use super::receive::Inbox;
use super::request::{Message, Target};
use super::{Problem, Request, Response};
use crate::run::Run;
use crate::wait::{Cut, Waiter};
use crate::{Attempt, Cause, Error, Options, Retry, Sharing};

/// How long an error's body is waited for. It serves only the conflict code and the caller's log.
const ERROR_BODY_TIME: Millis = Millis(1000);

/// What a failed attempt means, and what it met.
type Fault = (Outcome, Cause<Problem>);

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Sends a request, each attempt on a new connection, and reads the response into `buffer`.
    ///
    /// The buffer must hold the response's head and, for a success, its body. An error's body is
    /// cut to fit. No redirect is followed: it comes back as the error's response.
    ///
    /// # Errors
    /// When the call gives up. That includes every status that is no success.
    pub async fn send<'buffer, X: Future, E>(
        &mut self,
        client: &mut HttpClient<'_, impl TcpConnect, impl Dns>,
        request: Request<'_, X, impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>>,
        buffer: &'buffer mut [u8],
    ) -> Result<Response<'buffer>, Error<Problem, Response<'buffer>>> {
        let Request { message, options: Options { terms, cancel }, mut hook } = request;
        let policy = *terms.policy.unwrap_or(&self.policy);
        let safety = terms.known_key().and_then(|key| message.safety(&policy, terms.safety, key));
        let key = message.header(Key::HEADER).map(str::as_bytes);
        let (run, delay) = self.start(terms, safety.unwrap_or(Safety::Once), key);
        let cancel = pin!(cancel);
        let (waiter, inbox) = (Waiter::new(delay, cancel), Inbox::new(buffer));
        let mut exchange = Exchange { run, waiter, inbox };
        loop {
            if let Err(failure) = exchange.waiter.until_due(&mut exchange.run).await {
                let Exchange { mut run, inbox, .. } = exchange;
                let response = inbox.status().map(|s| inbox.into_response(s, failure.attempts()));
                return Err(run.error(failure, response));
            }
            let result = match safety {
                Ok(_) => exchange.attempt(client, &policy, &message, &mut hook).await,
                Err(error) => Err((Outcome::REJECTED, Cause::Key(error))),
            };
            match result {
                Ok(status) => {
                    exchange.run.succeeded();
                    return Ok(exchange.inbox.into_response(status, exchange.run.call.attempts()));
                }
                Err((outcome, cause)) => exchange.run.failed(outcome, cause),
            }
        }
    }
}

struct Exchange<'a, 'b, 'buffer, C, O, D, X> {
    run: Run<'a, 'b, Problem, C, O>,
    waiter: Waiter<'a, D, X>,
    inbox: Inbox<'buffer>,
}

impl<C: Fn() -> Tick, O: Sharing, D: DelayNs, X: Future> Exchange<'_, '_, '_, C, O, D, X> {
    /// Gives the status of a success.
    async fn attempt<E>(
        &mut self,
        client: &mut HttpClient<'_, impl TcpConnect, impl Dns>,
        policy: &Policy,
        message: &Message<'_>,
        hook: &mut impl AsyncFnMut(&Attempt<'_>) -> Result<(), E>,
    ) -> Result<u16, Fault> {
        let target = message.check().map_err(|problem| fault(problem, Effect::NotApplied))?;
        let hooked = {
            let attempt = self.run.attempt();
            self.waiter.within(attempt.timeout, pin!(hook(&attempt))).await
        };
        staged(hooked, Effect::NotApplied, |_| Problem::Hook)?;
        self.inbox.clear();

        // The connection is new, and no byte of the request leaves before it is open.
        let mut connection = {
            let opened = self.within(pin!(client.request(message.method, message.url))).await;
            staged(opened, Effect::NotApplied, Problem::Transport)?.conn
        };
        if target.is_https && !matches!(connection, HttpConnection::Tls(_)) {
            return Err(fault(Problem::PlainText, Effect::NotApplied));
        }
        self.write(message, &target, &mut connection).await?;
        self.read(policy, message, &mut connection).await
    }

    async fn write(
        &mut self,
        message: &Message<'_>,
        target: &Target<'_>,
        connection: &mut impl Write,
    ) -> Result<(), Fault> {
        let key = self.run.attempt().key();
        let head = self.within(pin!(message.write_head(target, key.as_ref(), connection))).await;
        staged(head, Effect::Unknown, Problem::Transport)?;
        let mut rest = message.body;
        while !rest.is_empty() {
            let written = self.within(pin!(connection.write(rest))).await;
            let count = staged(written, Effect::Unknown, Problem::network)?;
            if count == 0 {
                return Err(fault(Problem::network(ErrorKind::WriteZero), Effect::Unknown));
            }
            rest = rest.get(count..).unwrap_or_default();
            if !rest.is_empty() {
                self.run.progressed();
            }
        }
        staged(self.within(pin!(connection.flush())).await, Effect::Unknown, Problem::network)
    }

    async fn read(
        &mut self,
        policy: &Policy,
        message: &Message<'_>,
        connection: &mut impl Read,
    ) -> Result<u16, Fault> {
        let Self { run, waiter, inbox } = self;
        let safety = run.call.safety();
        let head = waiter.within(run.time_left(), pin!(inbox.read_head(connection))).await;
        let effect = inbox.status().map_or(Effect::Unknown, |s| Effect::of_status(s, safety));
        let status = staged(head, effect, |problem| problem)?;

        let (wall, is_success) = ((run.wall)(), effect == Effect::Applied);
        let limit = if is_success { run.time_left() } else { run.time_left().min(ERROR_BODY_TIME) };
        let body = waiter.within(limit, pin!(inbox.read_body(message.method, connection))).await;
        if is_success || matches!(body, Err(Cut::Cancel)) {
            return staged(body, effect, |problem| problem).map(|()| status);
        }
        let head = inbox.head();
        let answer = Answer::new(status, &head).at(wall).body(inbox.body());
        Err((policy.classify(safety, &answer), Cause::Failed(Problem::Status(status))))
    }

    async fn within<F: Future>(&mut self, work: Pin<&mut F>) -> Result<F::Output, Cut> {
        self.waiter.within(self.run.time_left(), work).await
    }
}

fn fault(problem: Problem, effect: Effect) -> Fault {
    (problem.outcome(effect), Cause::Failed(problem))
}

/// The value of one stage of an attempt, which leaves the attempt at `effect` if it fails.
fn staged<T, E>(
    result: Result<Result<T, E>, Cut>,
    effect: Effect,
    problem: impl FnOnce(E) -> Problem,
) -> Result<T, Fault> {
    result.map_err(|cut| cut.at(effect))?.map_err(|error| fault(problem(error), effect))
}
