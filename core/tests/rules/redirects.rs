//! Which redirects a driver follows, and which headers go along.

use redrive::Safety;
use redrive::redirect::{crosses_origins, is_followed, may_be_credential};

#[test]
fn a_read_follows_the_five_redirects() {
    for method in ["GET", "HEAD"] {
        let followed =
            (100..600).filter(|&status| is_followed(Safety::Read, method, status, false));
        assert_eq!(followed.collect::<Vec<_>>(), [301, 302, 303, 307, 308]);
    }
}

#[test]
fn any_other_request_follows_only_307_and_308_and_only_within_its_origin() {
    for (safety, method) in [
        (Safety::Once, "GET"),
        (Safety::Once, "POST"),
        (Safety::Keyed, "POST"),
        (Safety::Repeatable, "PUT"),
        (Safety::Read, "POST"),
    ] {
        let followed = |same_origin| {
            let statuses = 100..600;
            statuses.filter(|&s| is_followed(safety, method, s, same_origin)).collect::<Vec<_>>()
        };
        assert_eq!((followed(true), followed(false)), (vec![307, 308], vec![]), "{method}");
    }
}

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

#[test]
fn a_body_goes_to_another_origin_only_after_307_and_308() {
    let kept = (100..600).filter(|&status| redrive::redirect::keeps_body(status));
    assert_eq!(kept.collect::<Vec<_>>(), [307, 308]);
}
