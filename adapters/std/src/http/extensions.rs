//! Reading a call's settings from a request's extensions.

use std::time::Duration;

use http::Extensions;
use redrive::{Key, KeyError, Safety};

use crate::setup::Setup;
use crate::{Deadline, Options};

const BLANK: Options = Options {
    safety: None,
    key: None,
    made_key: false,
    hedges: false,
    is_alone: false,
    extras: None,
};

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
    let mut options = if has_others { read_extras(extensions) } else { BLANK };
    options.safety = safety.or(options.safety);
    key.iter().fold(options, Options::key)
}

fn read_extras(extensions: &mut Extensions) -> Options {
    let mut options = extensions.get().cloned().unwrap_or(BLANK);
    // An extension may be of any type, so a `Key::new(..)` with its `?` forgotten compiles.
    let key = extensions.get::<Result<Key, KeyError>>();
    if let Some(Ok(key)) = key {
        options = options.key(key);
    }
    let extras = options.extras.get_or_insert_default();
    extras.bad_key = key.and_then(|key| key.as_ref().err().copied());
    extras.policy = extensions.get().copied().or(extras.policy);
    extras.deadline = extensions.get().map(|&Deadline(deadline)| deadline).or(extras.deadline);
    extras.scope = extensions.get().cloned().or(extras.scope.take());
    extras.cancel = extensions.get().cloned().or(extras.cancel.take());
    extras.save = extensions.get().cloned().or(extras.save.take());
    extras.resume = extensions.get().cloned().or(extras.resume.take());
    extras.reading = extensions.get().copied();
    extras.download = extensions.remove();
    options
}
