//! The stored forms of a snapshot: their versions, their size, and damage to them.

use std::time::Duration;

use redrive::{
    Action, Call, Effect, Key, Policy, Reason, Safety, Snapshot, SnapshotError, Tick, UnixTime,
};

use crate::scene::{LOST, NOW, gave_up, in_flight, secs, send, sleep};

/// A keyed call in flight, one that waits out a hint, and a create that gave up.
const VERSION_1: [(&str, &[u8]); 3] = [
    (
        include_str!("../fixtures/v1-in-flight.json"),
        include_bytes!("../fixtures/v1-in-flight.postcard"),
    ),
    (
        include_str!("../fixtures/v1-waiting.json"),
        include_bytes!("../fixtures/v1-waiting.postcard"),
    ),
    (
        include_str!("../fixtures/v1-gave-up.json"),
        include_bytes!("../fixtures/v1-gave-up.postcard"),
    ),
];

fn from_json(text: &str) -> Result<Snapshot, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

fn to_bytes(snapshot: &Snapshot) -> Vec<u8> {
    snapshot.to_bytes(&mut [0; Snapshot::MAX_BYTES]).to_vec()
}

#[test]
fn version_1_opens_and_resumes_in_both_formats() {
    let [in_flight, waiting, ended] = VERSION_1.map(|(json, bytes)| {
        assert_eq!(from_json(json).ok(), Snapshot::from_bytes(bytes).ok());
        from_json(json).unwrap()
    });
    let later = Some(UnixTime::from_secs(1_800_000_010));

    assert_eq!(
        (in_flight.effect(), in_flight.key()),
        (Effect::Unknown, Key::new("invoice:42").ok().as_ref())
    );
    let mut call = in_flight.resume(&Policy::DEFAULT, later);
    assert!(matches!(call.poll(Tick(0)), Action::Sleep(_)));
    assert_eq!(call.clone().poll(Tick(109_000)), send(2, 600_000));
    assert!(matches!(call.poll(Tick(110_000)), Action::GiveUp(_)));

    assert_eq!(waiting.resume(&Policy::FRONTMAIL, later).poll(Tick(0)), sleep(20_000));

    let failure = gave_up(ended.resume(&Policy::DEFAULT, later).poll(Tick(0)));
    assert_eq!(
        (failure.reason(), failure.attempts(), ended.key()),
        (Reason::UnsafeToRepeat, 1, None)
    );
}

#[test]
fn this_release_writes_version_1_byte_for_byte() {
    for (json, bytes) in VERSION_1 {
        let snapshot = from_json(json).unwrap();
        assert_eq!(
            serde_json::to_value(&snapshot).unwrap(),
            json.parse::<serde_json::Value>().unwrap()
        );
        assert_eq!(to_bytes(&snapshot), bytes);
    }
}

#[test]
fn any_one_damaged_byte_is_refused_or_harmless_in_postcard() {
    for (_, bytes) in VERSION_1 {
        let intact = Snapshot::from_bytes(bytes).unwrap();
        for (at, byte) in (0..bytes.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte)))
        {
            let mut damaged = [bytes, &[0xff; 8]].concat();
            damaged[at] = byte;
            let read = Snapshot::from_bytes(&damaged);
            assert!(read.is_err() || read.as_ref() == Ok(&intact), "{byte} at {at}: {read:?}");
        }
    }
}

#[test]
fn any_one_damaged_byte_is_refused_or_harmless_in_json() {
    for (json, _) in VERSION_1 {
        let intact = from_json(json).unwrap();
        let compact = serde_json::to_vec(&intact).unwrap();
        for (at, byte) in (0..compact.len()).flat_map(|at| (0..=0x80).map(move |byte| (at, byte))) {
            let mut damaged = compact.clone();
            damaged[at] = byte;
            if let Ok(read) = serde_json::from_slice::<Snapshot>(&damaged) {
                assert_eq!(read, intact, "{byte} at {at}");
            }
        }
    }
}

