//! Which redirects a driver follows, and which headers go along.

use redrive::Safety;
use redrive::redirect::{crosses_origins, is_followed};

#[test]
fn a_read_follows_the_five_redirects() {
    for method in ["GET", "HEAD"] {
        let followed = (100..600).filter(|&status| is_followed(Safety::Read, method, status));
        assert_eq!(followed.collect::<Vec<_>>(), [301, 302, 303, 307, 308]);
    }
}

#[test]
fn the_redirect_of_a_write_or_of_a_read_with_a_body_goes_back_to_the_caller() {
    assert!(!is_followed(Safety::Once, "GET", 302));
    assert!(!is_followed(Safety::Keyed, "POST", 307));
    assert!(!is_followed(Safety::Repeatable, "PUT", 308));
    assert!(!is_followed(Safety::Read, "POST", 307));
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
