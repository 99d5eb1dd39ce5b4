//! Keys, route tables and snapshots.

use std::hint::black_box;

use redrive::{Call, Key, Policy, Route, Safety, Snapshot, Tick, UnixTime};
use redrive_tokio::generate_key;

use crate::layers::headers;
use crate::measure::{medians, repeat, row};

pub(crate) fn key() {
    let peer = || uuid::Uuid::new_v4().hyphenated().encode_lower(black_box(&mut [0; 36])).len();
    let [ours, peer] = medians(2000, [repeat(generate_key), repeat(peer)]);
    row("key", ours, Some(peer));
}

/// The last route of a table is the slowest to find.
pub(crate) fn routes() {
    let headers = headers(0);
    for size in [40, 400] {
        let route = |n| Route::new("POST", format!("/things{n}/{{id}}/send").leak(), Safety::Keyed);
        let policy = Policy::DEFAULT.routes(Vec::from_iter((1..=size).map(route)).leak());
        let path = format!("/things{size}/a1/send");
        let plan = || black_box(&policy).plan("POST", black_box(&path), &headers, None);
        row(&format!("routes_{size}"), medians(500, [repeat(plan)])[0], None);
    }
}

/// Taking a snapshot, writing it, reading it and resuming it.
pub(crate) fn snapshots() {
    let mut call = Call::new(&Policy::DEFAULT, Safety::Keyed, 7);
    let _ = call.poll(Tick(0));
    let wall = Some(UnixTime::from_secs(1_800_000_000));
    for key in [generate_key(), Key::new([b'k'; Key::MAX_LEN]).unwrap()] {
        let take = || black_box(&call).snapshot(Some(&key), Tick(5), wall);
        let json = || {
            let text = serde_json::to_string(&take()).unwrap();
            serde_json::from_str::<Snapshot>(&text).unwrap().resume(&Policy::DEFAULT, wall)
        };
        let bytes = || {
            let stored = Snapshot::from_bytes(take().to_bytes(&mut [0; Snapshot::MAX_BYTES]));
            stored.unwrap().resume(&Policy::DEFAULT, wall)
        };
        let [json, bytes] = medians(500, [repeat(json), repeat(bytes)]);
        row(&format!("snapshot_json_key_{}", key.as_bytes().len()), json, None);
        row(&format!("snapshot_bytes_key_{}", key.as_bytes().len()), bytes, None);
    }
}
