//! An uplink in a form that outlives deep sleep, with no need for the date.
//!
//! Version 2 is 56 bytes. Numbers are little-endian, and times are milliseconds.
//!
//! | bytes | field |
//! |--:|---|
//! | 2, 1 | `rd`, and the version |
//! | 1, 4, 4, 2 | whether the hold was hinted, the hold, the backoff's ceiling, the budget |
//! | 1, 6 | whether an uptime follows, and the uptime |
//! | 1, 1 | the unfinished call's safety, from 1, or 0 if there is none; its effect |
//! | 4, 4, 4 | its attempts, how long its key is still trusted, the checksum of its identity |
//! | 1, 16 | whether its key was generated, plus twice its identity's source, plus 8 if its own key can expire; the key's entropy |
//! | 4 | the checksum of all the bytes before |
//!
//! Version 1 differs only in that every identity is a key's, which is empty if the call had none.

use core::fmt;
use core::time::Duration;

use super::identity::{Identity, Source};
use super::unfinished::Unfinished;
use super::uplink::Uplink;
use crate::call::effect::Effect;
use crate::call::safety::Safety;
use crate::checksum::checksum;
use crate::countdown::Countdown;
use crate::origin::tokens::Tokens;
use crate::time::{Millis, Tick, saturate};

/// Tells a newer version from the noise that RAM holds at power-on.
const MAGIC: [u8; 2] = *b"rd";
const VERSION: u8 = 2;
const SAFETIES: [Safety; 4] = [Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once];
const SOURCES: [Source; 3] = [Source::Key, Source::Request, Source::Unrecorded];
const EFFECTS: [Effect; 3] = [Effect::NotApplied, Effect::Unknown, Effect::Applied];

/// What a device knows of its server, and its unfinished call, ready for retained RAM or flash.
///
/// ```
/// use core::time::Duration;
/// use redrive::{Checkpoint, Elapsed, Tick, Uplink};
///
/// let retained = Uplink::new().checkpoint(Tick(5_000)).to_bytes();
///
/// // Ten minutes and one reset later:
/// let slept = Elapsed::Slept(Duration::from_secs(600));
/// let uplink = Checkpoint::from_bytes(&retained)?.restore(slept, Tick(0));
/// # Ok::<(), redrive::CheckpointError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Checkpoint {
    /// Its countdowns run from tick 0.
    uplink: Uplink,
    uptime: Option<u64>,
}

/// How much time has passed since a [`Checkpoint`] was made.
///
/// Too little makes a key look younger than it is. If in doubt, say that it is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Elapsed {
    /// This much.
    Slept(Duration),
    /// The counter that was given to [`Checkpoint::at`] now reads this. If it reads less than it
    /// did, or none was given, the time is unknown.
    Uptime(Duration),
    /// Nobody knows, as after a power cut. A key that the server may have seen is no longer
    /// trusted, unless [keys never expire](crate::Policy::keys_never_expire).
    ///
    /// A hold loses an eighth of what is left, and at least a second. So it ends even if the time
    /// is never known, but takes many boots to. Store a new checkpoint after each.
    Unknown,
}

/// Why stored bytes are no [`Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum CheckpointError {
    /// They are not what was written, or nothing ever was.
    Damaged,
    /// A later release wrote them.
    NewerVersion(u8),
}

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => f.write_str("the checkpoint is damaged, or none was stored"),
            Self::NewerVersion(version) => write!(
                f,
                "the checkpoint has version {version} and this release reads up to {VERSION}"
            ),
        }
    }
}

impl core::error::Error for CheckpointError {}

/// Cut to the six bytes that are stored, which last for 8,900 years.
fn uptime_ms(uptime: Duration) -> u64 {
    let whole = uptime.as_secs().saturating_mul(1000);
    whole.saturating_add(uptime.subsec_millis().into()).min((1 << 48) - 1)
}

impl Uplink {
    /// All that it knows at `now`.
    pub fn checkpoint(&self, now: Tick) -> Checkpoint {
        let mut uplink = self.clone();
        uplink.recount(Tick(0), |countdown| countdown.left(now));
        Checkpoint { uplink, uptime: None }
    }

    fn recount(&mut self, from: Tick, span: impl Fn(Countdown) -> u32) {
        self.hold = Countdown { span: span(self.hold), from };
        if let Some(kept) = &mut self.unfinished {
            kept.key_trust = Countdown { span: span(kept.key_trust), from };
        }
    }
}

impl Checkpoint {
    /// How many bytes it takes.
    pub const LEN: usize = 56;

    /// Notes the reading of a counter that runs on during sleep, for [`Elapsed::Uptime`].
    #[must_use]
    pub fn at(self, uptime: Duration) -> Self {
        Self { uptime: Some(uptime_ms(uptime)), ..self }
    }

