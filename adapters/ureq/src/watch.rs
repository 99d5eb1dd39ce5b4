//! Holds ureq's sockets to an attempt's limit, and records whether a byte left.
//!
//! ureq's own timeouts keep running over a streamed body, cannot be moved by progress, and cannot
//! cancel one call. So each connection is wrapped, and asks the attempt that its thread is making.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::pin::pin;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use redrive_std::Cancel;
use redrive_std::adapter::Limit;
use ureq::unversioned::transport::{Buffers, NextTimeout, ShutdownHandle, Transport};
use ureq::{Error, Timeout};

thread_local!(static CURRENT: RefCell<Option<Watch>> = const { RefCell::new(None) });

/// The attempt that this thread is making.
pub(crate) struct Watch {
    limit: Limit,
    /// Its request has the client's own config, apart from what has no bearing on a connection.
    has_clients_config: bool,
    blocked_on: Option<Arc<Socket>>,
    /// A byte of the request may have left.
    sent: bool,
}

/// A way to shut a socket from another thread, which ends a read or write that is blocked on it.
#[derive(Default)]
pub(crate) struct Socket(Mutex<Option<Weak<dyn ShutdownHandle>>>);

impl Socket {
    pub(crate) fn handle(&self) -> MutexGuard<'_, Option<Weak<dyn ShutdownHandle>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Socket {
    fn wake(self: Arc<Self>) {
        // The lock is held throughout, so the socket cannot pass to another call meanwhile.
        if let Some(socket) = self.handle().as_ref().and_then(Weak::upgrade) {
            socket.shutdown();
        }
    }
}

impl Watch {
    pub(crate) fn new(limit: Limit, has_clients_config: bool) -> Self {
        let blocked_on = limit.cancel().map(|_| Arc::default());
        Self { limit, has_clients_config, blocked_on, sent: false }
    }

    /// Runs `work`, with every socket that it uses under this watch. Also says whether a byte left.
    pub(crate) fn over<T>(self, work: impl FnOnce() -> T) -> (T, bool) {
        let cancel = self.limit.cancel().cloned();
        let mut cancelled = pin!(cancel.as_ref().map(Cancel::cancelled));
        if let (Some(cancelled), Some(socket)) = (cancelled.as_mut().as_pin_mut(), &self.blocked_on)
        {
            // This registers the waker. If it has fired already, the first operation sees that.
            let _ = cancelled.poll(&mut Context::from_waker(&Waker::from(Arc::clone(socket))));
        }
        let _outer = Restore(CURRENT.replace(Some(self)));
        let output = work();
        (output, with(|watch| watch.sent).unwrap_or_default())
    }
}

/// Puts back the watch of the attempt around this one: a hook or a body can make calls too.
struct Restore(Option<Watch>);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

fn with<T>(look: impl FnOnce(&mut Watch) -> T) -> Option<T> {
    CURRENT.with_borrow_mut(|watch| watch.as_mut().map(look))
}

/// The current attempt's limit, and whether its request has the client's config.
pub(crate) fn attempt() -> Option<(Limit, bool)> {
    with(|watch| (watch.limit.clone(), watch.has_clients_config))
}

/// Runs a blocking step with its timeout cut to the attempt's.
pub(crate) fn within<T>(
    mut timeout: NextTimeout,
    step: impl FnOnce(NextTimeout) -> Result<T, Error>,
) -> Result<T, Error> {
    const OVER: Error = Error::Timeout(Timeout::Global);
    let left = with(|watch| watch.limit.left(Instant::now()).ok_or(OVER)).transpose()?;
    if let Some(left) = left.filter(|&left| left < *timeout.after) {
        // Rounded up, it is the same from one quick step to the next, which saves a system call.
        let left = Duration::from_millis(left.as_nanos().div_ceil(10_000_000) as u64 * 10);
        (timeout.after, timeout.reason) = (left.into(), Timeout::Global);
    }
    let result = step(timeout);
    // A cancelled socket reads as the end, which a body with no length would pass for whole.
    match with(|watch| watch.limit.cancel().is_some_and(Cancel::is_cancelled)) {
        Some(true) => Err(OVER),
        _ => result,
    }
}

/// Runs `connect`. What a proxy is sent to open a tunnel is no part of the request.
pub(crate) fn connecting<T>(connect: impl FnOnce() -> T) -> T {
    let before = with(|watch| watch.sent).unwrap_or_default();
    let output = connect();
    with(|watch| watch.sent = before);
    output
}

/// A connection that keeps to the limit of whichever attempt is using it.
pub(crate) struct Watched {
    pub(crate) inner: Box<dyn Transport>,
    pub(crate) socket: Option<Weak<dyn ShutdownHandle>>,
    /// The server closed the connection during an upload.
    pub(crate) hung_up: bool,
    /// For a connection to a proxy: the status with which that answered.
    pub(crate) tunnel: Option<Arc<AtomicU16>>,
}

impl Watched {
    fn block<T>(
        &mut self,
        timeout: NextTimeout,
        step: impl FnOnce(&mut dyn Transport, NextTimeout) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let blocked_on = with(|watch| watch.blocked_on.clone()).flatten();
        // Set before the check in `within`, so that a cancellation cannot fall between the two.
        let outer =
            blocked_on.as_ref().map(|on| std::mem::replace(&mut *on.handle(), self.socket.clone()));
        let result = within(timeout, |timeout| step(&mut *self.inner, timeout));
        if let (Some(on), Some(outer)) = (blocked_on, outer) {
            *on.handle() = outer;
        }
        result
    }
}

impl Transport for Watched {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.hung_up {
            return within(timeout, |_| Ok(()));
        }
        let result = self.block(timeout, |inner, timeout| {
            with(|watch| watch.sent = true);
            inner.transmit_output(amount, timeout)
        });
        // A server that refuses an upload may answer and hang up. ureq reads only once it has
        // written everything, so the rest is dropped, and the answer or the error comes then.
        self.hung_up = matches!(&result, Err(Error::Io(error))
            if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset));
        if self.hung_up {
            return Ok(());
        }
        result
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let result = self.block(timeout, Transport::await_input);
        // ureq gives a proxy's status only as words in its error.
        if let (Some(status), Some(line)) = (&self.tunnel, self.inner.buffers().input().get(..12)) {
            let code = line
                .strip_prefix(b"HTTP/1.")
                .and_then(|line| http::StatusCode::from_bytes(&line[2..]).ok());
            if let Some(code) = code {
                let _ = status.compare_exchange(0, code.as_u16(), Relaxed, Relaxed);
            }
        }
        result
    }

    fn is_open(&mut self) -> bool {
        !self.hung_up && self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

impl std::fmt::Debug for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}
