//! Reading a call's settings from a request's extensions.

use http::Extensions;
use redrive::{Key, KeyError};

use crate::held_key::HeldKey;
use crate::options::KeyOrigin;
use crate::{Deadline, Options};

/// The settings that an HTTP request carries. Its safety may be left to the policy.
#[derive(Debug)]
pub struct RequestOptions(pub(crate) Options);

impl From<&Extensions> for RequestOptions {
    #[inline]
    fn from(extensions: &Extensions) -> Self {
        let blank = Options { safety: None, key: None, key_origin: KeyOrigin::Caller, rare: None };
        if extensions.is_empty() {
            return Self(blank);
        }
        let (safety, key) = (extensions.get().copied(), extensions.get::<Key>().map(HeldKey::from));
        let has_more =
            extensions.len() > usize::from(safety.is_some()) + usize::from(key.is_some());
        let mut options = if has_more { rarer(extensions, blank) } else { blank };
        options.safety = safety.or(options.safety);
        options.key = key.or(options.key);
        Self(options)
    }
}

fn rarer(extensions: &Extensions, blank: Options) -> Options {
    let mut options = extensions.get().cloned().unwrap_or(blank);
    // An extension may be of any type, so a `Key::new(..)` with its `?` forgotten compiles.
    match extensions.get::<Result<Key, KeyError>>() {
        Some(Ok(key)) => options.key = Some(key.into()),
        Some(&Err(error)) => options.key_origin = KeyOrigin::Invalid(error),
        None => {}
    }
    let rare = options.rare.get_or_insert_default();
    rare.policy = extensions.get().copied().or(rare.policy);
    rare.deadline = extensions.get().map(|&Deadline(deadline)| deadline).or(rare.deadline);
    rare.cancel = extensions.get().cloned().or(rare.cancel.take());
    rare.save = extensions.get().cloned().or(rare.save.take());
    rare.resume = extensions.get().cloned().or(rare.resume.take());
    rare.reading = extensions.get().copied();
    options
}
