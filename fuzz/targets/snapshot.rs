//! Stored snapshots. Whatever is accepted survives another trip, and never resumes into a duplicate.
#![no_main]

use arbitrary::{Arbitrary, Unstructured};
use redrive::{Action, Effect, Policy, Safety, Snapshot, Tick, UnixTime};
use serde_json::json;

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

/// Any values for the fields, under the checksum that the fuzzer would never guess.
#[derive(Arbitrary, Default)]
struct Forged {
    names: [u8; 3],
    numbers: [u32; 8],
    saved_at_ms: i64,
}

impl Forged {
    fn read(&self) -> serde_json::Result<Snapshot> {
        const NAMES: [(&str, &[&str]); 3] = [
            ("safety", &["read", "repeatable", "keyed", "once"]),
            ("effect", &["not_applied", "unknown", "applied"]),
            ("phase", &["waiting", "in_flight", "done"]),
        ];
        const NUMBERS: &str =
            "attempts retries_left ceiling_ms wait_ms deadline_ms key_trust_ms hint_ms jitter";
        let (mut call, mut values) = (json!({"saved_at_ms": self.saved_at_ms}), Vec::new());
        for ((field, names), byte) in NAMES.into_iter().zip(self.names) {
            let index = usize::from(byte) % names.len();
            call[field] = names[index].into();
            values.push(index as i64);
        }
        for (field, number) in NUMBERS.split(' ').zip(self.numbers) {
            call[field] = number.into();
            values.push(number.into());
        }
        let bytes = values.into_iter().chain([self.saved_at_ms]).flat_map(i64::to_le_bytes);
        let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let checksum = bytes.fold(0x811c_9dc5, fnv);
        serde_json::from_value(json!({"version": 1, "call": call, "checksum": checksum}))
    }
}

libfuzzer_sys::fuzz_target!(
    init: assert!(Forged::default().read().is_ok(), "the forged checksum is out of date"),
    |bytes: &[u8]| {
        let forged = Forged::arbitrary(&mut Unstructured::new(bytes)).unwrap().read();
        let read = [Snapshot::from_bytes(bytes).ok(), serde_json::from_slice(bytes).ok(), forged.ok()];
        read.iter().flatten().for_each(check);
    }
);
