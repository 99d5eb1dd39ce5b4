//! Keys and jitter seeds.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::atomic::{AtomicU32, Ordering};

use redrive::Key;
use web_time::Instant;

/// A new key: a UUID v4 from the operating system's entropy, unique even after a `fork`.
///
/// The drivers make one where it is needed. Make it yourself to know it before the call starts,
/// for instance if you may drop the call's future.
///
/// # Panics
/// If the operating system has no entropy to give.
pub fn generate_key() -> Key {
    try_generate_key().expect("the operating system gave no entropy for a key")
}

pub(crate) fn try_generate_key() -> Result<Key, getrandom::Error> {
    // Straight from the OS: `uuid`'s generator turns into a per-thread one, which a `fork`
    // copies, if any crate in the build enables its `fast-rng` feature.
    let mut entropy = [0; 16];
    getrandom::fill(&mut entropy)?;
    Ok(Key::from_entropy(entropy))
}

/// Jitter needs no secret, so where there is no entropy the clock will do.
pub(crate) fn random_seed() -> u32 {
    getrandom::u32().unwrap_or_else(|_| RandomState::new().hash_one(Instant::now()) as u32)
}

/// Gives each call of a client and its clones a seed of its own.
#[derive(Debug)]
pub(crate) struct Seeds {
    /// The next seed, where the user fixed the first.
    fixed: Option<AtomicU32>,
    salt: u32,
}

/// Odd, and far from any small multiple of the step between one call's draws.
const STRIDE: u32 = 0x2c1b_3c6d;

thread_local!(static CALLS: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });

impl Seeds {
    pub(crate) fn new(fixed: Option<u32>) -> Self {
        Self { fixed: fixed.map(AtomicU32::new), salt: random_seed() }
    }

    #[inline]
    pub(crate) fn next(&self, now: Instant) -> u32 {
        if let Some(next) = &self.fixed {
            return next.fetch_add(STRIDE, Ordering::Relaxed);
        }
        // The count is per thread, so that calls share no cache line. The clock's nanoseconds
        // set threads apart, and processes that were forked with one salt.
        let count = CALLS.replace(CALLS.get().wrapping_add(STRIDE));
        let mut seed = Fold(self.salt.wrapping_add(count));
        now.hash(&mut seed);
        seed.0
    }
}

/// Gets at an instant's bits, which have no accessor. A call's dice do the mixing.
struct Fold(u32);

impl Hasher for Fold {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let mut word = [0; 4];
        word.iter_mut().zip(bytes).for_each(|(into, byte)| *into = *byte);
        self.0 ^= u32::from_ne_bytes(word);
    }

    fn finish(&self) -> u64 {
        self.0.into()
    }
}
