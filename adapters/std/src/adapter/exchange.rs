//! One HTTP call, from its plan to its report.

use std::sync::OnceLock;

use http::{HeaderName, HeaderValue};
use redrive::{Key, KeyError, Safety};

use super::hop::Hops;
use super::{Exchanged, Incoming, Limit, Outgoing, RequestOptions, Setup, Timer, Transport};
use crate::context::Context;
use crate::drive::drive;
use crate::ended::Ended;
use crate::held_key::HeldKey;
use crate::origins::Name;
use crate::retry::Config;
use crate::{BoxError, Options, Reading, trace};

pub(super) const KEY: HeaderName = HeaderName::from_static(Key::HEADER);

/// Makes one call through `transport`. `reading` holds unless the request says otherwise.
pub async fn exchange<T: Timer, X: Transport>(
    setup: &Setup,
    transport: &X,
    request: &mut X::Request,
    RequestOptions(options): &mut RequestOptions,
    reading: Reading,
) -> Exchanged<X::Response> {
    let config = &*setup.retry.0;
    let mut ended = Ended::blank();
    match plan(config, request, options) {
        Err(error) => ended = Ended::refused(error, options.rare.as_deref()),
        Ok(safety) => {
            let (kind, place, port) = request.origin();
            let context = Context {
                config,
                options,
                origin: Name { number: port.into(), place, kind },
                safety,
                leaves_key_to_function: false,
                replayable: transport.is_replayable(),
                refreshable: setup.tokens.is_some(),
                hedge_after: setup.hedge_after,
            };
            let hops = Hops {
                setup,
                context: &context,
                transport,
                original: request,
                reading: options.rare.as_ref().and_then(|rare| rare.reading).unwrap_or(reading),
                account: OnceLock::new(),
            };
            let mut attempt = |limit: Limit| {
                trace::attempt(hops.original, limit.attempt(), hops.attempt::<T>(limit))
            };
            drive::<T, _, _>(&context, &mut attempt, &mut ended).await;
        }
    }
    let inner = ended.value.as_mut().and_then(|last| last.response.extensions_mut().remove());
    Exchanged { report: ended.report(options.key.take(), inner.as_ref()), ended }
}

/// Finds the call's safety, and leaves its key in both the request and the options.
fn plan(
    config: &Config,
    request: &mut impl Outgoing,
    options: &mut Options,
) -> Result<Safety, BoxError> {
    options.settle()?;
    if let Some(key) = &options.key {
        let header = HeaderValue::from_bytes(key.as_bytes())?;
        if *request.headers_mut().entry(KEY).or_insert(header) != key.as_bytes() {
            return Err(KeyError::Ambiguous.into());
        }
    }
    let (method, policy) = (request.method().as_str(), options.policy_or(config));
    let plan = policy.plan(method, request.path(), request.headers(), options.safety)?;
    if plan.needs_key {
        let key = options.generate_key(config)?;
        request.headers_mut().insert(KEY, HeaderValue::from_bytes(key.as_bytes())?);
    } else if options.key.is_none() {
        // Quicker than hashing the name, for as many headers as requests have.
        let header = request.headers().iter().find(|(name, _)| name.as_str() == Key::HEADER);
        options.key = header.map(|(_, key)| HeldKey::new(key.as_bytes()));
    }
    Ok(plan.safety)
}
