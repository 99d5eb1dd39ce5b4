//! Keys and jitter seeds.

use std::hash::{BuildHasher, RandomState};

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
