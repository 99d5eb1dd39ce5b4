//! The two places from which a call can go on: a snapshot, and the uplink's unfinished call.

use redrive::{Call, Key, Policy, Snapshot, Tick, UnixTime, Uplink};

use crate::error::Rejection;
use crate::key::KeySource;

/// Options hold it as a trait object, so that a program links only the kind that it uses.
pub(crate) trait Stored {
    /// Turns a new call and its key into the stored one's continuation.
    fn resume<'a>(
        &'a self,
        call: &mut Call,
        key: &mut KeySource<'a>,
        at: &Start<'_>,
    ) -> Result<(), Rejection>;

    /// Is shown the call after each of its steps.
    fn keep(&self, _call: &Call, _key: &KeySource<'_>, _uplink: &mut Uplink, _now: Tick) {}
}

/// The circumstances in which a call starts.
pub(crate) struct Start<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) uplink: &'a Uplink,
    pub(crate) wall: fn() -> Option<UnixTime>,
    pub(crate) now: Tick,
}

impl Stored for Snapshot {
    fn resume<'a>(
        &'a self,
        call: &mut Call,
        key: &mut KeySource<'a>,
        at: &Start<'_>,
    ) -> Result<(), Rejection> {
        *call = Snapshot::resume(self, at.policy, (at.wall)());
        self.check(key.given()).map_err(Rejection::Resume)?;
        *key = self.key().map(Key::as_bytes).map_or(*key, KeySource::Given);
        Ok(())
    }
}

pub(crate) struct InUplink;

impl Stored for InUplink {
    fn resume<'a>(
        &'a self,
        call: &mut Call,
        key: &mut KeySource<'a>,
        at: &Start<'_>,
    ) -> Result<(), Rejection> {
        *key = at.uplink.resume(call, key.given(), at.now).map_or(*key, KeySource::Entropy);
        Ok(())
    }

    fn keep(&self, call: &Call, key: &KeySource<'_>, uplink: &mut Uplink, now: Tick) {
        uplink.keep(call, key.given(), key.entropy(), now);
    }
}