    /// The uplink as it stands after `elapsed`, on a clock that reads `now`.
    pub fn restore(&self, elapsed: Elapsed, now: Tick) -> Uplink {
        let elapsed = match elapsed {
            Elapsed::Slept(span) => Some(Millis::ceil(span).0),
            Elapsed::Uptime(uptime) => {
                self.uptime.and_then(|then| uptime_ms(uptime).checked_sub(then)).map(saturate)
            }
            Elapsed::Unknown => None,
        };
        let mut uplink = self.uplink.clone();
        uplink.recount(now, |countdown| countdown.span.saturating_sub(elapsed.unwrap_or(0)));
        if elapsed.is_none() {
            let hold = &mut uplink.hold.span;
            *hold = hold.saturating_sub((*hold / 8).max(1000));
            if let Some(kept) = &mut uplink.unfinished {
                kept.key_trust.span = 0;
            }
        }
        uplink
    }

    /// Its bytes, with a version and a checksum.
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let Uplink { hold, is_hinted, ceiling, budget, unfinished } = &self.uplink;
        let [uptime @ .., _, _] = self.uptime.unwrap_or(0).to_le_bytes();
        let mut bytes = [0; Self::LEN];
        let mut room = bytes.iter_mut();
        let mut put = |field: &[u8]| field.iter().zip(&mut room).for_each(|(from, to)| *to = *from);
        put(&MAGIC);
        put(&[VERSION, u8::from(*is_hinted)]);
        put(&hold.span.to_le_bytes());
        put(&ceiling.to_le_bytes());
        put(&budget.to_bytes());
        put(&[self.uptime.is_some().into()]);
        put(&uptime);
        if let Some(kept) = unfinished {
            put(&[kept.safety as u8 + 1, kept.effect as u8]);
            put(&kept.attempts.to_le_bytes());
            put(&kept.key_trust.span.to_le_bytes());
            put(&kept.identity.checksum.to_le_bytes());
            let flags = u8::from(kept.entropy.is_some()) + 8 * u8::from(kept.is_aging);
            put(&[flags + 2 * kept.identity.source as u8]);
            put(&kept.entropy.unwrap_or_default());
        }
        let [fields @ .., a, b, c, d] = &mut bytes;
        [*a, *b, *c, *d] = checksum(*fields).to_le_bytes();
        bytes
    }

    /// Reads what [`Checkpoint::to_bytes`] wrote. Bytes after it, such as erased flash, are ignored.
    ///
    /// # Errors
    /// If it is damaged, or a later release wrote it. Any call that it held has an unknown effect.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CheckpointError> {
        match bytes.strip_prefix(&MAGIC) {
            Some(&[version, ..]) if version > VERSION => {
                Err(CheckpointError::NewerVersion(version))
            }
            _ => Self::read(bytes).ok_or(CheckpointError::Damaged),
        }
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        let (fields, after) = bytes.split_at_checked(Self::LEN - 4)?;
        let mut fields = (Fields(after).word()? == checksum(fields.iter().copied()))
            .then_some(Fields(fields.strip_prefix(&MAGIC)?))?;
        let [version @ 1..=VERSION] = fields.take()? else { return None };
        let (is_hinted, hold, ceiling) = (fields.flag()?, fields.countdown()?, fields.word()?);
        let budget = Tokens::from_bytes(fields.take()?);
        let (has_uptime, [a, b, c, d, e, f]) = (fields.flag()?, fields.take()?);
        let uptime = has_uptime.then_some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]));
        let unfinished = match fields.take()?.map(usize::from) {
            [0, _] => None,
            [safety, effect] => {
                let (attempts, key_trust) = (fields.word()?, fields.countdown()?);
                let (sum, [flags]) = (fields.word()?, fields.take()?);
                let source = match version {
                    1 if sum == checksum([]) => Source::Unrecorded,
                    _ => *SOURCES.get(usize::from(flags / 2 % 4))?,
                };
                Some(Unfinished {
                    safety: *SAFETIES.get(safety - 1)?,
                    effect: *EFFECTS.get(effect)?,
                    attempts,
                    key_trust,
                    is_aging: flags >= 8,
                    identity: Identity { source, checksum: sum },
                    entropy: (flags % 2 == 1).then_some(fields.take()?),
                })
            }
        };
        Some(Self { uplink: Uplink { hold, is_hinted, ceiling, budget, unfinished }, uptime })
    }
}

/// The bytes that have not been read yet.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn flag(&mut self) -> Option<bool> {
        self.take().map(|[byte]| byte != 0)
    }

    fn word(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn countdown(&mut self) -> Option<Countdown> {
        self.word().map(|span| Countdown { span, from: Tick(0) })
    }
}
