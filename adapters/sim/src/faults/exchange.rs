//! One request's way through its fault.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use redrive::{Answer, Policy, Safety};
use redrive_std::BoxError;
use redrive_std::adapter::Fault;
use tokio::time::sleep;

use super::keys::error;
use super::settings::{KeySource, Meaning};
use super::trace::Ending;
use super::work::{Backend, lock, wall_clock};
use super::{FaultyBody, ServerFault};

const ROUND_TRIP: Duration = Duration::from_millis(20);
/// A client that sends more than this in one run is taken never to end.
const MOST_REQUESTS: usize = 100_000;

/// A request that has been sent. If it is dropped before its end, the client has stopped waiting.
pub(super) struct Flight {
    backend: Arc<Backend>,
    place: usize,
    fault: Option<ServerFault>,
    key_is_bad: bool,
    filed: bool,
    ending: Ending,
}

impl Flight {
    /// Without a `head` it is a bare connection, which must be due to be refused.
    pub(super) fn start(backend: Arc<Backend>, head: Option<&Parts>) -> Self {
        let mut journal = lock(&backend.journal);
        let place = journal.sent(head.map(|head| (head.method.clone(), head.uri.clone())));
        let fault = journal.trace.exchanges[place].fault;
        drop(journal);
        let ending = Ending::Abandoned;
        let mut flight = Self { backend, place, fault, key_is_bad: false, filed: false, ending };
        if let Some(head) = head {
            flight.interpret(head, None);
        }
        flight
    }

    /// Notes the request's key and safety, if enough of it has come.
    fn interpret(&mut self, head: &Parts, body: Option<&Bytes>) {
        let settings = &self.backend.settings;
        let Some(Meaning { key, safety }) = settings.meaning(head, body) else { return };
        self.key_is_bad = key.is_err() && settings.honours_keys;
        let exchange = &mut lock(&self.backend.journal).trace.exchanges[self.place];
        exchange.key = key.unwrap_or_default();
        exchange.key_is_in_content = matches!(settings.key, KeySource::Request(_));
        exchange.safety = Some(safety);
    }

    pub(super) async fn finish<B: Body<Error: Into<BoxError>>>(
        mut self,
        head: Parts,
        body: B,
    ) -> io::Result<Response<FaultyBody>> {
        if self.fault == Some(ServerFault::Refused) {
            return Err(self.refuse().await);
        }
        let is_head = head.method == Method::HEAD;
        let body = self.receive(&head.headers, body).await;
        if let Ok(Some(body)) = &body {
            self.interpret(&head, Some(body));
        }
        self.file();
        let response = match body.inspect_err(|_| self.ending = Ending::Reset)? {
            Some(body) => self.respond(Request::from_parts(head, body)).await,
            None => None,
        };
        sleep(ROUND_TRIP).await;
        self.deliver(response, is_head).ok_or_else(|| {
            self.ending = Ending::Reset;
            io::ErrorKind::ConnectionReset.into()
        })
    }

    pub(super) async fn refuse(mut self) -> io::Error {
        self.file();
        sleep(ROUND_TRIP).await;
        self.ending = Ending::Refused;
        io::Error::new(io::ErrorKind::ConnectionRefused, Fault::not_applied("connection refused"))
    }

    /// The whole body, unless the fault cuts it. An error is the body's own.
    async fn receive<B: Body<Error: Into<BoxError>>>(
        &self,
        headers: &HeaderMap,
        body: B,
    ) -> io::Result<Option<Bytes>> {
        let declared = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        let declared = declared.or(body.size_hint().exact().map(|length| length as usize));
        let (mut body, mut read) = (pin!(body), Vec::new());
        let cut = self.fault == Some(ServerFault::CutRequest);
        while !cut || read.is_empty() {
            let Some(frame) = body.frame().await else { break };
            if let Ok(data) = frame.map_err(io::Error::other)?.into_data() {
                read.put(data);
            }
        }
        let exchange = &mut lock(&self.backend.journal).trace.exchanges[self.place];
        exchange.false_length = declared.filter(|declared| !cut && *declared != read.len());
        if exchange.false_length.is_some() {
            exchange.body = read.into();
            return Err(io::Error::other("the request's body does not have its declared length"));
        }
        (exchange.body, exchange.body_is_whole) = (read.into(), !cut);
        Ok((!cut).then(|| exchange.body.clone()))
    }

    fn file(&mut self) {
        if std::mem::replace(&mut self.filed, true) {
            return;
        }
        let mut journal = lock(&self.backend.journal);
        if self.place >= MOST_REQUESTS {
            journal.spoil(format!("the test sent over {MOST_REQUESTS} requests"));
        }
        if journal.file(self.place) > self.backend.settings.max_requests
            || self.place >= MOST_REQUESTS
        {
            self.backend.stop.notify_one();
        }
    }

    /// `None` breaks the connection.
    async fn respond(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let fails = |status, hint| {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            Some(error(status, "injected_fault", hint))
        };
        let takes = match self.fault {
            Some(ServerFault::LostBefore) => return None,
            Some(ServerFault::ErrorBefore(status)) => return fails(status, None),
            Some(ServerFault::Throttled(hint)) => return fails(429, Some(hint)),
            Some(ServerFault::Unavailable(hint)) => return fails(503, Some(hint)),
            Some(ServerFault::Outage(_)) => return fails(503, None),
            _ if self.token_has_expired(request.headers()) => {
                return Some(error(StatusCode::UNAUTHORIZED, "token_expired", None));
            }
            _ if self.key_is_bad => {
                return Some(error(StatusCode::BAD_REQUEST, "idempotency_key_invalid", None));
            }
            Some(ServerFault::Slow(time)) => time,
            Some(ServerFault::Twice) => {
                // The first takes long enough to be running still when the second is admitted.
                drop(self.backend.work(self.place, request.clone(), ROUND_TRIP));
                ROUND_TRIP
            }
            _ => Duration::ZERO,
        };
        let response = self.backend.work(self.place, request, takes).await.ok()?;
        match self.fault {
            Some(ServerFault::LostAfter) => None,
            Some(ServerFault::ErrorAfter(status)) => fails(status, None),
            _ => Some(response),
        }
    }

    fn token_has_expired(&self, headers: &HeaderMap) -> bool {
        let (token, mut expired) = (headers.get(AUTHORIZATION), lock(&self.backend.expired_tokens));
        if self.fault == Some(ServerFault::TokenExpired) {
            expired.extend(token.cloned());
            return true;
        }
        token.is_some_and(|token| expired.contains(token))
    }

    fn deliver(
        &mut self,
        response: Option<Response<Bytes>>,
        is_head: bool,
    ) -> Option<Response<FaultyBody>> {
        let (mut head, mut body) = response?.into_parts();
        head.headers.entry(CONTENT_LENGTH).or_insert(body.len().into());
        if is_head {
            body.clear();
        }
        let body = if self.fault == Some(ServerFault::CutResponse) {
            // With no body to cut, the head is lost.
            self.ending = Ending::Cut(head.status);
            FaultyBody::half_of(Some(body).filter(|body| !body.is_empty())?)
        } else {
            let wall = Some(wall_clock(self.backend.start).into());
            let answer = Answer::new(head.status.as_u16(), &head.headers).at(wall);
            let hint = Policy::DEFAULT.classify(Safety::Read, &answer).hint();
            self.ending =
                Ending::Answered(head.status, hint.filter(|_| head.status.as_u16() >= 400));
            FaultyBody::whole(body)
        };
        Some(Response::from_parts(head, body))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.file();
        lock(&self.backend.journal).ended(self.place, self.ending);
    }
}
