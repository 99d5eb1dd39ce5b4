//! The checksum of the stored formats.

/// FNV-1a. A change to any one byte changes it.
pub(crate) fn checksum(bytes: impl IntoIterator<Item = u8>) -> u32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.into_iter().fold(0x811c_9dc5, step)
}
