//! What an exchange tells its driver to do.

use crate::call::failure::Failure;
use crate::time::Millis;

/// What the driver of an [`Exchange`](crate::Exchange) does next. After each, it polls again.
///
/// A timeout of [`Millis::MAX`] is no limit. If one passes, just poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub enum Step {
    /// Send a request, with the range of [`Exchange::download`](crate::Exchange::download) if there
    /// is one. Tell the exchange of its response's `head`, or of a `fault`.
    Send {
        /// Where it goes.
        hop: Hop,
        /// How long that may take, unless it makes progress.
        timeout: Millis,
    },
    /// Read more of the body. Tell the exchange what was `received`, of the `end`, or of a `fault`.
    Read {
        /// How long that may take.
        timeout: Millis,
    },
    /// Show the response to `judge`, with as much of its body as was read.
    Judge,
    /// Wait. Waking early or late is harmless.
    Sleep(Millis),
    /// The call succeeded, and more of its body is to come. Hand the response to the caller, and
    /// call `read_on` whenever that asks for more.
    Deliver,
    /// The call succeeded, and all of its body has been read.
    Done,
    /// The body that the caller was reading has broken or timed out, and cannot be resumed.
    Broken,
    /// The call failed. The last response's body, if there is more of it, can still be `read_on`.
    GiveUp(Failure),
}

/// Where one of an attempt's requests goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Hop {
    /// To the call's own URL. It begins an attempt, so get its token now: see
    /// [`Call::needs_refresh`](crate::Call::needs_refresh).
    First,
    /// To the call's own URL again, because the file has changed. What was kept of it is void.
    Restart,
    /// To the last response's `Location`, within the call's origin.
    SameOrigin,
    /// To that `Location`, after the chain has left the call's origin. Send no key, and only the
    /// headers that [`crosses_origins`](crate::redirect::crosses_origins) allows.
    OtherOrigin {
        /// Whether a body goes along. It does not after a 301, 302 or 303.
        keeps_body: bool,
    },
}

/// What a response's body is to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Part {
    /// A body of its own.
    New,
    /// The rest of the download, to go after what was kept before.
    Rest,
}
