//! A request's safety and key.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use redrive::{Key, KeyError};

use super::head::Head;
use crate::retry::Config;
use crate::{BoxError, Options};

pub(super) const KEY: HeaderName = HeaderName::from_static(Key::HEADER);

/// Finds the call's safety, and leaves its key in both the headers and the options.
#[inline]
pub(super) fn plan(
    config: &Config,
    options: &mut Options,
    head: &mut impl Head,
) -> Result<(), BoxError> {
    if options.snapshot().is_some() && options.key.is_none() {
        options.key = key_in(head.headers());
    }
    options.settle(config)?;
    if let Some(key) = &options.key {
        let header = HeaderValue::from_str(key)?;
        if *head.headers_mut().entry(KEY).or_insert(header) != **key {
            return Err(KeyError::Ambiguous.into());
        }
    }
    let policy = options.policy_or(&config.policy);
    let plan =
        policy.plan(head.method().as_str(), head.target()[2], head.headers(), options.safety)?;
    options.safety = Some(plan.safety);
    if plan.needs_key {
        options.provide_key(config)?;
        head.headers_mut()
            .insert(KEY, HeaderValue::from_str(options.key.as_deref().unwrap_or_default())?);
    } else if plan.has_key && options.key.is_none() {
        options.key = key_in(head.headers());
    }
    Ok(())
}

fn key_in(headers: &HeaderMap) -> Option<Arc<str>> {
    Some(headers.get(KEY)?.to_str().ok()?.into())
}
