//! What tells one write from another, in four bytes.

use crate::checksum::checksum;

/// What tells a write that an [`Uplink`](crate::Uplink) keeps from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Identity {
    pub(super) source: Source,
    pub(super) checksum: u32,
}

/// What the checksum was taken of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) enum Source {
    Key,
    Request,
    /// Version 1 of the checkpoint recorded nothing of a write with no key of its own.
    Unrecorded,
}

impl Identity {
    /// That of a write with the caller's own `key`, or else with these parts, such as its method,
    /// URL and body. Leave out whatever may change between attempts, such as a token.
    pub fn new(key: Option<&[u8]>, request: &[&[u8]]) -> Self {
        // Each part is summed alone, so that no byte can move from one to the next unnoticed.
        let sum = |part: &[u8]| checksum(part.iter().copied());
        match key {
            Some(key) => Self { source: Source::Key, checksum: sum(key) },
            None => {
                let add = |all: u32, part: &&[u8]| all.rotate_left(5) ^ sum(part);
                Self { source: Source::Request, checksum: request.iter().fold(0, add) }
            }
        }
    }

    /// Whether `later` may be the same write.
    pub(super) fn admits(self, later: Self) -> bool {
        self == later || (self.source == Source::Unrecorded && later.source == Source::Request)
    }
}
