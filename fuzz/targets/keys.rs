//! A key is accepted exactly if it is valid, and the server reads what the client sent.
#![no_main]

use http::{HeaderMap, HeaderValue};
use redrive::{Key, Policy};
use redrive_server::ledger::{HeaderError, key_of};

fn received(value: &[u8]) -> Option<Result<Option<Key>, HeaderError>> {
    let mut headers = HeaderMap::new();
    headers.insert(Key::HEADER, HeaderValue::from_bytes(value).ok()?);
    Some(key_of(&headers))
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let valid = (1..=255).contains(&text.len())
        && text.iter().all(|byte| (b' '..=b'~').contains(byte))
        && text.trim_ascii() == text;
    let key = Key::new(text);
    assert_eq!(key.is_ok(), valid);
    let plan = Policy::DEFAULT.plan("POST", "/", &[(Key::HEADER, text)], None);
    assert_eq!(plan.err(), key.clone().err());
    if let Ok(cause) = str::from_utf8(text) {
        assert_eq!(Key::derive(cause), key);
    }
    let bare = received(text);
    let Ok(key) = key else { return };

    assert_eq!(key.as_str().as_bytes(), text);
    assert_eq!(key.item(7).is_ok(), text.len() <= 253);
    assert_eq!(serde_json::from_value::<Key>(serde_json::to_value(&key).unwrap()).unwrap(), key);
    let quoted = format!("\"{}\"", key.as_str().replace('\\', "\\\\").replace('"', "\\\""));
    assert_eq!(received(quoted.as_bytes()), Some(Ok(Some(key.clone()))));
    if !text.starts_with(b"\"") {
        assert_eq!(bare, Some(Ok(Some(key))));
    }
});
