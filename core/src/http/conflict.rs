//! Finds `error.code` in a JSON error body, with no allocator and a bounded stack.

use core::cell::Cell;
use core::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

const MAX_BYTES: usize = 64 * 1024;
/// The parser recurses, and has no limit of its own.
const MAX_DEPTH: u8 = 16;

/// The code is kept as soon as it is seen, so a body that was cut short after it still gives it.
pub(crate) fn error_code(body: &[u8]) -> Option<&str> {
    let body = body.get(..MAX_BYTES).unwrap_or(body);
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let code = Cell::new(None);
    let walk = Walk { path: Some(&["error", "code"]), depth: 0, code: &code };
    let _ = walk.deserialize(&mut serde_json_core::de::Deserializer::new(body, None));
    code.get()
}

#[derive(Clone, Copy)]
struct Walk<'a, 'de> {
    /// The keys from this value to the code, or `None` off that path.
    path: Option<&'static [&'static str]>,
    depth: u8,
    code: &'a Cell<Option<&'de str>>,
}

impl Walk<'_, '_> {
    fn enter(self, key: Option<&str>) -> Self {
        let step = self.path.and_then(<[_]>::split_first);
        let path = step.and_then(|(&next, rest)| (Some(next) == key).then_some(rest));
        Self { path, depth: self.depth + 1, code: self.code }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom("nested too deeply"));
        }
        // serde-json-core refuses `deserialize_any`; this one visits strings, arrays and objects.
        json.deserialize_ignored_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<(), E> {
        if let Some([]) = self.path {
            self.code.set(Some(text));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self.enter(None))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<&str>()? {
            entries.next_value_seed(self.enter(Some(key)))?;
        }
        Ok(())
    }
}
