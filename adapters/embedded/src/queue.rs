//! A queue of keyed writes, and the driver that sends them through a function.

use core::fmt;
use core::pin::pin;

use embedded_hal_async::delay::DelayNs;
use redrive::{Key, Tick};

use crate::attempt::Attempt;
use crate::error::{Error, Rejection};
use crate::options::Options;
use crate::retry::Retry;
use crate::sharing::Sharing;
use crate::stopped::Stopped;

/// Writes that wait to be sent, oldest first. See [`Retry::drain_with`], and `Retry::drain` for HTTP.
#[expect(async_fn_in_trait, reason = "as in embedded-hal-async, no future needs to be Send")]
pub trait Queue {
    /// A failure of its storage.
    type Error;

    /// The oldest write, which stays in the queue.
    ///
    /// # Errors
    /// If the storage fails.
    async fn peek(&mut self) -> Result<Option<Queued<'_>>, Self::Error>;

    /// Removes the oldest write, which the server has accepted.
    ///
    /// # Errors
    /// If the storage fails.
    async fn pop(&mut self) -> Result<(), Self::Error>;
}

/// One write in a [`Queue`].
#[derive(Clone, Copy)]
pub struct Queued<'a> {
    /// The text of its [`Key`](crate::Key), which was stored with it.
    pub key: &'a [u8],
    /// What it says.
    pub body: &'a [u8],
}

impl fmt::Debug for Queued<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queued({})", self.key.escape_ascii())
    }
}

impl<D: DelayNs, C: Fn() -> Tick, K: FnMut() -> Option<[u8; 16]>, O: Sharing> Retry<D, C, K, O> {
    /// Gives each write in `queue` to `send`, and removes it once that has succeeded. This is for
    /// MQTT, CoAP, AT commands or any other protocol.
    ///
    /// Each write is a keyed, [resumable](Options::resumable) call of its own, whatever safety
    /// `options` states. So `send` must pass the key on, and succeed only once the write has been
    /// acknowledged, and the receiver must ignore a key that it has seen.
    ///
    /// ```
    /// use redrive_embedded::{Attempt, Effect, Options, Outcome, Queued, Retry};
    /// # #[derive(Debug)] enum MqttError { NotConnected, NoAck, NotAuthorized }
    /// # struct Mqtt(Vec<Vec<u8>>);
    /// # impl Mqtt {
    /// #     async fn publish(&mut self, _: &str, key: &[u8], body: &[u8]) -> Result<(), MqttError> {
    /// #         Ok(self.0.push([key, body].concat()))
    /// #     }
    /// # }
    /// # struct Readings(Vec<Queued<'static>>);
    /// # impl redrive_embedded::Queue for Readings {
    /// #     type Error = ();
    /// #     async fn peek(&mut self) -> Result<Option<Queued<'_>>, ()> { Ok(self.0.last().copied()) }
    /// #     async fn pop(&mut self) -> Result<(), ()> { self.0.pop().map(drop).ok_or(()) }
    /// # }
    /// # futures_lite::future::block_on(async {
    /// # let (mut mqtt, mut retry) = (Mqtt(Vec::new()), Retry::embassy(1));
    /// # let mut readings = Readings(vec![Queued { key: b"a", body: b"21.5" }]);
    ///
    /// let options = Options::inferred().classify(|error| match error {
    ///     MqttError::NotConnected => Outcome::transient(Effect::NotApplied),
    ///     MqttError::NoAck => Outcome::transient(Effect::Unknown),
    ///     MqttError::NotAuthorized => Outcome::permanent(Effect::NotApplied),
    /// });
    /// let publish = async |_: &Attempt<'_>, reading: Queued<'_>| {
    ///     mqtt.publish("readings", reading.key, reading.body).await
    /// };
    /// retry.drain_with(options, &mut readings, publish).await.unwrap();
    /// # assert!(mqtt.0 == [b"a21.5"] && readings.0.is_empty()) });
    /// ```
    ///
    /// # Errors
    /// At the first call that gives up, whose write stays in the queue, or if the storage fails.
    pub async fn drain_with<'a, Q: Queue, E: 'a, X: Future>(
        &mut self,
        options: impl Into<Options<'a, E, X>>,
        queue: &mut Q,
        mut send: impl AsyncFnMut(&Attempt<'_>, Queued<'_>) -> Result<(), E>,
    ) -> Result<(), Stopped<Q::Error, E>> {
        let Options { mut settings, cancel } = options.into();
        let mut cancel = pin!(cancel);
        while let Some(write) = queue.peek().await.map_err(Stopped::Storage)? {
            if let Err(error) = Key::new(write.key) {
                return Err(Stopped::Call(Error::rejected(Rejection::Key(error))));
            }
            let options =
                Options { settings: settings.of_queued(write.key), cancel: cancel.as_mut() };
            let sent = self.call(options, async |attempt| send(attempt, write).await).await;
            sent.map_err(Stopped::Call)?;
            queue.pop().await.map_err(Stopped::Storage)?;
        }
        Ok(())
    }
}
