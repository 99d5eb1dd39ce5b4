//! The policies that ship with the crate.

use core::time::Duration;

use super::key_trust;
use super::linked::Linked;
use crate::call::schedule::{BACKSTOP, Behaviour, DeadlineKind, Schedule, TimeoutKind};
use crate::http::dialect::{self, Dialect};
use crate::http::status::Tables;
use crate::{Jitter, Policy, Route, Safety, Unlisted};

impl Policy {
    /// For any API: six retries, paid from a budget. It sets no time limit and adds no key.
    pub const DEFAULT: Self = Self {
        schedule: Schedule {
            retries: 6,
            ceiling: 300,
            cap: 10_000,
            timeout: BACKSTOP,
            deadline: u32::MAX,
            max_hint: 60_000,
            key_trust: key_trust(Duration::from_secs(24 * 3600)),
            jitter: Jitter::UpperHalf,
            behaviour: Behaviour::Default,
            growth: 200,
            timeout_kind: TimeoutKind::Backstop,
            deadline_kind: DeadlineKind::Unset,
            budget: true,
            shared_pause: false,
            rate: None,
        },
        tables: Tables {
            retried: &[408..=408, 425..=425, 429..=429, 500..=500, 502..=504, 506..=510, 512..=599],
            not_applied: &[],
            conflict_codes: &[FRONTMAIL_CONFLICT, OPENEMAIL_CONFLICT],
        },
        dialect: Some(Linked(&dialect::VENDORS)),
        routes: &[],
        route_search: None,
        base_path: "",
        unlisted: Unlisted::Inferred,
    };

    /// For a connection that should live for ever: waits from half a second up to a minute, and 30 s
    /// to connect. See [`Reconnect`](crate::Reconnect).
    pub const RECONNECT: Self = Self::DEFAULT
        .base_delay(Duration::from_millis(500))
        .max_delay(Duration::from_secs(60))
        .attempt_timeout(Duration::from_secs(30));

    /// For a device on a battery: at most three attempts and a minute's waiting while it is awake,
    /// and a backoff that an [`Uplink`](crate::Uplink) carries on from call to call, up to an hour.
    ///
    /// An attempt gets three minutes, since it may have to attach to a mobile network first. Of a
    /// response it reads the status, `Retry-After` and the conflict codes.
    pub const DEVICE: Self = {
        let mut policy = Self::DEFAULT
            .retries(2)
            .base_delay(Duration::from_secs(2))
            .growth(4.0)
            .max_delay(Duration::from_secs(3600))
            .attempt_timeout(Duration::from_secs(180))
            .max_hint(Duration::from_secs(30))
            .shared_pause(true);
        policy.schedule.deadline = 60_000;
        policy.schedule.deadline_kind = DeadlineKind::Soft;
        policy.dialect = None;
        policy
    };

    /// What Frontmail's SDK does: three retries with full jitter, and a key on each send.
    pub const FRONTMAIL: Self = Self::sdk(&dialect::PLAIN)
        .retries(3)
        .jitter(Jitter::Full)
        .attempt_timeout(Duration::from_secs(15))
        .statuses(&[429..=429, 500..=u16::MAX])
        .conflict_codes(&[FRONTMAIL_CONFLICT])
        .routes(FRONTMAIL_ROUTES);

    /// What OpenEmail's SDK does: two retries, and only for the operations that are safe.
    pub const OPENEMAIL: Self = Self::sdk(&dialect::HINTED_THROTTLE)
        .retries(2)
        .base_delay(Duration::from_millis(500))
        .max_delay(Duration::from_secs(8))
        .attempt_timeout(Duration::from_secs(30))
        .statuses(&[408..=408, 429..=429, 500..=500, 502..=504])
        .conflict_codes(&[OPENEMAIL_CONFLICT])
        .routes(OPENEMAIL_ROUTES)
        .unlisted(Unlisted::Once);

    /// The policy called `default`, `device`, `frontmail` or `openemail`, in any letter case.
    pub fn preset(name: &str) -> Option<Self> {
        named(name).copied()
    }

    const fn sdk(dialect: &'static Dialect) -> Self {
        let mut policy = Self::DEFAULT.no_deadline().budget(false);
        policy.schedule.behaviour = Behaviour::Sdk;
        policy.dialect = Some(Linked(dialect));
        policy.not_applied(&[429])
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::DEFAULT
    }
}

pub(crate) fn named(name: &str) -> Option<&'static Policy> {
    const ALL: [(&str, &Policy); 4] = [
        ("default", &Policy::DEFAULT),
        ("device", &Policy::DEVICE),
        ("frontmail", &Policy::FRONTMAIL),
        ("openemail", &Policy::OPENEMAIL),
    ];
    ALL.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim())).map(|(_, p)| p)
}

const FRONTMAIL_CONFLICT: &str = "idempotency_conflict";
const OPENEMAIL_CONFLICT: &str = "idempotency_key_reuse";

const FRONTMAIL_ROUTES: &[Route] = &[
    Route::new("POST", "/v1/send", Safety::Keyed),
    Route::new("POST", "/v1/send-batch", Safety::Keyed),
];

/// The writes that OpenEmail documents as safe to repeat. Its others are `Once`, as unlisted.
const OPENEMAIL_ROUTES: &[Route] = &[
    Route::new("POST", "/emails/{id}/cancel", Safety::Repeatable),
    Route::new("PATCH", "/emails/{id}", Safety::Repeatable),
    Route::new("POST", "/emails", Safety::Keyed),
    Route::new("POST", "/emails/batch", Safety::Keyed),
    Route::new("PATCH", "/labels/{id}", Safety::Repeatable),
    Route::new("POST", "/members/{userId}/addresses", Safety::Repeatable),
    Route::new("PATCH", "/members/{userId}", Safety::Repeatable),
    Route::new("PATCH", "/roles/{id}", Safety::Repeatable),
    Route::new("POST", "/rules/reorder", Safety::Repeatable),
    Route::new("POST", "/rules/{id}/test", Safety::Repeatable),
    Route::new("PATCH", "/settings", Safety::Repeatable),
    Route::new("POST", "/templates/{idOrSlug}/preview", Safety::Repeatable),
    Route::new("POST", "/templates/{idOrSlug}/versions", Safety::Repeatable),
    Route::new("POST", "/templates/{idOrSlug}/send", Safety::Keyed),
    Route::new("POST", "/threads/{id}/snooze", Safety::Repeatable),
    Route::new("POST", "/threads/{id}/trash", Safety::Repeatable),
    Route::new("POST", "/threads/{id}/unsnooze", Safety::Repeatable),
    Route::new("PATCH", "/threads/{id}", Safety::Repeatable),
    Route::new("PATCH", "/webhooks/{id}", Safety::Repeatable),
];
