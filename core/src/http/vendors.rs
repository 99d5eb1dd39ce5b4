//! The default dialect: what the large APIs say in their own headers and error bodies.

use super::error_body::ErrorBody;
use super::grpc::{self, Grpc, Meaning};
use super::quota::{self, Quotas};
use super::reply::Reply;
use super::retry_after;
use super::status::{Tables, is_success};
use super::text::{Text, is, items, split_at_first};
use crate::call::effect::Effect;
use crate::call::failure::Reason;
use crate::call::hint::Hint;
use crate::call::outcome::{Load, Outcome, Verdict};

const STOP: Verdict = Verdict::Stop(Reason::NotRetryable);

/// The codes by which a 409 says that the key's first request is still running.
const STILL_RUNNING: [&str; 2] = ["idempotency_key_in_use", "idempotency_in_progress"];

/// The error types that the AWS SDKs count as throttling.
const AWS_THROTTLES: [&str; 13] = [
    "bandwidthlimitexceeded",
    "ec2throttledexception",
    "limitexceededexception",
    "priorrequestnotcomplete",
    "provisionedthroughputexceededexception",
    "requestlimitexceeded",
    "requestthrottled",
    "requestthrottledexception",
    "slowdown",
    "throttledexception",
    "throttling",
    "throttlingexception",
    "toomanyrequestsexception",
];

/// The AWS SDKs count this as throttling too, but it says that an earlier copy is being applied.
const AWS_STILL_RUNNING: &str = "transactioninprogressexception";

/// The reasons by which Google's 403 says that it is a rate limit.
const GOOGLE_THROTTLES: [&str; 2] = ["rateLimitExceeded", "userRateLimitExceeded"];

/// Whether a header of this name may change the outcome of a 2xx.
#[inline]
pub(super) fn may_matter_on_success(name: &[u8]) -> bool {
    quota::may_be_named(name) || grpc::may_be_named(name)
}

pub(super) fn classify(tables: &Tables, reply: &Reply<'_>) -> Outcome {
    let clock = retry_after::clock(reply);
    let (mut quotas, mut grpc) = (Quotas::new(clock), Grpc::default());
    let mut is_cached = false;
    reply.headers.each(&mut |name, value| {
        if quota::may_be_named(name) {
            quotas.read(name, value);
        } else if is(name, "age") {
            is_cached |= items(value, Text::integer).any(|age| age > 0);
        } else {
            grpc.read(name, value);
        }
    });
    let outcome = if is_success(reply.status) && grpc.meaning(false).is_none() {
        Outcome::SUCCESS
    } else {
        let standard = retry_after::longest(reply, |text| retry_after::any_spelling(text, clock));
        failure(tables, reply, standard, &grpc, quotas.spent())
    };
    Outcome { quota: quotas.tightest(), is_cached, ..outcome }
}

/// `spent` is the reset of the quotas that are spent, if any is.
fn failure(
    tables: &Tables,
    reply: &Reply<'_>,
    retry_after: Hint,
    grpc: &Grpc,
    spent: Option<Hint>,
) -> Outcome {
    let (said, body) = (Said::read(reply), ErrorBody::read(reply.body));
    let hint = grpc.pushback.or(said.millis).or(retry_after).or(body.retry_delay);
    let hinted = hint != Hint::None;
    let status = match grpc.meaning(hinted) {
        Some(Meaning::Final(outcome)) => return Outcome { hint, ..outcome },
        Some(Meaning::Status(status)) => status,
        None => reply.status,
    };
    let aws_type = aws_name(said.aws_type.or(body.aws_type.map(str::as_bytes)).unwrap_or_default());
    if is(aws_type, AWS_STILL_RUNNING) {
        return Outcome { hint, ..Outcome::new(Verdict::Retry, Effect::Unknown, Load::Answered) };
    }
    let is_aws_throttle = AWS_THROTTLES.iter().any(|throttle| is(aws_type, throttle));
    let is_google_throttle = body.reason.is_some_and(|reason| GOOGLE_THROTTLES.contains(&reason));
    // A spent quota proves nothing of a 429, since a gateway says the same on the last request that
    // it lets in. A 403 was not applied, whoever sent it.
    let is_limiter = match status {
        400 => is_aws_throttle,
        403 => hinted || is_aws_throttle || is_google_throttle || spent.is_some(),
        429 => hinted || is_aws_throttle,
        _ => false,
    };
    let mut outcome = if is_limiter {
        let throttled = tables.judge(&Reply { status: 429, ..*reply }, hint);
        Outcome { effect: Effect::NotApplied, ..throttled }
    } else {
        tables.judge(&Reply { status, ..*reply }, hint)
    };
    if is_limiter || status == 429 {
        outcome.hint = hint.or(spent.unwrap_or_default());
    }
    if tables.is_conflict(body.code) || (status == 400 && body.kind == Some("idempotency_error")) {
        return outcome.key_conflict(status);
    }
    if [body.code, body.kind].contains(&Some("insufficient_quota")) {
        // The account has no credit left, which neither a wait nor a slower pace mends.
        let effect = if status == 429 { Effect::NotApplied } else { outcome.effect };
        return Outcome { verdict: STOP, effect, load: Load::Answered, ..outcome };
    }
    let may_be_running = status == 409 && reply.keyed;
    let is_running = hinted || body.code.is_some_and(|code| STILL_RUNNING.contains(&code));
    outcome.verdict = match (if grpc.says_stop { Some(false) } else { said.retry }, outcome.verdict)
    {
        (Some(true), _) => Verdict::Retry,
        // Fresh credentials make it another request, which the server has not judged.
        (_, Verdict::RetryIfRefreshed) => Verdict::RetryIfRefreshed,
        (Some(false), _) => STOP,
        (None, STOP) if may_be_running && is_running => Verdict::Retry,
        (None, STOP) if may_be_running => Verdict::RetryIfRunning,
        (None, verdict) => verdict,
    };
    outcome
}

/// What vendors' own headers say about a failure.
#[derive(Default)]
struct Said<'a> {
    millis: Hint,
    /// The server's own verdict. Of two, a no wins.
    retry: Option<bool>,
    aws_type: Option<&'a [u8]>,
}

impl<'a> Said<'a> {
    fn read(reply: &Reply<'a>) -> Self {
        let mut said = Self::default();
        reply.headers.each(&mut |name, value| {
            let is_any = |names: &[&str]| names.iter().any(|known| is(name, known));
            if is_any(&["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"]) {
                let waits = items(value, Text::number).map(|ms| Hint::after(ms.rounded_up()));
                said.millis = waits.fold(said.millis, Hint::max);
            } else if is_any(&["x-should-retry", "stripe-should-retry"]) {
                said.retry = items(value, flag).chain(said.retry).min();
            } else if is(name, "x-amzn-errortype") {
                said.aws_type = said.aws_type.or(Some(value));
            }
        });
        said
    }
}

fn flag(text: &mut Text<'_>) -> Option<bool> {
    text.word("true").map(|()| true).or_else(|| text.word("false").map(|()| false))
}

/// The type may come after a namespace and `#`, and before `:` and a URL.
fn aws_name(value: &[u8]) -> &[u8] {
    let (qualified, _) = split_at_first(split_at_first(value, b',').0, b':');
    qualified.rsplit(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii()
}
