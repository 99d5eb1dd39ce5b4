//! How a request's safety is found before it is sent.

use super::text::{Text, is};
use crate::policy::query;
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
    /// The request already carries a key, whatever its safety. Pass it to
    /// [`Answer::keyed`](crate::Answer::keyed).
    pub has_key: bool,
}

impl Policy {
    /// Finds a request's safety: the caller's word first, then the routes, then inference.
    /// `path` includes the query.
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
    #[inline]
    pub fn plan(
        &self,
        method: &str,
        path: &str,
        headers: &(impl Headers + ?Sized),
        stated: Option<Safety>,
    ) -> Result<Plan, KeyError> {
        self.plan_lazily(method, || path, headers, stated)
    }

    /// Most requests are planned without a look at their path.
    #[inline]
    pub(super) fn plan_lazily<'a>(
        &self,
        method: &str,
        path: impl Fn() -> &'a str,
        headers: &(impl Headers + ?Sized),
        stated: Option<Safety>,
    ) -> Result<Plan, KeyError> {
        let has_key = headers.any_name(|name| is(name, Key::HEADER));
        if has_key {
            check_key(headers)?;
        }
        let listed = || (self.route_search?.0)(self.routes, self.base_path, method, path());
        let inferred = || match (method, self.unlisted) {
            ("GET" | "HEAD" | "OPTIONS" | "TRACE" | "QUERY", _) => Safety::Read,
            (_, Unlisted::Once) => Safety::Once,
            ("PUT", _) if !appends(path()) && !headers.any_name(is_precondition) => {
                Safety::Repeatable
            }
            (_, Unlisted::Keyed) => Safety::Keyed,
            _ if has_key => Safety::Keyed,
            _ => Safety::Once,
        };
        let safety = stated.or_else(listed).unwrap_or_else(inferred);
        Ok(Plan { safety, needs_key: safety.needs_key(has_key), has_key })
    }
}

fn check_key(headers: &(impl Headers + ?Sized)) -> Result<(), KeyError> {
    let mut key = None;
    for (_, value) in headers.pairs().filter(|(name, _)| is(name, Key::HEADER)) {
        Key::check(value)?;
        if key.replace(value).is_some_and(|earlier| earlier != value) {
            return Err(KeyError::Ambiguous);
        }
    }
    Ok(())
}

/// `If-Match` and its kin, or WebDAV's `If`.
fn is_precondition(name: &[u8]) -> bool {
    matches!(name, [b'i' | b'I', b'f' | b'F'] | [b'i' | b'I', b'f' | b'F', b'-', ..])
}

/// As in Azure's `comp=appendblock`, `op=APPEND`, or a parameter that is itself called `append`.
fn appends(path: &str) -> bool {
    query::parameters(path).any(|(name, value)| {
        Text(value).word("append").is_some() || (is(name, "append") && !is(value, "false"))
    })
}
