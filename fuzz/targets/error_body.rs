//! The reader of conflict codes, against `serde_json`.
#![no_main]

use redrive::{Answer, Effect, Policy, Safety};
use serde_json::Value;

const CODE: &str = "idempotency_conflict";

fn is_conflict(body: &[u8]) -> bool {
    let headers: &[(&str, &str)] = &[];
    let outcome = Policy::FRONTMAIL.classify(Safety::Keyed, &Answer::new(409, headers).body(body));
    outcome.effect() == Effect::NotApplied
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(entries) => entries.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |below| below + 1)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if is_conflict(body) {
        assert!(body.windows(CODE.len()).any(|window| window == CODE.as_bytes()));
    }
    let Ok(value) = serde_json::from_slice::<Value>(body) else { return };
    // Written anew, because parsers differ on a name that is repeated.
    for text in [format!("{value}"), format!("\u{feff}{value:#}")] {
        let expected = value["error"]["code"] == CODE;
        if depth(&value) <= 16 && text.len() <= 64 * 1024 {
            assert_eq!(is_conflict(text.as_bytes()), expected);
        }
    }
});
