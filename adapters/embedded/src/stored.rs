//! The two places from which a call can go on: a snapshot, and the uplink's unfinished call.

use redrive::{Call, Identity, Key, Policy, Snapshot, Tick, UnixTime, Uplink};

use crate::error::Rejection;
use crate::key::KeySource;

/// Options hold it as a trait object, so that a program links only the kind that it uses.
pub(crate) trait Stored {
    /// Turns a new call and its key into the stored one's continuation. Gives the call's identity,
    /// if it is to be kept.
    fn resume<'a>(
        &'a self,
        call: &mut Call,
        key: &mut KeySource<'a>,
        at: &Start<'_>,
    ) -> Result<Option<Identity>, Rejection>;

    /// Is shown the call after each of its steps.
    fn keep(
        &self,
        _call: &Call,
        _identity: Identity,
        _key: &KeySource<'_>,
        _uplink: &mut Uplink,
        _now: Tick,
    ) {
    }
}

/// The circumstances in which a call starts.
pub(crate) struct Start<'a> {
    pub(crate) policy: &'a Policy,
    /// Its method, URL and body. A function has none.
    pub(crate) request: &'a [&'a [u8]],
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
    ) -> Result<Option<Identity>, Rejection> {
        *call = Snapshot::resume(self, at.policy, (at.wall)());
        self.check(key.given()).map_err(Rejection::Resume)?;
        *key = self.key().map(Key::as_bytes).map_or(*key, KeySource::Given);
        Ok(None)
    }
}

pub(crate) struct InUplink;

impl Stored for InUplink {
    fn resume<'a>(
        &'a self,
        call: &mut Call,
        key: &mut KeySource<'a>,
        at: &Start<'_>,
    ) -> Result<Option<Identity>, Rejection> {
        let identity = Identity::new(key.given(), at.request);
        let entropy = at.uplink.resume(call, identity, at.now).map_err(Rejection::OtherWrite)?;
        *key = entropy.map_or(*key, KeySource::Entropy);
        Ok(Some(identity))
    }

    fn keep(
        &self,
        call: &Call,
        identity: Identity,
        key: &KeySource<'_>,
        uplink: &mut Uplink,
        now: Tick,
    ) {
        uplink.keep(call, identity, key.entropy(), now);
    }
}