#[test]
fn a_write_that_was_cut_short_and_blank_flash_are_damage() {
    for (_, bytes) in VERSION_1 {
        for cut in 0..bytes.len() {
            assert_eq!(Snapshot::from_bytes(&bytes[..cut]), Err(SnapshotError::Damaged));
        }
    }
    for blank in [0, 0xff] {
        assert_eq!(
            Snapshot::from_bytes(&[blank; Snapshot::MAX_BYTES]),
            Err(SnapshotError::Damaged)
        );
    }
}

#[test]
fn erased_flash_after_a_snapshot_is_ignored() {
    let bytes = VERSION_1[0].1;
    assert_eq!(
        Snapshot::from_bytes(&[bytes, &[0xff; 64]].concat()),
        Ok(Snapshot::from_bytes(bytes).unwrap())
    );
}

#[test]
fn an_edited_snapshot_is_refused_with_a_message_that_says_what_to_assume() {
    let (in_flight, ended) = (VERSION_1[0].0, VERSION_1[2].0);
    for edited in [
        in_flight.replace("unknown", "not_applied"),
        in_flight.replace("keyed", "read"),
        in_flight.replace("in_flight", "waiting"),
        in_flight.replace("invoice:42", "invoice:43"),
        ended.replace("unsafe_to_repeat", "deadline"),
    ] {
        let error = from_json(&edited).unwrap_err();
        assert!(
            error.starts_with("the snapshot is damaged, so its call's effect is unknown"),
            "{error}"
        );
    }
}

#[test]
fn a_state_that_no_call_reaches_is_refused_even_with_the_right_checksum() {
    let opens = |safety: &str, effect: &str, phase: &str, checksum: u32| {
        let json = VERSION_1[1].0.replace("keyed", safety).replace("unknown", effect);
        from_json(&json.replace("waiting", phase).replace("1577087153", &checksum.to_string()))
            .is_ok()
    };
    assert!(opens("once", "unknown", "in_flight", 3779234993));
    assert!(!opens("once", "unknown", "waiting", 3356718872));
    assert!(!opens("once", "applied", "waiting", 3796937599));
    assert!(!opens("once", "not_applied", "in_flight", 2065987192));
}

#[test]
fn a_newer_version_is_named_even_if_its_fields_are_unknown() {
    assert_eq!(Snapshot::from_bytes(&[2, 0xaa, 0xbb]), Err(SnapshotError::NewerVersion(2)));
    let error = from_json(r#"{"version": 2, "call": "something new"}"#).unwrap_err();
    assert!(
        error.starts_with("the snapshot has version 2 and this release reads up to 1"),
        "{error}"
    );
}

#[test]
fn the_largest_snapshot_fits_in_max_bytes() {
    let longest = Policy::DEFAULT
        .retries(u32::MAX)
        .base_delay(Duration::MAX)
        .max_delay(Duration::MAX)
        .deadline(Duration::MAX)
        .key_lifetime(Duration::MAX);
    let mut call =
        in_flight(&longest.max_hint(Duration::MAX).base_delay(secs(1 << 19)), Safety::Keyed);
    assert!(matches!(call.report(1, LOST.with_hint(secs(1 << 20)), Tick(0)), Action::Sleep(_)));
    let key = Key::new("k".repeat(Key::MAX_LEN)).unwrap();
    let snapshot = call.snapshot(Some(&key), Tick(0), Some(UnixTime::from_millis(i64::MIN)));
    let bytes = to_bytes(&snapshot);
    assert_eq!(Snapshot::from_bytes(&bytes), Ok(snapshot));
    // Only the attempt count and the phase are short of their longest, by four bytes and one.
    assert!(bytes.len() + 5 <= Snapshot::MAX_BYTES, "{}", bytes.len());
}

#[test]
fn a_snapshot_with_a_generated_key_takes_under_100_bytes() {
    let call = Call::new(&Policy::DEFAULT, Safety::Keyed, u32::MAX);
    let snapshot = call.snapshot(Some(&Key::from_entropy([7; 16])), Tick(0), Some(NOW));
    assert!((36..100).contains(&to_bytes(&snapshot).len()));
}
