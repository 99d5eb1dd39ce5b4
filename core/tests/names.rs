//! The list of the headers that the rules read keeps up with the rules.

use std::fs;
use std::path::Path;

use redrive::reads_header;

/// The names that the code under `path` compares a header's name with.
fn compared_names(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.flat_map(|entry| compared_names(&entry.unwrap().path())).collect();
    }
    // That file reads requests.
    if path.ends_with("plan.rs") {
        return Vec::new();
    }
    let code = fs::read_to_string(path).unwrap();
    let comparisons = code.split("is(name, ").skip(1).chain(code.split("is_any(&[").skip(1));
    let arguments = comparisons.map(|rest| rest.split_once(')').unwrap().0);
    arguments.flat_map(|list| list.split('"').skip(1).step_by(2)).map(String::from).collect()
}

#[test]
fn every_header_that_a_rule_names_is_listed() {
    let names = compared_names(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/http"));
    assert!(names.len() > 15, "{names:?}");
    for name in names {
        assert!(reads_header(name.to_uppercase().as_bytes()), "{name}");
    }
}

#[test]
fn a_quota_is_read_and_a_cookie_is_not() {
    assert!(reads_header(b"X-RateLimit-Reset-Tokens"));
    assert!(!reads_header(b"set-cookie") && !reads_header(b"content-security-policy"));
}
