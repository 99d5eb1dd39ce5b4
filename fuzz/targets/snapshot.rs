//! Stored snapshots. Whatever is accepted survives another trip, and never resumes into a duplicate.
#![no_main]

use redrive::{Action, Effect, Policy, Safety, Snapshot, Tick, UnixTime};

fn check(snapshot: &Snapshot) {
    let read = Snapshot::from_bytes(snapshot.to_bytes(&mut [0; Snapshot::MAX_BYTES]));
    assert_eq!(read.as_ref(), Ok(snapshot));
    let json = serde_json::to_string(snapshot).unwrap();
    assert_eq!(&serde_json::from_str::<Snapshot>(&json).unwrap(), snapshot);

    for wall in [None, Some(i64::MIN), Some(1_800_000_000_000), Some(i64::MAX)] {
        let mut call = snapshot.resume(&Policy::DEFAULT, wall.map(UnixTime::from_millis));
        assert_eq!(call.effect(), snapshot.effect());
        let mut now = Tick(0);
        for _ in 0..6 {
            let before = call.effect();
            now = now.after(match call.poll(now) {
                Action::Send { timeout, .. } => {
                    let protected = match call.safety() {
                        Safety::Read | Safety::Repeatable => true,
                        Safety::Keyed => wall.is_some(),
                        Safety::Once => false,
                    };
                    assert!(!snapshot.has_ended() && (protected || before == Effect::NotApplied));
                    timeout
                }
                Action::Sleep(wait) => wait,
                Action::Done | Action::GiveUp(_) => break,
            });
            assert!(call.effect() >= before);
        }
    }
}

/// Gives a JSON snapshot the checksum that its fields have, which the fuzzer would never guess.
fn resealed(json: &[u8]) -> Option<Snapshot> {
    const NAMES: [&[&str]; 3] = [
        &["read", "repeatable", "keyed", "once"],
        &["not_applied", "unknown", "applied"],
        &["waiting", "in_flight", "done"],
    ];
    let mut stored: serde_json::Value = serde_json::from_slice(json).ok()?;
    let call = stored.get("call")?;
    let mut values = Vec::new();
    for (field, names) in ["safety", "effect", "phase"].into_iter().zip(NAMES) {
        values.push(names.iter().position(|&name| call[field] == name)? as i64);
    }
    let numbers =
        "attempts retries_left ceiling_ms wait_ms deadline_ms key_trust_ms hint_ms jitter";
    values.extend(numbers.split(' ').map(|field| call[field].as_i64().unwrap_or(-1)));
    values.push(call["saved_at_ms"].as_i64().unwrap_or(i64::MIN));
    let key = stored["key"].as_str().unwrap_or_default().bytes();
    let bytes = values.into_iter().flat_map(i64::to_le_bytes).chain(key);
    let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    stored["checksum"] = bytes.fold(0x811c_9dc5, fnv).into();
    serde_json::from_value(stored).ok()
}

libfuzzer_sys::fuzz_target!(
    init: assert!(resealed(include_bytes!("../../core/tests/fixtures/v1-waiting.json")).is_some()),
    |bytes: &[u8]| {
        let read = [Snapshot::from_bytes(bytes).ok(), serde_json::from_slice(bytes).ok(), resealed(bytes)];
        read.iter().flatten().for_each(check);
    }
);
