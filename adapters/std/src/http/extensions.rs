//! Reading a call's settings from a request's extensions.

use http::Extensions;
use redrive::{Key, KeyError};

use crate::{Deadline, Options};

#[inline]
pub(super) fn options(extensions: &Extensions) -> Options {
    let blank = Options { safety: None, key: None, made_key: false, hedges: false, rare: None };
    if extensions.is_empty() { blank } else { read(extensions, blank) }
}

fn read(extensions: &Extensions, blank: Options) -> Options {
    let (safety, key) = (extensions.get().copied(), extensions.get::<Key>());
    let has_more = extensions.len() > usize::from(safety.is_some()) + usize::from(key.is_some());
    let mut options = if has_more { rarer(extensions, blank) } else { blank };
    options.safety = safety.or(options.safety);
    key.into_iter().fold(options, Options::key)
}

fn rarer(extensions: &Extensions, blank: Options) -> Options {
    let mut options = extensions.get().cloned().unwrap_or(blank);
    // An extension may be of any type, so a `Key::new(..)` with its `?` forgotten compiles.
    let key = extensions.get::<Result<Key, KeyError>>();
    options = key.into_iter().flatten().fold(options, Options::key);
    let rare = options.rare.get_or_insert_default();
    rare.bad_key = key.and_then(|key| key.as_ref().err().copied());
    rare.policy = extensions.get().copied().or(rare.policy);
    rare.deadline = extensions.get().map(|&Deadline(deadline)| deadline).or(rare.deadline);
    rare.scope = extensions.get().cloned().or(rare.scope.take());
    rare.cancel = extensions.get().cloned().or(rare.cancel.take());
    rare.save = extensions.get().cloned().or(rare.save.take());
    rare.resume = extensions.get().cloned().or(rare.resume.take());
    rare.reading = extensions.get().copied();
    rare.download = extensions.get().cloned();
    options
}
