//! Which redirects are followed, where they lead, and what goes along.

use redrive_embedded::Effect::{NotApplied, Unknown};
use redrive_embedded::Reason;
use redrive_embedded::http::reqwless::request::Method;
use redrive_embedded::http::{Problem, Request};

use crate::network::Peer::{Closes, Refuses, Stalls};
use crate::network::{Network, OK, URL};
use crate::time::summary;

fn redirect(status: u16, location: &str) -> String {
    format!("HTTP/1.1 {status} \r\nLocation: {location}\r\ncontent-length: 9000\r\n\r\n")
}

#[test]
fn a_redirect_within_the_origin_is_followed_in_the_same_attempt() {
    for (method, status, location) in [
        (Method::POST, 307, "/v2?a#b"),
        (Method::POST, 308, "HTTP://api.test:8080/v2?a"),
        (Method::GET, 302, "/v2?a"),
    ] {
        let text = redirect(status, location);
        let script = [Stalls(&text), OK];
        let network = Network::new(&script);
        let response = network.send(Request::new(method, URL).body(b"21.5")).unwrap();
        assert_eq!((response.attempts(), response.body(), network.time.now()), (1, &b"ok"[..], 0));
        let sent = network.sent.borrow();
        assert_eq!(sent[1], sent[0].replace("/readings", "/v2?a"));
    }
}

#[test]
fn a_retry_starts_from_the_first_url_and_a_loop_of_redirects_ends() {
    let text = redirect(307, "/v2");
    let script = [Closes(&text), Refuses, Closes(&text)];
    let network = Network::new(&script);
    let error = network.send(Request::post(URL, b"")).unwrap_err();
    assert_eq!(
        (summary(&error), network.connections()),
        ((2, NotApplied, Reason::NotRetryable), 8)
    );
    assert!(network.sent.borrow()[2].starts_with("POST /readings "));
}

#[test]
fn any_other_redirect_comes_back_with_its_location() {
    for (status, location, effect) in [
        (303, "/done", Unknown),
        (307, "http://other.test/", NotApplied),
        (307, "//other.test/", NotApplied),
        (307, "http://api.test:80801/", NotApplied),
        (307, "https://api.test:8080/", NotApplied),
        (307, "/a b", NotApplied),
    ] {
        let text = redirect(status, location);
        let error = Network::new(&[Closes(&text), OK]).send(Request::post(URL, b"")).unwrap_err();
        assert_eq!(summary(&error), (1, effect, Reason::NotRetryable));
        assert_eq!(error.response().unwrap().header("location"), Some(location.as_bytes()));
    }
}

/// The last request of a read that is redirected to each of `locations` in turn.
fn last_request(request: Request<'_>, locations: &[&str]) -> String {
    let texts = Vec::from_iter(locations.iter().map(|location| redirect(302, location)));
    let script = Vec::from_iter(texts.iter().map(|text| Closes(text)).chain([OK]));
    let network = Network::new(&script);
    network.send(request.before_attempt(async |_| Ok([("signature", "secret")]))).unwrap();
    network.sent.take().pop().unwrap()
}

#[test]
fn a_relative_location_is_resolved_against_the_url_that_gave_it() {
    const BASE: &str = "http://api.test/fw/v1/image?old";
    for (location, target) in [
        ("new", "/fw/v1/new"),
        ("./new/", "/fw/v1/new/"),
        ("../v2/image?a/../b#c", "/fw/v2/image?a/../b"),
        ("../../../../top", "/top"),
        ("..", "/fw/"),
        (".", "/fw/v1/"),
        ("..new", "/fw/v1/..new"),
        ("a/b:c", "/fw/v1/a/b:c"),
        ("?new", "/fw/v1/image?new"),
        ("/a/./b/../c", "/a/c"),
        ("//API.test:80", "/"),
    ] {
        let direct = last_request(Request::get(BASE), &[location]);
        assert!(direct.starts_with(&format!("GET {target} ")), "{location}: {direct}");
        assert!(direct.contains("secret"), "{location} is within the origin");
        assert_eq!(last_request(Request::get("http://api.test"), &[BASE, location]), direct);
    }
    assert!(last_request(Request::get("http://api.test?a"), &["b"]).starts_with("GET /b "));
}

#[test]
fn a_read_takes_no_credential_key_or_body_to_another_origin_or_back() {
    let headers =
        [("Host", "own"), ("X-Api", "secret"), ("Accept", "*/*"), ("Idempotency-Key", "secret")];
    for (locations, target, host) in [
        (&["http://cdn.test/a/b", "c"][..], "/a/c", "cdn.test"),
        (&["//api.test"], "/", "api.test"),
        (&["//cdn.test", URL], "/readings", "api.test:8080"),
    ] {
        assert_eq!(
            last_request(Request::get(URL).headers(&headers).body(b"secret"), locations),
            format!(
                "GET {target} HTTP/1.1\r\nHost: {host}\r\nAccept: */*\r\nconnection: close\r\n\r\n"
            )
        );
    }
}

#[test]
fn a_read_is_not_led_where_its_client_cannot_go() {
    for location in ["https://cdn.test/", "ftp://cdn.test/", "//api.test@cdn.test/", "http:a", ""] {
        let text = redirect(302, location);
        let error = Network::new(&[Closes(&text), OK]).send(Request::get(URL)).unwrap_err();
        assert_eq!(error.response().unwrap().header("location"), Some(location.as_bytes()));
    }
}

#[test]
fn a_redirect_that_does_not_fit_is_named_as_the_cause() {
    let long = format!("{URL}/{}/", "x".repeat(250));
    let crowded = format!("next\r\netag: {long}");
    for (url, location) in [(URL, &*long), (&*long, "next"), (URL, &*crowded)] {
        let text = redirect(302, location);
        let error = Network::new(&[Closes(&text), OK]).send(Request::get(url)).unwrap_err();
        assert!(matches!(error.last_error(), Some(Problem::TooLarge)), "{error}");
        assert_eq!((error.attempts(), error.reason()), (1, Reason::NotRetryable));
    }
}
