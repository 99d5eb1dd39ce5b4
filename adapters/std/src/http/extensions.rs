//! Reading a call's settings from a request's extensions.

use std::time::Duration;

use http::Extensions;
use redrive::{Key, KeyError, Safety};

use crate::setup::Setup;
use crate::{Deadline, Options};

const BLANK: Options =
    Options { safety: None, key: None, made_key: false, hedges: false, rare: None };

impl Setup {
    /// The settings that a request's `extensions` hold. `timeout` is one that the user gave the
    /// transport. A stored download is taken out, so that no layer below continues it too.
    #[inline]
    pub fn options(&self, extensions: &mut Extensions, timeout: Option<Duration>) -> Options {
        let mut options = if extensions.is_empty() { BLANK } else { read(extensions) };
        if let Some(timeout) = timeout {
            let policy = options.policy_or(self.policy()).transport_timeout(timeout);
            options = options.policy(policy);
        }
        options
    }
}

fn read(extensions: &mut Extensions) -> Options {
    let (safety, key) = (extensions.get::<Safety>().copied(), extensions.get::<Key>().cloned());
    let has_others = extensions.len() > usize::from(safety.is_some()) + usize::from(key.is_some());
    let mut options = if has_others { rarer(extensions) } else { BLANK };
    options.safety = safety.or(options.safety);
    key.iter().fold(options, Options::key)
}

fn rarer(extensions: &mut Extensions) -> Options {
    let mut options = extensions.get().cloned().unwrap_or(BLANK);
    // An extension may be of any type, so a `Key::new(..)` with its `?` forgotten compiles.
    let key = extensions.get::<Result<Key, KeyError>>();
    if let Some(Ok(key)) = key {
        options = options.key(key);
    }
    let rare = options.rare.get_or_insert_default();
    rare.bad_key = key.and_then(|key| key.as_ref().err().copied());
    rare.policy = extensions.get().copied().or(rare.policy);
    rare.deadline = extensions.get().map(|&Deadline(deadline)| deadline).or(rare.deadline);
    rare.scope = extensions.get().cloned().or(rare.scope.take());
    rare.cancel = extensions.get().cloned().or(rare.cancel.take());
    rare.save = extensions.get().cloned().or(rare.save.take());
    rare.resume = extensions.get().cloned().or(rare.resume.take());
    rare.reading = extensions.get().copied();
    rare.download = extensions.remove();
    options
}
