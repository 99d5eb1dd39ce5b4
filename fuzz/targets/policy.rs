//! Policy files. The formats agree, and a policy that is accepted can make an attempt and a retry.
#![no_main]

use redrive::{Action, Call, Millis, Outcome, Policy, Safety, Settings, Tick};

fn check(policy: Policy, settings: Settings) {
    assert_eq!(settings.apply(Policy::DEFAULT), policy);
    assert_eq!(settings.apply(policy), policy);
    let mut call = Call::new(&policy, Safety::Keyed, 0);
    assert!(matches!(call.poll(Tick(0)), Action::Send { attempt: 1, timeout: Millis(1..) }));
    if let Action::Sleep(wait) = call.report(1, Outcome::UNCLASSIFIED, Tick(0)) {
        assert!(matches!(
            call.poll(Tick(wait.0)),
            Action::Send { attempt: 2, timeout: Millis(1..) }
        ));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(policy) = serde_json::from_str(text) {
        check(policy, serde_json::from_str(text).unwrap());
        assert_eq!(serde_json::from_str(&text.replace('\n', "\r\n\r\n")).ok(), Some(policy));
    }
    if let Ok(table) = text.parse::<toml::Table>() {
        let policy = toml::from_str::<Policy>(text).ok();
        // JSON has no infinity and writes null for it, which is a valid deadline.
        let json = serde_json::to_string(&table).unwrap();
        if !json.contains("null") {
            assert_eq!(serde_json::from_str(&json).ok(), policy);
        }
        if let Some(policy) = policy {
            check(policy, toml::from_str(text).unwrap());
        }
    }
});
