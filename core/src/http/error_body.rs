//! What the rules read in a JSON error body.

use crate::call::hint::Hint;

#[derive(Clone, Copy, Default)]
pub(super) struct ErrorBody<'a> {
    /// `error.code`
    pub(super) code: Option<&'a str>,
    /// `error.type`
    pub(super) kind: Option<&'a str>,
    /// Google's `error.details[].retryDelay`
    pub(super) retry_delay: Hint,
    /// The first of Google's `error.errors[].reason`
    pub(super) reason: Option<&'a str>,
    /// AWS's `__type`
    pub(super) aws_type: Option<&'a str>,
}

#[cfg(not(feature = "json"))]
impl ErrorBody<'_> {
    pub(super) fn read(_: &[u8]) -> Self {
        Self::default()
    }
}

/// Walks the JSON with no allocator and a bounded stack.
#[cfg(feature = "json")]
mod json {
    use core::cell::Cell;
    use core::fmt;

    use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

    use super::{ErrorBody, Hint};
    use crate::http::duration;

    const MAX_BYTES: usize = 64 * 1024;
    /// The parser recurses, and has no limit of its own.
    const MAX_DEPTH: u8 = 16;

    impl<'a> ErrorBody<'a> {
        /// Each value is kept as soon as it is seen, so a body that was cut short still gives it.
        pub(in crate::http) fn read(body: &'a [u8]) -> Self {
            let body = body.get(..MAX_BYTES).unwrap_or(body);
            let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
            let found = Cell::default();
            let walk = Walk { place: Place::Root, depth: 0, found: &found };
            let _ = walk.deserialize(&mut serde_json_core::de::Deserializer::new(body, None));
            found.get()
        }
    }

    /// Where in the document a value is.
    #[derive(Clone, Copy)]
    enum Place {
        Root,
        Error,
        Code,
        Kind,
        Details,
        Detail,
        RetryDelay,
        Causes,
        Cause,
        Reason,
        AwsType,
        Elsewhere,
    }

    #[derive(Clone, Copy)]
    struct Walk<'a, 'de> {
        place: Place,
        depth: u8,
        found: &'a Cell<ErrorBody<'de>>,
    }

    impl Walk<'_, '_> {
        /// An array's items have no key.
        fn enter(self, key: Option<&str>) -> Self {
            let place = match (self.place, key) {
                (Place::Root, Some("__type")) => Place::AwsType,
                (Place::Root, Some("error")) => Place::Error,
                (Place::Error, Some("code")) => Place::Code,
                (Place::Error, Some("type")) => Place::Kind,
                (Place::Error, Some("details")) => Place::Details,
                (Place::Error, Some("errors")) => Place::Causes,
                (Place::Causes, None) => Place::Cause,
                (Place::Details, None) => Place::Detail,
                (Place::Detail, Some("retryDelay")) => Place::RetryDelay,
                (Place::Cause, Some("reason")) => Place::Reason,
                _ => Place::Elsewhere,
            };
            Self { place, depth: self.depth + 1, found: self.found }
        }
    }

    impl<'de> DeserializeSeed<'de> for Walk<'_, 'de> {
        type Value = ();

        fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
            if self.depth > MAX_DEPTH {
                return Err(D::Error::custom("nested too deeply"));
            }
            // serde-json-core refuses `deserialize_any`; this visits strings, arrays and objects.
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
            let mut found = self.found.get();
            match self.place {
                Place::Code => found.code = Some(text),
                Place::Kind => found.kind = Some(text),
                Place::Reason => found.reason = found.reason.or(Some(text)),
                Place::AwsType => found.aws_type = Some(text),
                Place::RetryDelay => {
                    let delay = duration::parse(text.as_bytes()).map_or(Hint::None, Hint::After);
                    found.retry_delay = found.retry_delay.max(delay);
                }
                _ => {}
            }
            self.found.set(found);
            Ok(())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
            if matches!(self.place, Place::Root) {
                // Google's streaming methods put their error in an array. Several items would
                // answer a batch, where one's error says nothing of the others.
                let first = items.next_element_seed(Self { depth: self.depth + 1, ..self });
                let ErrorBody { retry_delay, reason, .. } = self.found.take();
                if first?.is_some() && items.next_element_seed(self.enter(None))?.is_none() {
                    self.found.set(ErrorBody { retry_delay, reason, ..ErrorBody::default() });
                }
                return Ok(());
            }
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
}
