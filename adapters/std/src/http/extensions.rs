//! Reading a call's settings from a request's extensions.

use http::Extensions;
use redrive::{Key, KeyError, Safety};

use crate::{Deadline, Options};

const BLANK: Options =
    Options { safety: None, key: None, made_key: false, hedges: false, rare: None };

#[inline]
pub(super) fn options(extensions: &Extensions) -> Options {
    plain(extensions).unwrap_or_else(|| with_usual(extensions, rarer(extensions)))
}

/// The settings, if there is no extension but a safety and a key.
#[inline]
pub(super) fn plain(extensions: &Extensions) -> Option<Options> {
    if extensions.is_empty() {
        return Some(BLANK);
    }
    let usual = usize::from(extensions.get::<Safety>().is_some())
        + usize::from(extensions.get::<Key>().is_some());
    (usual == extensions.len()).then(|| with_usual(extensions, BLANK))
}

fn with_usual(extensions: &Extensions, mut options: Options) -> Options {
    options.safety = extensions.get().copied().or(options.safety);
    extensions.get::<Key>().into_iter().fold(options, Options::key)
}

fn rarer(extensions: &Extensions) -> Options {
    let mut options = extensions.get().cloned().unwrap_or(BLANK);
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
