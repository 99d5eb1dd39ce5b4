//! Idempotency keys: what is a valid one, and how one is made.

use core::fmt::{self, Write};
use core::hash::{Hash, Hasher};
use core::num::NonZeroU8;

/// An idempotency key: 1 to 255 visible ASCII characters or inner spaces, held inline.
///
/// One logical call has one key, the same on every attempt. Two deliberate calls need two keys.
///
/// ```
/// use redrive::Key;
///
/// let invoice = 42;
/// let key = Key::derive(format_args!("invoice:{invoice}"))?;
/// assert_eq!(key, Key::new("invoice:42")?);
/// assert_eq!(key.item(3)?.as_str(), "invoice:42#3");
/// # Ok::<(), redrive::KeyError>(())
/// ```
#[derive(Clone)]
pub struct Key(Text);

#[derive(Clone)]
#[cfg_attr(feature = "uuid", expect(clippy::large_enum_variant, reason = "there is no allocator"))]
enum Text {
    /// Apart from the rest, so that making one clears no room for the longest key.
    #[cfg(feature = "uuid")]
    Uuid([u8; 36]),
    Given(Given),
}

// With the length last, a UUID starts where the key does and needs no tag of its own.
#[derive(Clone)]
#[repr(C)]
struct Given {
    bytes: [u8; Key::MAX_LEN],
    len: NonZeroU8,
}

/// Why a key was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum KeyError {
    /// It has no characters.
    Empty,
    /// It has more than [`Key::MAX_LEN`].
    TooLong,
    /// It holds a control or non-ASCII character, or starts or ends with a space.
    Character {
        /// The offending byte's offset.
        at: u8,
    },
    /// The request carries two different keys.
    Ambiguous,
}

impl Key {
    /// The request header that carries a key.
    pub const HEADER: &str = "idempotency-key";
    /// The most characters that a key may have.
    pub const MAX_LEN: usize = 255;

    /// The caller's own key.
    ///
    /// # Errors
    /// If it is empty, too long, or holds a character that a header could change or lose.
    pub fn new(text: impl AsRef<[u8]>) -> Result<Self, KeyError> {
        let text = text.as_ref();
        let len = Self::check(text)?;
        let mut bytes = [0; Self::MAX_LEN];
        bytes.get_mut(..text.len()).ok_or(KeyError::TooLong)?.copy_from_slice(text);
        Ok(Self(Text::Given(Given { bytes, len })))
    }

    /// A key named after its cause, so that a second run of the same job reuses it.
    ///
    /// # Errors
    /// As [`Key::new`].
    pub fn derive(cause: impl fmt::Display) -> Result<Self, KeyError> {
        struct Room<'a>(&'a mut [u8]);
        impl Write for Room<'_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                let room = core::mem::take(&mut self.0);
                let (next, rest) = room.split_at_mut_checked(text.len()).ok_or(fmt::Error)?;
                next.copy_from_slice(text.as_bytes());
                self.0 = rest;
                Ok(())
            }
        }
        let mut bytes = [0; Self::MAX_LEN];
        let mut room = Room(&mut bytes);
        write!(room, "{cause}").map_err(|_| KeyError::TooLong)?;
        let written = Self::MAX_LEN - room.0.len();
        let len = Self::check(bytes.get(..written).unwrap_or_default())?;
        Ok(Self(Text::Given(Given { bytes, len })))
    }

    /// The key of message `index` in the batch that has this key.
    ///
    /// # Errors
    /// If the suffix makes it too long.
    pub fn item(&self, index: usize) -> Result<Self, KeyError> {
        Self::derive(format_args!("{self}#{index}"))
    }

    /// A UUID v4 made of `entropy`.
    ///
    /// The bytes must come from the operating system or a hardware generator. Bytes from a clock,
    /// a counter or a seeded generator come round again after a reboot or a `fork`, and the server
    /// then answers a new write with an old one's response.
    #[cfg(feature = "uuid")]
    #[inline]
    #[expect(clippy::indexing_slicing, reason = "the compiler sees that each index is in range")]
    pub fn from_entropy(entropy: [u8; 16]) -> Self {
        // The uuid crate's encoder is unrolled for speed, and takes several times the flash.
        // `dashes` is shifted once before each place, so they fall at 8, 13, 18 and 23.
        let (mut nibble, mut dashes) = (0, 1u32 << 9 | 1 << 14 | 1 << 19 | 1 << 24);
        let text: [u8; 36] = core::array::from_fn(|at| {
            dashes >>= 1;
            if dashes & 1 == 1 {
                return b'-';
            }
            let mut digit = u32::from(entropy[nibble / 2 % 16]) >> (4 - nibble % 2 * 4) & 15;
            nibble += 1;
            // RFC 9562 §5.4: the version, and the variant's two bits.
            if at == 14 {
                digit = 4;
            }
            if at == 19 {
                digit = 8 | digit & 3;
            }
            digit as u8 + if digit < 10 { b'0' } else { b'a' - 10 }
        });
        Self(Text::Uuid(text))
    }

    /// The key as a header value.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            #[cfg(feature = "uuid")]
            Text::Uuid(text) => text,
            Text::Given(Given { bytes, len }) => bytes.get(..len.get().into()).unwrap_or_default(),
        }
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        core::str::from_utf8(self.as_bytes()).unwrap_or_default()
    }

    /// The length of a valid key.
    pub(crate) fn check(text: &[u8]) -> Result<NonZeroU8, KeyError> {
        let len = u8::try_from(text.len()).map_err(|_| KeyError::TooLong)?;
        let len = NonZeroU8::new(len).ok_or(KeyError::Empty)?;
        let last = text.len() - 1;
        // No early exit, so that the usual, valid key is checked many bytes at a time.
        let visible = text.iter().fold(true, |all, byte| all & byte.is_ascii_graphic());
        let wrong = |&(at, &byte): &(usize, &u8)| {
            !(byte.is_ascii_graphic() || (byte == b' ' && at != 0 && at != last))
        };
        match (!visible).then(|| text.iter().enumerate().find(wrong)).flatten() {
            Some((at, _)) => Err(KeyError::Character { at: at as u8 }),
            None => Ok(len),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl core::str::FromStr for Key {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::new(text)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.as_str()).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Key {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Key({=[u8]:a})", self.as_bytes());
    }
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("the idempotency key is empty"),
            Self::TooLong => f.write_str("the idempotency key is longer than 255 characters"),
            Self::Character { at } => write!(
                f,
                "byte {at} of the idempotency key is neither visible ASCII nor an inner space"
            ),
            Self::Ambiguous => f.write_str("the request carries two different idempotency keys"),
        }
    }
}

impl core::error::Error for KeyError {}

#[cfg(all(test, feature = "uuid"))]
proptest::proptest! {
    #[test]
    fn a_generated_key_is_what_the_uuid_crate_writes(entropy: [u8; 16]) {
        let uuid = uuid::Builder::from_random_bytes(entropy).into_uuid();
        let key = Key::from_entropy(entropy);
        assert_eq!(key.as_str(), uuid.hyphenated().encode_lower(&mut [0; 36]));
    }
}
