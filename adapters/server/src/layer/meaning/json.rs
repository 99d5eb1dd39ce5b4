//! JSON, without its spacing, its escapes and the order of its members.
//!
//! Numbers count as written: as floats, two different 20-digit ids would be equal. Members with
//! the same name keep their order, since parsers differ on which of them wins.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::ledger::Fingerprint;

/// Each level reads its text once more, so values that lie deeper count as written.
const DEPTH: u8 = 16;

pub(super) fn meaning(body: &[u8]) -> Option<Fingerprint> {
    let mut plain = Vec::with_capacity(body.len());
    write(serde_json::from_slice(body).ok()?, DEPTH, &mut plain).ok()?;
    Some(Fingerprint::of(&[&plain]))
}

fn write(value: &RawValue, depth: u8, plain: &mut Vec<u8>) -> serde_json::Result<()> {
    let text = value.get();
    match text.as_bytes() {
        [b'{' | b'[', ..] if depth > 0 => value.deserialize_any(Nested { depth: depth - 1, plain }),
        [b'"', ..] if text.contains('\\') => {
            serde_json::to_writer(plain, &Text::deserialize(value)?.0)
        }
        written => {
            plain.extend_from_slice(written);
            Ok(())
        }
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Nested<'a> {
    depth: u8,
    plain: &'a mut Vec<u8>,
}

impl<'de> Visitor<'de> for Nested<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.plain.push(b'[');
        while let Some(item) = items.next_element()? {
            write(item, self.depth, self.plain).map_err(Error::custom)?;
            self.plain.push(b',');
        }
        self.plain.push(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut members = Vec::new();
        while let Some((Text(name), value)) = object.next_entry::<_, &RawValue>()? {
            members.push((name, value));
        }
        members.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.plain.push(b'{');
        for (name, value) in members {
            serde_json::to_writer(&mut *self.plain, &name).map_err(Error::custom)?;
            write(value, self.depth, self.plain).map_err(Error::custom)?;
            self.plain.push(b',');
        }
        self.plain.push(b'}');
        Ok(())
    }
}
