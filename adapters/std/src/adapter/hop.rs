//! One HTTP attempt: its request and its redirects.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Uri};
use redrive::{Effect, Outcome, Safety};

use super::exchange::KEY;
use super::receive::drain;
use super::redirect::Redirect;
use super::{Incoming, Limit, Outgoing, Received, Rest, Setup, Timer, Transport};
use crate::context::Context;
use crate::ended::Attempted;
use crate::{BoxError, Draft, Fault, Freshness, Reading};

pub(super) struct Hops<'a, X: Transport> {
    pub(super) setup: &'a Setup,
    pub(super) context: &'a Context<'a>,
    pub(super) transport: &'a X,
    pub(super) original: &'a X::Request,
    pub(super) reading: Reading,
    pub(super) account: OnceLock<Arc<str>>,
}

impl<X: Transport> Hops<'_, X> {
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    pub(super) fn attempt<T: Timer>(
        &self,
        limit: Limit,
    ) -> impl Future<Output = Attempted<Received<X::Response>>> {
        async move {
            let (mut redirect, mut token) = (None::<Box<Redirect>>, None);
            let mut attempted =
                Attempted { outcome: Outcome::SUCCESS, status: None, value: None, error: None };
            loop {
                let mut sent = false;
                let (from, into) = (redirect.as_deref(), &mut attempted.value);
                let head = limit
                    .run::<T, _>(pin!(self.send(from, &mut token, &limit, &mut sent, into)), || {
                        self.transport.progress()
                    })
                    .await;
                let result = head.unwrap_or_else(|cut| {
                    Err(if sent { Fault::transient(cut) } else { Fault::not_applied(cut) })
                });
                if let Err(fault) = result {
                    attempted = Attempted::failed(fault, self.context.config);
                }
                let Some(received) = &mut attempted.value else { break };
                if let Some(at) = self.transport.progress() {
                    limit.progressed(at);
                }
                if let Some(next) = self.redirect(redirect.as_deref(), &received.response) {
                    redirect = Some(Box::new(next));
                    drain::<T, _>(received, &limit).await;
                    attempted.value = None;
                    continue;
                }
                attempted.status = Some(received.response.status());
                (attempted.outcome, attempted.error) = self.receive::<T>(received, &limit).await;
                break;
            }
            let hidden = self.setup.redirects.is_none() && self.context.safety != Safety::Read;
            if hidden && attempted.outcome != Outcome::REJECTED {
                attempted.outcome = attempted.outcome.at_least(Effect::Unknown);
            }
            attempted
        }
    }

    /// Builds, signs and sends one request. Nothing has left until `sent` is set.
    async fn send(
        &self,
        redirect: Option<&Redirect>,
        token: &mut Option<HeaderValue>,
        limit: &Limit,
        sent: &mut bool,
        into: &mut Option<Received<X::Response>>,
    ) -> Result<(), Fault> {
        if let (Some(tokens), None) = (&self.setup.tokens, &token) {
            let fresh =
                if limit.needs_refresh() { Freshness::Refreshed } else { Freshness::Current };
            *token = Some(tokens.fetch(fresh, &self.account).await.map_err(Fault::rejected)?);
        }
        let body = self.transport.open(self.original).await.map_err(Fault::rejected)?;
        poll_fn(|cx| self.transport.poll_ready(cx)).await?;
        // In a block of its own, so that the future keeps no room for the request.
        let sending = {
            let mut request = self.transport.copy(self.original, body);
            if let Some(token) = token {
                request.headers_mut().insert(AUTHORIZATION, token.clone());
            }
            self.prepare(&mut request, redirect, limit.attempt()).map_err(
                |error| match redirect {
                    None => Fault::rejected(error),
                    Some(_) => Fault::permanent(error),
                },
            )?;
            *sent = true;
            self.transport.send(request, limit)
        };
        let response = sending.await?;
        *into = Some(Received { response, body: Vec::new(), rest: Rest::Unread });
        Ok(())
    }

    fn prepare(
        &self,
        request: &mut X::Request,
        redirect: Option<&Redirect>,
        attempt: u32,
    ) -> Result<(), BoxError> {
        let hooks = &self.context.config.before_attempt;
        if let Some(redirect) = redirect {
            redirect.apply(request)?;
            if redirect.foreign {
                self.transport.withhold_credentials(request);
            }
        }
        if hooks.is_empty() {
            return Ok(());
        }
        let (method, before) = (request.method().clone(), request.url().parse::<Uri>()?);
        let (mut uri, mut headers) = (before.clone(), request.headers_mut().clone());
        let body = self.transport.bytes(self.original);
        let body = body.as_deref();
        let mut draft =
            Draft { attempt, method: &method, uri: &mut uri, headers: &mut headers, body };
        hooks.iter().try_for_each(|hook| hook(&mut draft))?;
        if redirect.is_some_and(|redirect| redirect.foreign) {
            return Ok(());
        }
        // A key that changed between attempts would make each of them a new write.
        if let Some(key) = request.headers_mut().remove(KEY) {
            headers.insert(KEY, key);
        }
        *request.headers_mut() = headers;
        if uri == before { Ok(()) } else { request.set_url(&uri.to_string()) }
    }

    fn redirect(&self, previous: Option<&Redirect>, response: &X::Response) -> Option<Redirect> {
        let (method, status) = (self.original.method().as_str(), response.status().as_u16());
        if !redrive::redirect::is_followed(self.context.safety, method, status) {
            return None;
        }
        let most = self.setup.redirects.filter(|_| self.context.replayable)?;
        Redirect::next(previous, self.original, response.headers())
            .filter(|next| next.count <= most)
    }
}
