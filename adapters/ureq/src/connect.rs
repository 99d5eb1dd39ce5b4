//! Resolves and connects within an attempt's limit.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use http::Uri;
use redrive_std::Cancel;
use ureq::config::Config;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, NextTimeout};
use ureq::{Error, Timeout};

use crate::watch::{self, Socket, Watched};

/// Neither a look-up nor a TCP handshake can be interrupted. So where the call can be cancelled
/// they run on a thread of their own, which is left to end at its timeout.
fn aside<T: Send + 'static>(
    cancel: &Cancel,
    step: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(step()).ok())?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(10)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
            Err(RecvTimeoutError::Timeout) => return Err(Error::Timeout(Timeout::Global)),
            Err(RecvTimeoutError::Disconnected) => return Err(Error::ConnectionFailed),
        }
    }
}

#[derive(Debug)]
pub(crate) struct WatchedResolver;

impl Resolver for WatchedResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        // With a timeout ureq starts a thread for every request, which an address does not need.
        if uri.host().is_some_and(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()) {
            return DefaultResolver::default().resolve(uri, config, NextTimeout::default());
        }
        watch::within(timeout, |timeout| match watch::cancel() {
            None => DefaultResolver::default().resolve(uri, config, timeout),
            Some(cancel) => {
                let (uri, config) = (uri.clone(), config.clone());
                aside(&cancel, move || DefaultResolver::default().resolve(&uri, &config, timeout))
            }
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct WatchedConnector(Arc<DefaultConnector>);

impl Connector for WatchedConnector {
    type Out = Watched;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Watched>, Error> {
        let socket = Arc::<Socket>::default();
        let (noted, register) = (Arc::clone(&socket), Arc::clone(&details.register_shutdown));
        let register_shutdown = Arc::new(move |handle| {
            *noted.handle() = Some(std::sync::Weak::clone(&handle));
            register(handle)
        });
        let (connector, uri, config) =
            (Arc::clone(&self.0), details.uri.clone(), details.config.clone());
        let (addrs, request_level, now) =
            (details.addrs.clone(), details.request_level, details.now);
        let (current_time, run_connector) =
            (details.current_time.clone(), details.run_connector.clone());
        let connect = move |timeout| {
            let details = ConnectionDetails {
                uri: &uri,
                addrs,
                config: &config,
                request_level,
                resolver: &WatchedResolver,
                now,
                timeout,
                current_time,
                run_connector,
                register_shutdown,
            };
            connector.connect(&details, None)
        };
        let connected = watch::connecting(|| {
            watch::within(details.timeout, |timeout| match watch::cancel() {
                None => connect(timeout),
                Some(cancel) => aside(&cancel, move || connect(timeout)),
            })
        });
        let socket = socket.handle().take();
        Ok(connected?.map(|inner| Watched { inner, socket, hung_up: false }))
    }
}
