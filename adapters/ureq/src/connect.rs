//! Resolves and connects within an attempt's limit.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Wake;
use std::thread;
use std::time::{Duration, Instant};

use http::Uri;
use redrive_std::Cancel;
use redrive_std::adapter::Limit;
use ureq::config::Config;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Error, Timeout};

use crate::watch::{self, Socket, Watched};

/// Neither a look-up nor a TCP handshake can be interrupted. So where the call can be cancelled
/// they run on a thread of their own, and the call returns without it.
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

/// Connects in tries of 1, 2, 4 s and so on, which is how often a kernel repeats its first packet
/// anyway, so that the thread of a cancelled call ends soon after it. Once TCP is up the rest gets
/// all the time that is left, since shutting the socket can end that.
fn in_tries<T>(
    (cancel, socket): (&Cancel, &Socket),
    whole: NextTimeout,
    connect: impl Fn(NextTimeout) -> Result<T, Error>,
) -> Result<T, Error> {
    let (began, mut length) = (Instant::now(), Duration::from_secs(1));
    loop {
        let left = whole.after.saturating_sub(began.elapsed());
        let result = connect(NextTimeout { after: length.min(left).into(), ..whole });
        if !matches!(result, Err(Error::Timeout(_))) || length >= left || cancel.is_cancelled() {
            return result;
        }
        length = if socket.handle().take().is_some() { left } else { length * 2 };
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
        watch::within(timeout, |timeout| {
            match watch::attempt().and_then(|(limit, _)| limit.cancel().cloned()) {
                None => DefaultResolver::default().resolve(uri, config, timeout),
                Some(cancel) => {
                    let (uri, config) = (uri.clone(), config.clone());
                    aside(&cancel, move || {
                        DefaultResolver::default().resolve(&uri, &config, timeout)
                    })
                }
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
        let (addrs, request_level) = (details.addrs.clone(), details.request_level);
        let (current_time, run_connector) =
            (details.current_time.clone(), details.run_connector.clone());
        let proxy_status = Arc::<AtomicU16>::default();
        let tunnel = Arc::clone(&proxy_status);
        let run_connector = Arc::new(move |details: &ConnectionDetails| {
            let (inner, tunnel) = (run_connector(details)?, Some(Arc::clone(&tunnel)));
            Ok(Box::new(Watched { inner, socket: None, hung_up: false, tunnel })
                as Box<dyn Transport>)
        });
        let (limit, has_clients_config) = watch::attempt().unzip();
        // ureq builds its TLS config anew for each connection of a request that has a config.
        let request_level = request_level && has_clients_config != Some(true);
        let connect = move |timeout| {
            let details = ConnectionDetails {
                uri: &uri,
                addrs: addrs.clone(),
                config: &config,
                request_level,
                resolver: &WatchedResolver,
                now: current_time(),
                timeout,
                current_time: current_time.clone(),
                run_connector: run_connector.clone(),
                register_shutdown: register_shutdown.clone(),
            };
            connector.connect(&details, None)
        };
        let mut timeout = details.timeout;
        let usual = limit
            .as_ref()
            .map(Limit::connect_timeout)
            .filter(|_| details.config.timeouts().connect.is_none());
        if let Some(usual) = usual.filter(|&usual| usual < *timeout.after) {
            (timeout.after, timeout.reason) = (usual.into(), Timeout::Connect);
        }
        let connected = watch::connecting(|| {
            watch::within(timeout, |timeout| match limit.as_ref().and_then(Limit::cancel) {
                None => connect(timeout),
                Some(cancel) => {
                    let (theirs, opened) = (cancel.clone(), Arc::clone(&socket));
                    aside(cancel, move || in_tries((&theirs, &opened), timeout, connect))
                        .inspect_err(|_| socket.wake_by_ref())
                }
            })
        });
        // A proxy that is failing or busy may do better next time, and one that refuses will not.
        let status = proxy_status.load(Relaxed);
        if connected.is_err() && (400..500).contains(&status) && !matches!(status, 408 | 429) {
            return Err(Error::Other(
                format!("the proxy refused the tunnel with status {status}").into(),
            ));
        }
        let socket = socket.handle().take();
        Ok(connected?.map(|inner| Watched { inner, socket, hung_up: false, tunnel: None }))
    }
}
