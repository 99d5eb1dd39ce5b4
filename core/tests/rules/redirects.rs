//! Which redirects a driver follows, and which headers go along.

use redrive::redirect::{crosses_origins, may_be_credential};

#[test]
fn a_name_that_suggests_a_secret_may_be_a_credential() {
    for name in ["Authorization", "COOKIE", "x-api-key", "PRIVATE-TOKEN", "x-hub-signature-256"] {
        assert!(may_be_credential(name), "{name}");
    }
    for name in ["accept", "user-agent", "content-type", "traceparent", "x-request-id", ""] {
        assert!(!may_be_credential(name), "{name}");
    }
}

#[test]
fn only_headers_that_shape_the_response_go_to_another_origin() {
    for name in ["Accept", "range", "USER-AGENT", "If-None-Match"] {
        assert!(crosses_origins(name), "{name}");
    }
    for name in ["Authorization", "cookie", "x-api-key", "idempotency-key", "host", "accept-x"] {
        assert!(!crosses_origins(name), "{name}");
    }
}
