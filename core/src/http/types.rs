//! The rules, applied to the `http` crate's types.

use http::uri::PathAndQuery;
use http::{HeaderMap, Request, Response};

use crate::{Answer, Headers, KeyError, Outcome, Plan, Policy, Safety, UnixTime};

impl Headers for HeaderMap {
    #[inline]
    fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.iter().map(|(name, value)| (name.as_ref(), value.as_bytes()))
    }

    #[inline]
    fn any_name(&self, test: impl Fn(&[u8]) -> bool) -> bool {
        self.keys().any(|name| test(name.as_ref()))
    }
}

impl Policy {
    /// [`Policy::plan`] for a request. A [`Safety`] in its extensions is the caller's word.
    ///
    /// # Errors
    /// If the request carries an invalid key, or two different ones. Do not send it.
    #[inline]
    pub fn plan_request<B>(&self, request: &Request<B>) -> Result<Plan, KeyError> {
        let stated = request.extensions().get().copied();
        let path = || request.uri().path_and_query().map_or("/", PathAndQuery::as_str);
        self.plan_lazily(request.method().as_str(), path, request.headers(), stated)
    }

    /// [`Policy::classify`] for a response whose body is in memory.
    pub fn classify_response(
        &self,
        safety: Safety,
        response: &Response<impl AsRef<[u8]>>,
        wall: Option<UnixTime>,
    ) -> Outcome {
        let answer = Answer::new(response.status().as_u16(), response.headers());
        self.classify(safety, &answer.at(wall).body(response.body().as_ref()))
    }
}
