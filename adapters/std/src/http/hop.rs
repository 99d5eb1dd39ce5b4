//! One attempt's request and its redirects, up to the head of the last response.

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderValue, Response};
use redrive::redirect::{crosses_origins, is_followed};
use redrive::{Effect, Outcome};

use super::fault::Fault;
use super::joint::Joint;
use super::limit::Limit;
use super::plan::KEY;
use super::received::Received;
use super::redirect::Redirect;
use super::transport::{FinalPath, Transport};
use crate::BoxError;
use crate::setup::Setup;
use crate::timer::Timer;

pub(super) struct Hops<'a, X> {
    pub(super) setup: &'a Setup,
    pub(super) transport: &'a X,
    pub(super) original: &'a Parts,
    pub(super) joint: Option<&'a Joint>,
    pub(super) limit: &'a Limit,
    pub(super) token: Option<HeaderValue>,
    pub(super) replayable: bool,
    pub(super) crosses_origins: bool,
}

impl<X: Transport> Hops<'_, X> {
    /// Sends the first request.
    #[inline]
    pub(super) fn start(
        &self,
    ) -> Result<impl Future<Output = Result<Response<X::Body>, Fault>>, Fault> {
        let mut head = self.original.clone();
        self.prepare(&mut head, None).map_err(Fault::rejected)?;
        Ok(self.transport.send(head, self.limit))
    }

    /// Follows a response for as long as it is a redirect that may be followed.
    pub(super) async fn follow<T: Timer>(
        &self,
        mut received: Received<X::Body>,
        followed: &mut u32,
    ) -> Result<Received<X::Body>, Fault> {
        let mut previous = None;
        while let Some(next) = self.redirect(previous.as_ref(), &received.response) {
            if self.setup.redirects.is_some_and(|most| next.count > most) {
                return Err(Fault::new(Outcome::permanent(Effect::Unknown), "too many redirects"));
            }
            received.drain::<T, X>(self.limit).await;
            drop(received);
            let mut head = self.original.clone();
            self.prepare(&mut head, Some(&next))
                .map_err(|error| Fault::new(Outcome::permanent(Effect::NotApplied), error))?;
            *followed = followed.saturating_add(1);
            let path = FinalPath(next.uri.path().into());
            received = Received::new(self.transport.send(head, self.limit).await?);
            received.response.extensions_mut().get_or_insert(path);
            previous = Some(next);
        }
        Ok(received)
    }

    fn redirect(
        &self,
        previous: Option<&Redirect>,
        response: &Response<X::Body>,
    ) -> Option<Redirect> {
        self.setup.redirects.filter(|&most| most > 0 && self.replayable)?;
        let next = Redirect::next(previous, &self.original.uri, response)?;
        let (method, status) = (self.original.method.as_str(), response.status().as_u16());
        let followed = is_followed(self.limit.call.safety(), method, status, !next.foreign);
        (followed && (self.crosses_origins || !next.foreign)).then_some(next)
    }

    #[inline]
    fn prepare(&self, head: &mut Parts, redirect: Option<&Redirect>) -> Result<(), BoxError> {
        if let Some(token) = &self.token {
            head.headers.insert(AUTHORIZATION, token.clone());
        }
        self.joint.map_or(Ok(()), |joint| joint.ask(&mut head.headers))?;
        redirect.inspect(|redirect| redirect.apply(head));
        if self.setup.retry.0.before_attempt.is_empty() {
            return Ok(());
        }
        let (attempt, body) = (self.limit.call.attempts(), self.transport.bytes());
        if redirect.is_some_and(|redirect| redirect.foreign) {
            return self.setup.show_hooks(attempt, &mut head.clone(), body.as_deref());
        }
        self.setup.show_hooks(attempt, head, body.as_deref())?;
        // Whatever a hook adds may be a secret, which a client must not take to another origin.
        for (name, value) in &mut head.headers {
            if !self.original.headers.contains_key(name) && !crosses_origins(name.as_str()) {
                value.set_sensitive(true);
            }
        }
        // A key that changed between attempts would make each of them a new write.
        if let Some(key) = self.original.headers.get(KEY) {
            head.headers.insert(KEY, key.clone());
        }
        Ok(())
    }
}
