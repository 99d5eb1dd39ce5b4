//! How a request's safety is found before it is sent.

use crate::policy::route;
use crate::{Headers, Key, KeyError, Policy, Safety, Unlisted};

/// How to send a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Plan {
    /// What a second copy would do.
    pub safety: Safety,
    /// The request is [`Safety::Keyed`] and has no key yet: the driver must generate one.
    pub needs_key: bool,
}

impl Policy {
    /// Finds a request's safety: the caller's word first, then the routes, then inference.
    ///
    /// ```
    /// use redrive::{Policy, Safety};
    ///
    /// let plan = Policy::DEFAULT.plan("PUT", "/doc", &[("If-Match", "\"7\"")], None)?;
    /// assert_eq!(plan.safety, Safety::Once);
    /// # Ok::<(), redrive::KeyError>(())
    /// ```
    ///
    /// # Errors
    /// If the request carries an invalid key, or two different ones. Do not send it.
    pub fn plan(
        &self,
        method: &str,
        path: &str,
        headers: &(impl Headers + ?Sized),
        stated: Option<Safety>,
    ) -> Result<Plan, KeyError> {
        let (mut key, mut conditional) = (None, false);
        for (name, value) in headers.pairs() {
            if name.eq_ignore_ascii_case(Key::HEADER.as_bytes()) {
                Key::check(value)?;
                if key.replace(value).is_some_and(|earlier| earlier != value) {
                    return Err(KeyError::Ambiguous);
                }
            }
            conditional |= name.eq_ignore_ascii_case(b"if")
                || name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(b"if-"));
        }
        let inferred = || match (method, self.unlisted) {
            ("GET" | "HEAD" | "OPTIONS" | "TRACE" | "QUERY", _) => Safety::Read,
            (_, Unlisted::Once) => Safety::Once,
            ("PUT", _) if !conditional => Safety::Repeatable,
            (_, Unlisted::Keyed) => Safety::Keyed,
            _ if key.is_some() => Safety::Keyed,
            _ => Safety::Once,
        };
        let safety = stated
            .or_else(|| route::look_up(self.routes, self.base_path, method, path))
            .unwrap_or_else(inferred);
        Ok(Plan { safety, needs_key: safety == Safety::Keyed && key.is_none() })
    }
}
