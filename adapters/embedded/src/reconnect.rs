//! The waits of a connection that should live for ever, in a loop that the caller owns.

use core::fmt;

use embedded_hal_async::delay::DelayNs;
use redrive::{Millis, Outcome, Reconnect, Tick, Uplink};

use crate::retry::Retry;

/// The waits between the connections of one loop. See [`Retry::reconnect`].
pub struct Reconnecting<'a, D, C> {
    delay: &'a mut D,
    clock: &'a C,
    uplink: &'a mut Uplink,
    backoff: Reconnect,
    up_since: Option<Tick>,
}

impl<D, C: Fn() -> Tick, K, O> Retry<D, C, K, O> {
    /// Paces a connection that should live for ever, such as one to a broker.
    ///
    /// The loop is the caller's, so a socket can borrow its buffers, and nothing limits how long
    /// it lasts. The policy gives only the waits, which start anew once a connection has stayed up
    /// for a minute.
    ///
    /// The backoff is this `Retry`'s, so [`Retry::checkpoint`] holds it. To spend a wait in deep
    /// sleep, take it from [`Reconnecting::ended`] and store the checkpoint. After
    /// [`Retry::restore`], connect once [`Retry::held_for`] has passed.
    ///
    /// On mains power, [`Policy::RECONNECT`](crate::Policy::RECONNECT) keeps them under a minute.
    ///
    /// ```
    /// use embedded_hal_async::delay::DelayNs;
    /// use redrive_embedded::Retry;
    ///
    /// # use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
    /// # static SERVED: AtomicU8 = AtomicU8::new(0);
    /// # struct Socket<'a>(&'a mut [u8]);
    /// # async fn connect(buffer: &mut [u8]) -> Result<Socket<'_>, ()> { Ok(Socket(buffer)) }
    /// # async fn serve(_: Socket<'_>) { SERVED.fetch_add(1, Relaxed); }
    /// async fn stay_connected(retry: &mut Retry<impl DelayNs>) {
    ///     let (mut reconnect, mut buffer) = (retry.reconnect(), [0; 1024]);
    ///     loop {
    ///         if let Ok(socket) = connect(&mut buffer).await {
    ///             reconnect.connected();
    ///             serve(socket).await;
    ///         }
    ///         // `true`, or an `Outcome`, says that another try is worthwhile.
    ///         reconnect.wait(true).await;
    ///     }
    /// }
    /// # let mut retry = Retry::embassy(1).policy(redrive_embedded::Policy::RECONNECT);
    /// # let twice = async { while SERVED.load(Relaxed) < 2 { embassy_time::Timer::after_millis(5).await } };
    /// # futures_lite::future::block_on(futures_lite::future::or(stay_connected(&mut retry), twice));
    /// ```
    pub fn reconnect(&mut self) -> Reconnecting<'_, D, C> {
        let seed = self.next_seed();
        let backoff = Reconnect::new(&self.policy, seed);
        let Self { delay, clock, uplink, .. } = self;
        Reconnecting { delay, clock, uplink, backoff, up_since: None }
    }
}

impl<D, C: Fn() -> Tick> Reconnecting<'_, D, C> {
    /// Says that the connection is up. The time that it took to connect is no sign of health.
    pub fn connected(&mut self) {
        self.up_since = Some((self.clock)());
    }

    /// Takes in how the connection, or the try to make one, ended. Gives the wait before the next,
    /// or `None` if `outcome` is `false` or another failure that would recur.
    pub fn ended(&mut self, outcome: impl Into<Outcome>) -> Option<Millis> {
        let now = (self.clock)();
        let lasted = self.up_since.take().map_or(Millis(0), |since| now.since(since));
        self.uplink.disconnected(&mut self.backoff, outcome.into(), lasted, now)
    }

    /// As [`Reconnecting::ended`], and waits. Says whether to connect again.
    pub async fn wait(&mut self, outcome: impl Into<Outcome>) -> bool
    where
        D: DelayNs,
    {
        let Some(Millis(wait)) = self.ended(outcome) else { return false };
        self.delay.delay_ms(wait).await;
        true
    }
}

impl<D, C> fmt::Debug for Reconnecting<'_, D, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reconnecting").field("up_since", &self.up_since).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<D, C> defmt::Format for Reconnecting<'_, D, C> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Reconnecting {{ up_since: {}, .. }}", self.up_since);
    }
}
