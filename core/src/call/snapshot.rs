//! A call's progress, in a form that outlives its process and its clock.

use core::fmt;

use super::backoff::Rng;
use super::hint::Hint;
use super::machine::Phase;
use super::schedule::{DeadlineKind, FOREVER};
use crate::{Call, Effect, Key, Millis, Policy, Reason, Safety, Tick, UnixTime};

/// A call with its key, ready to be stored and resumed in another process or after a reboot.
///
/// Store one after each [`Action::Send`](crate::Action::Send) and before the request leaves.
/// It holds neither the request nor the policy: keep those beside it. With the `serde` feature it
/// is written with a version and a checksum, and a damaged or newer one is refused when read.
///
/// ```
/// use redrive::{Action, Call, Effect, Key, Policy, Safety, Tick, UnixTime};
///
/// let key = Key::new("invoice:42")?;
/// let mut call = Call::new(&Policy::DEFAULT, Safety::Keyed, 7);
/// assert!(matches!(call.poll(Tick(0)), Action::Send { .. }));
/// let saved = call.snapshot(Some(&key), Tick(0), Some(UnixTime::from_secs(1_800_000_000)));
///
/// // Five seconds and one crash later:
/// let mut call = saved.resume(&Policy::DEFAULT, Some(UnixTime::from_secs(1_800_000_005)));
/// assert_eq!((call.effect(), saved.key()), (Effect::Unknown, Some(&key)));
/// assert!(matches!(call.poll(Tick(90_210)), Action::Sleep(_)));
/// # Ok::<(), redrive::KeyError>(())
/// ```
///
/// The attempts, the retries left, the backoff, the hint, the deadline and the key's age carry
/// over. The other numbers come from the policy that you [resume](Snapshot::resume) with.
///
/// # Stored format
///
/// With the `serde` feature a snapshot works in any serde format. With `postcard`, `to_bytes` and
/// `from_bytes` need no allocator: a snapshot takes at most 328 bytes, and under 100 with a
/// generated key. Version 1 has these fields, in this order:
///
/// | field | holds |
/// |---|---|
/// | `version` | 1 |
/// | `call.safety`, `call.effect` | their names in snake case |
/// | `call.phase` | `waiting`, `in_flight`, `done`, or `gave_up` with its reason |
/// | `call.attempts`, `call.retries_left` | counts |
/// | `call.ceiling_ms` | the ceiling of the next backoff |
/// | `call.wait_ms`, `call.deadline_ms`, `call.key_trust_ms` | what is left of each; the deadline may be null |
/// | `call.hint_ms` | the last hint, or null |
/// | `call.jitter` | the state of the jitter's generator |
/// | `call.saved_at_ms` | Unix time, or null |
/// | `key` | text, or null |
/// | `checksum` | 32-bit FNV-1a over the values, the same in every format |
///
/// If a snapshot is refused, treat its call's effect as unknown. The checksum detects accidents,
/// not tampering. Any change to the fields gets a new version, and every earlier one still opens.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Snapshot {
    pub(crate) progress: Progress,
    pub(crate) key: Option<Key>,
}

// Version 1 of the stored format. A change to these fields needs a new version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Progress {
    pub(crate) safety: Safety,
    pub(crate) effect: Effect,
    pub(crate) phase: Phase,
    pub(crate) attempts: u32,
    pub(crate) retries_left: u32,
    pub(crate) ceiling_ms: u32,
    pub(crate) wait_ms: u32,
    pub(crate) deadline_ms: Option<u32>,
    pub(crate) key_trust_ms: u32,
    pub(crate) hint_ms: Option<u32>,
    pub(crate) jitter: u32,
    pub(crate) saved_at_ms: Option<i64>,
}

impl Call {
    /// The call as it stands at `now`. Without `wall`, its age will be unknown when it resumes.
    pub fn snapshot(&self, key: Option<&Key>, now: Tick, wall: Option<UnixTime>) -> Snapshot {
        let mut call = self.clone();
        call.catch_up(now);
        let has_deadline = call.left.has_deadline();
        let progress = Progress {
            safety: call.safety,
            effect: call.effect(),
            phase: call.phase,
            attempts: call.attempts,
            retries_left: call.left.retries,
            ceiling_ms: call.left.ceiling,
            wait_ms: if call.phase == Phase::Waiting { call.wait } else { 0 },
            deadline_ms: has_deadline.then_some(call.left.deadline),
            key_trust_ms: call.left.key_trust,
            hint_ms: call.hint.measured().map(|Millis(ms)| ms),
            jitter: call.rng.0,
            saved_at_ms: wall.map(UnixTime::as_millis),
        };
        Snapshot { progress, key: key.cloned() }
    }
}

