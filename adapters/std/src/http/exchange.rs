//! One HTTP call, from its plan to its report.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Extensions;
use http::request::Parts;
use redrive::{Action, Download, Reason};

use super::attempt::Fetch;
use super::extensions;
use super::fault::Fault;
use super::first::First;
use super::joint::Joint;
use super::plan::plan;
use super::received::Received;
use super::streaming::Streaming;
use super::token::Bearer;
use super::transport::Transport;
use super::upload::Upload;
use crate::cause::{Own, causes};
use crate::nest::Nest;
use crate::origins::Name;
use crate::run::{Run, Terms};
use crate::setup::Setup;
use crate::timer::Timer;
use crate::{Error, Options, Reading, Report};

type Ended<B> = Result<(Received<B>, Option<Box<Streaming>>), Error>;

/// An HTTP call that has not started.
pub struct Exchange<'a> {
    setup: &'a Setup,
    options: Options,
    fetch: Fetch,
    /// The response of a call that gave up is an error, whatever its status.
    strict: bool,
}

impl<'a> Exchange<'a> {
    /// A call with this head. Its settings are in `settings`, or else in the head's extensions.
    /// `reading` holds unless they say otherwise.
    #[inline]
    pub fn new(
        setup: &'a Setup,
        mut head: Parts,
        settings: Option<&Extensions>,
        reading: Reading,
    ) -> Self {
        let mut options = extensions::options(settings.unwrap_or(&head.extensions));
        let (mut reading, mut joint) = (reading, None);
        if let Some(rare) = &mut options.rare {
            head.extensions.remove::<Download>();
            reading = rare.reading.filter(|_| reading != Reading::Buffered).unwrap_or(reading);
            joint = rare.download.take().map(|download| Joint::new(download, true));
        }
        let fetch = Fetch {
            head,
            reading,
            replayable: true,
            crosses_origins: false,
            upload: None,
            bearer: Bearer::default(),
            furthest: joint.as_ref().map_or(0, |joint| joint.download.offset()),
            joint,
            redirects: 0,
            error: None,
            erred: false,
        };
        Self { setup, options, fetch, strict: false }
    }

    /// Says whether the request's body can be sent again, and what watches it if it is long.
    #[inline]
    pub fn body(&mut self, replayable: bool, upload: Option<Arc<Upload>>) {
        (self.fetch.replayable, self.fetch.upload) = (replayable, upload);
    }

    /// Says that the transport adds nothing to a [`Foreign`](crate::adapter::Foreign) request.
    /// Without this, a redirect to another origin is returned instead of followed.
    #[inline]
    pub fn crosses_origins(&mut self) {
        self.fetch.crosses_origins = true;
    }

    /// Makes a failing status an [`Error`]. Without this, the last response is returned.
    #[inline]
    pub fn status_is_error(&mut self) {
        self.strict = true;
    }

    /// Says that the user gave the transport this timeout, which outranks the default's.
    pub fn transport_timeout(&mut self, timeout: Duration) {
        let policy = self.options.policy_or(&self.setup.retry.0.policy).transport_timeout(timeout);
        self.options.rare.get_or_insert_default().policy = Some(policy);
    }

    /// Makes the call. Its response has a [`Report`] in its extensions. If the body is left to the
    /// caller and has a time limit or can be resumed, a [`Streaming`] comes with it.
    ///
    /// # Errors
    /// If the last attempt got no response, a success's body broke, or the call was cancelled.
    pub fn run<T: Timer, X: Transport>(
        &mut self,
        transport: &X,
    ) -> impl Future<Output = Ended<X::Body>> {
        self.take_over::<T, X>(transport, None, None)
    }

    /// As [`Exchange::run`], for a call that `first` may have started. If its request went out,
    /// `head` is what came of that, or `None` if it timed out.
    ///
    /// # Errors
    /// As [`Exchange::run`].
    #[expect(clippy::manual_async_fn, reason = "an `async fn` holds each argument twice")]
    pub fn take_over<T: Timer, X: Transport>(
        &mut self,
        transport: &X,
        first: Option<First<'_>>,
        head: Option<Result<Received<X::Body>, Fault>>,
    ) -> impl Future<Output = Ended<X::Body>> {
        async move {
            let Self { setup, options, fetch, strict } = self;
            let (config, Parts { method, uri, headers, .. }) = (&*setup.retry.0, &mut fetch.head);
            let path = uri.path_and_query().map_or("/", |path| path.as_str());
            options.safety = first.as_ref().map(First::safety).or(options.safety);
            if let Err(error) = plan(config, options, method, path, headers) {
                return Err(Error::refused(error, options.resumed_effect()));
            }
            let origin = Some(config.origins.lease(Name::of_request(&fetch.head)));
            let (terms, mut last) = (Terms { config, options, origin }, None);
            let (mut run, action, begun) = match first {
                Some(First { run, action, .. }) => {
                    (run, action, matches!(action, Action::Send { .. }).then_some(head))
                }
                None => {
                    let mut run = Run::start(
                        &terms,
                        Nest::start(options.writes_afresh()),
                        T::now(),
                        |mut call| {
                            if !fetch.replayable {
                                call = call.not_replayable();
                            }
                            if setup.tokens.is_some() { call.refreshable() } else { call }
                        },
                    );
                    let action = run.poll(&terms, run.clock.latest);
                    (run, action, None)
                }
            };
            let first = (action, run.clock.began);
            let end = fetch
                .drive::<T, X>((setup, &terms, transport), &mut run, first, &mut last, begun)
                .await;
            let inner = match (&last, &fetch.error) {
                (Some(last), _) => last.response.extensions().get(),
                (None, Some(error)) => {
                    causes(&*error.0).find_map(|e| e.downcast_ref()).map(<Error>::report)
                }
                (None, None) => None,
            };
            let report = run.finish(
                end,
                options.key.clone(),
                inner,
                crate::error::find_failure::<crate::BoxError>,
            );
            let usable = end == Action::Done
                || !(*strict
                    || fetch.erred
                    || run.cut.is_some()
                    || report.reason() == Some(Reason::Cancelled));
            match last {
                Some(mut received) if usable => {
                    received.response.extensions_mut().insert(report);
                    let streaming = Streaming::after(setup, options, fetch, run, &received, end);
                    Ok((received, streaming))
                }
                last => Err(gave_up(report, run, fetch, last)),
            }
        }
    }
}

#[cold]
fn gave_up<B>(report: Report, run: Run, fetch: &mut Fetch, last: Option<Received<B>>) -> Error {
    let (response, short) = last.map(Received::into_buffered).unzip();
    // An earlier attempt's error is of no interest once a later one has had its answer.
    let error = fetch.error.take().filter(|_| fetch.erred || response.is_none());
    let error = error.or(short.flatten().filter(|_| run.cut.is_none()).map(Own));
    Error::new(report, run.cut, error, response)
}

impl fmt::Debug for Exchange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("method", &self.fetch.head.method).finish_non_exhaustive()
    }
}
