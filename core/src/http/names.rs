//! Which of a response's headers the rules read, for a driver that has no room for them all.

use super::text::{Text, is};

const NAMES: [&str; 20] = [
    "accept-ranges",
    "age",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "date",
    "etag",
    "grpc-retry-pushback-ms",
    "grpc-status",
    "last-modified",
    "ratelimit",
    "retry-after",
    "retry-after-ms",
    "stripe-should-retry",
    "transfer-encoding",
    "x-amz-retry-after",
    "x-amzn-errortype",
    "x-ms-retry-after-ms",
    "x-should-retry",
];

/// What the names of a quota's headers begin with.
pub(super) const QUOTA_PREFIXES: [&str; 4] =
    ["x-ratelimit-", "x-rate-limit-", "ratelimit-", "anthropic-ratelimit-"];

/// Whether any policy, or a download, reads a response's header of this name. A driver that is
/// short of room can leave every other one out of its [`Answer`](crate::Answer).
pub fn reads_header(name: &[u8]) -> bool {
    NAMES.iter().any(|known| is(name, known))
        || QUOTA_PREFIXES.iter().any(|prefix| Text(name).word(prefix).is_some())
}
