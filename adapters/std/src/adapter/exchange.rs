//! One HTTP call, from its plan to its report.

use std::sync::OnceLock;

use http::{HeaderName, HeaderValue};
use redrive::{Key, KeyError, Safety};

use super::hop::Hops;
use super::{Exchanged, Incoming, Outgoing, RequestOptions, Setup, Timer, Transport};
use crate::drive::{self, Context, Ended, drive};
use crate::origins::Name;
use crate::{BoxError, Options, Reading, trace};

pub(super) const KEY: HeaderName = HeaderName::from_static(Key::HEADER);

/// Makes one call through `transport`. `reading` holds unless the request says otherwise.
pub async fn exchange<T: Timer, X: Transport>(
    setup: &Setup,
    transport: &X,
    mut request: X::Request,
    RequestOptions(mut options): RequestOptions,
    reading: Reading,
) -> Exchanged<X::Response> {
    let config = &*setup.retry.0;
    let mut ended = match plan(setup, &mut request, &mut options) {
        Err(error) => Ended::refused(error, options.rare.as_deref()),
        Ok(safety) => {
            let (rare, target) = (options.rare.as_deref(), request.target());
            let context = Context {
                config,
                policy: drive::policy(config, rare),
                origin: Name {
                    number: target.port.into(),
                    place: target.host,
                    kind: target.scheme,
                },
                safety,
                key: options.key.as_ref(),
                rare,
                replayable: transport.is_replayable(),
                refreshable: setup.tokens.is_some(),
                hedge_after: setup.hedge_after,
            };
            let hops = Hops {
                setup,
                context: &context,
                transport,
                original: &request,
                reading: rare.and_then(|rare| rare.reading).unwrap_or(reading),
                account: OnceLock::new(),
            };
            let attempt = |limit: super::Limit| {
                trace::attempt(&request, limit.attempt(), hops.attempt::<T>(limit))
            };
            drive::<T, _, _>(&context, attempt).await
        }
    };
    let inner = ended.value.as_mut().and_then(|last| last.response.extensions_mut().remove());
    Exchanged { report: ended.report(options.key, inner.as_ref()), ended }
}

/// Finds the call's safety, and leaves its key in both the request and the options.
fn plan(
    setup: &Setup,
    request: &mut impl Outgoing,
    options: &mut Options,
) -> Result<Safety, BoxError> {
    let (config, rare) = (&*setup.retry.0, options.rare.as_deref());
    drive::resume_key(rare, &mut options.key)?;
    let mut headers = std::mem::take(request.headers_mut());
    match (headers.get(KEY), &options.key) {
        (Some(header), None) => options.key = Some(Key::new(header)?),
        (Some(header), Some(key)) if header != key.as_bytes() => Err(KeyError::Ambiguous)?,
        (None, Some(key)) => drop(headers.insert(KEY, HeaderValue::from_bytes(key.as_bytes())?)),
        _ => {}
    }
    let resumed = rare.and_then(|rare| rare.resume.as_ref()).map(|snapshot| snapshot.safety());
    let (method, path) = (request.method().as_str(), request.target().path);
    let plan =
        drive::policy(config, rare).plan(method, path, &headers, resumed.or(options.safety))?;
    if plan.needs_key {
        let key = options.key.insert(config.new_key()?);
        headers.insert(KEY, HeaderValue::from_bytes(key.as_bytes())?);
    }
    *request.headers_mut() = headers;
    Ok(plan.safety)
}
