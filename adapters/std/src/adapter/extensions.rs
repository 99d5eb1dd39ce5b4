//! Reading a call's settings from a request's extensions.

use http::Extensions;
use redrive::Key;

use crate::held_key::HeldKey;
use crate::options::Rare;
use crate::{Deadline, Options};

/// The settings that an HTTP request carries. Its safety may be left to the policy.
#[derive(Debug)]
pub struct RequestOptions(pub(crate) Options);

impl From<&Extensions> for RequestOptions {
    #[inline]
    fn from(extensions: &Extensions) -> Self {
        let mut options = Options { safety: None, key: None, rare: None };
        if extensions.is_empty() {
            return Self(options);
        }
        options.safety = extensions.get().copied();
        options.key = extensions.get::<Key>().map(HeldKey::from);
        let known = usize::from(options.safety.is_some()) + usize::from(options.key.is_some());
        if extensions.len() > known {
            options.rare = Some(Box::new(Rare {
                policy: extensions.get().copied(),
                deadline: extensions.get().map(|&Deadline(deadline)| deadline),
                cancel: extensions.get().cloned(),
                save: extensions.get().cloned(),
                resume: extensions.get().cloned(),
                reading: extensions.get().copied(),
            }));
        }
        Self(options)
    }
}
