//! How long to wait before a retry.

/// Where in its ceiling a wait falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Jitter {
    /// From half the ceiling to all of it.
    UpperHalf,
    /// From zero to just under the ceiling.
    Full,
    /// Exactly the ceiling. Clients that fail together then come back together.
    None,
}

/// A counter put through an integer hash, so that neighbouring seeds give unrelated draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Rng(pub(crate) u32);

impl Rng {
    /// A number from 0 to just under `bound`, or 0 if that is 0.
    #[inline]
    pub(crate) fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        let mixed = (self.0 ^ (self.0 >> 16)).wrapping_mul(0x21f0_aaad);
        let mixed = (mixed ^ (mixed >> 15)).wrapping_mul(0x735a_2d97);
        ((u64::from(mixed) * u64::from(bound)) >> 32) as u32
    }

    /// A hint, made up to a tenth longer so that those who got it do not return together.
    #[inline]
    pub(crate) fn spread(&mut self, hint: u32) -> u32 {
        hint.saturating_add(self.below(hint / 10 + 1))
    }
}

impl Jitter {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(crate) fn draw(self, ceiling: u32, rng: &mut Rng) -> u32 {
        let (least, choices) = match self {
            Self::UpperHalf => (ceiling - ceiling / 2, ceiling / 2 + 1),
            Self::Full => (0, ceiling),
            Self::None => (ceiling, 0),
        };
        least + rng.below(choices)
    }
}