/// How far behind the saving machine's clock the resuming one's may be.
const SKEW_MS: u32 = 60_000;

/// The time between two readings of the wall clock, if they can be believed.
fn elapsed(then: UnixTime, now: UnixTime) -> Option<u32> {
    (then >= UnixTime::PLAUSIBLE && then.since(now) <= SKEW_MS).then(|| now.since(then))
}

impl Policy {
    /// Why a request that was first sent at `since`, and may have been applied, must not go out
    /// again at `now`. It is for work that outlives one [`Call`].
    pub fn forbids_repeat(&self, safety: Safety, since: UnixTime, now: UnixTime) -> Option<Reason> {
        let trust = self.schedule.key_trust;
        let is_remembered = trust == FOREVER || elapsed(since, now).is_some_and(|age| age < trust);
        match safety {
            Safety::Once => Some(Reason::UnsafeToRepeat),
            Safety::Keyed if !is_remembered => Some(Reason::KeyExpired),
            _ => None,
        }
    }
}

/// Why a stored call cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ResumeError {
    /// It had already succeeded or given up.
    Ended,
    /// It was stored with another key than it is given now.
    OtherKey,
    /// It is keyed, and its key is neither stored nor given.
    NoKey,
}

impl fmt::Display for ResumeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ended => "the snapshot is of a call that has ended",
            Self::OtherKey => "the snapshot is of a call with another key",
            Self::NoKey => "the snapshot is of a keyed call, but holds no key",
        })
    }
}

impl core::error::Error for ResumeError {}

impl Snapshot {
    /// The call, ready to be polled on any clock.
    ///
    /// An attempt that was in flight counts as lost. The time since the snapshot counts against
    /// the wait, the deadline and the key's age. That time is unknown if either wall clock is
    /// missing or was never set, or if it ran backwards by over a minute: the wait and the deadline
    /// then go on where they stood, and a key that can expire is no longer trusted. Nor is one that
    /// was stored with more time left than `policy` gives a key.
    pub fn resume(&self, policy: &Policy, wall: Option<UnixTime>) -> Call {
        let saved = &self.progress;
        let mut call = Call::new(policy, saved.safety, 0);
        call.effect = saved.effect;
        call.phase = saved.phase;
        call.attempts = saved.attempts;
        call.wait = saved.wait_ms;
        call.hint = saved.hint_ms.map_or(Hint::None, |ms| Hint::After(Millis(ms)));
        call.rng = Rng(saved.jitter);
        call.left.retries = saved.retries_left;
        call.left.ceiling = saved.ceiling_ms;
        call.left.inherit_key_trust(saved.key_trust_ms);
        call.left.deadline = saved.deadline_ms.unwrap_or(u32::MAX);
        call.left.deadline_kind = match (saved.deadline_ms, call.left.deadline_kind) {
            (None, DeadlineKind::Soft | DeadlineKind::Hard) => DeadlineKind::Off,
            // The snapshot does not say which kind it was, and this one cuts nothing.
            (Some(_), DeadlineKind::Unset) => DeadlineKind::Soft,
            (Some(_), DeadlineKind::Off) => DeadlineKind::Hard,
            (_, kind) => kind,
        };
        match saved.saved_at_ms.zip(wall).and_then(|(then, now)| elapsed(UnixTime(then), now)) {
            Some(span) => call.age(span),
            None => call.left.trust_key_for(0),
        }
        call
    }

    /// Checks that the call can go on. `given` is the key that the caller or the request has now.
    ///
    /// # Errors
    /// If it cannot. Send nothing, and fail with [`Failure::rejected`](crate::Failure::rejected).
    pub fn check(&self, given: Option<&[u8]>) -> Result<(), ResumeError> {
        match (self.key().map(Key::as_bytes), given) {
            _ if self.has_ended() => Err(ResumeError::Ended),
            (Some(stored), Some(given)) if stored != given => Err(ResumeError::OtherKey),
            // A new key would make it a second write.
            (None, None) if self.safety() == Safety::Keyed => Err(ResumeError::NoKey),
            _ => Ok(()),
        }
    }

    /// The key that every further attempt must carry.
    pub const fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// What a second copy of the request would do.
    pub const fn safety(&self) -> Safety {
        self.progress.safety
    }

    /// What the call may have done. An attempt in flight makes it at least unknown.
    pub const fn effect(&self) -> Effect {
        self.progress.effect
    }

    /// Whether the call had succeeded or given up, so that resuming it sends nothing.
    pub const fn has_ended(&self) -> bool {
        matches!(self.progress.phase, Phase::Done | Phase::GaveUp(_))
    }
}
