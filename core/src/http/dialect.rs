//! Which headers and error bodies a policy reads.
//!
//! A policy points to its dialect, so a program links only the parsers of the policies that it
//! names.

use super::error_body::ErrorBody;
use super::reply::Reply;
use super::status::Tables;
use super::{retry_after, vendors};
use crate::call::failure::Reason;
use crate::call::hint::Hint;
use crate::call::outcome::{Outcome, Verdict};

pub(crate) struct Dialect {
    /// Whether `classify` is also given a success that may have a quota or a gRPC status.
    pub(super) reads_successes: bool,
    pub(super) classify: fn(&Tables, &Reply<'_>) -> Outcome,
}

/// Vendors' hints, verdicts, quotas and error bodies, gRPC, and 409 as "still running".
pub(crate) static VENDORS: Dialect = Dialect { reads_successes: true, classify: vendors::classify };

/// `Retry-After` and conflict codes alone.
pub(crate) static PLAIN: Dialect = Dialect { reads_successes: false, classify: plain };

/// As [`PLAIN`], and 409 as "still running".
pub(super) static STANDARD: Dialect = Dialect { reads_successes: false, classify: standard };

/// As [`PLAIN`], but a 429 is retried only with a hint.
pub(crate) static HINTED_THROTTLE: Dialect =
    Dialect { reads_successes: false, classify: hinted_throttle };

fn plain(tables: &Tables, reply: &Reply<'_>) -> Outcome {
    let clock = retry_after::clock(reply);
    let hint = retry_after::longest(reply, |text| retry_after::any_spelling(text, clock));
    let outcome = tables.judge(reply, hint);
    let is_conflict = tables.is_conflict(ErrorBody::read(reply.body).code);
    if is_conflict { outcome.key_conflict(reply.status) } else { outcome }
}

fn standard(tables: &Tables, reply: &Reply<'_>) -> Outcome {
    let mut outcome = plain(tables, reply);
    if reply.status == 409 && reply.keyed && outcome.verdict == Verdict::Stop(Reason::NotRetryable)
    {
        let is_running = outcome.hint != Hint::None;
        outcome.verdict = if is_running { Verdict::Retry } else { Verdict::RetryIfRunning };
    }
    outcome
}

fn hinted_throttle(tables: &Tables, reply: &Reply<'_>) -> Outcome {
    let mut outcome = plain(tables, reply);
    if reply.status == 429 && outcome.hint == Hint::None && outcome.is_transient() {
        outcome.verdict = Verdict::Stop(Reason::NotRetryable);
    }
    outcome
}
