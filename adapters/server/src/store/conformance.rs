//! What every store must do.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::join_all;
use redrive::Key;

use super::{Page, Store, Swap, Swapped};
use crate::ledger::Slot;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MOMENT: Duration = Duration::from_millis(20);
/// How many moments a count may lag.
const LAG: usize = 250;

/// Tests an empty store against everything that the ledger relies on but durability, and leaves
/// it empty. It needs tokio's real clock. Counts and limits get five seconds to catch up.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// use redrive_server::store::{MemoryStore, conformance};
///
/// conformance(&MemoryStore::new()).await;
/// # }
/// ```
///
/// # Panics
/// With the rule that the store broke.
pub async fn conformance(store: &dyn Store) {
    let probe =
        Probe { store, account: "conformance", max_keys: u64::MAX, quota: (u64::MAX, u64::MAX) };
    assert_eq!(probe.held().await, 0, "the suite needs an empty store");
    a_swap_needs_the_expected_bytes(probe).await;
    one_of_many_racing_swaps_wins(probe).await;
    a_full_store_refuses_new_keys_and_evicts_none(Probe { max_keys: 3, ..probe }).await;
    an_account_is_held_to_its_quota(probe).await;
    a_walk_meets_every_slot(probe).await;
    expired_keys_are_absent_and_reclaimed(probe).await;
    probe.comes_to_hold(0, "removed keys take no room").await;
}

async fn a_swap_needs_the_expected_bytes(probe: Probe<'_>) {
    let large: Vec<u8> = (0..=255).cycle().take(1 << 20).collect();
    assert_eq!(probe.swap(0, Some(b"a"), None).await, Swapped::Found(None), "nothing is there yet");
    assert_eq!(probe.swap(0, None, Some((b"a", DAY))).await, Swapped::Done, "an empty slot fills");
    assert_eq!(probe.swap(0, None, Some((b"b", DAY))).await, found(b"a"), "a taken slot does not");
    assert_eq!(probe.swap(0, Some(b"b"), None).await, found(b"a"), "other bytes remove nothing");
    assert_eq!(probe.read(1).await, Swapped::Done, "slots are apart");
    let forever = Some((&large[..], Duration::MAX));
    assert_eq!(probe.swap(0, Some(b"a"), forever).await, Swapped::Done, "any retention will do");
    assert_eq!(probe.read(0).await, found(&large), "every byte comes back");
    probe.comes_to_hold(1, "a replaced key counts once").await;
    assert_eq!(probe.swap(0, Some(&large), None).await, Swapped::Done, "the right bytes remove");
    assert_eq!(probe.read(0).await, Swapped::Done, "a removed slot is empty");
}

async fn one_of_many_racing_swaps_wins(probe: Probe<'_>) {
    // A race can be won by luck, so each kind is run several times.
    for _ in 0..5 {
        let filled = race(probe, None, |n| Some(vec![0, n]), "fill").await;
        let replaced = race(probe, filled, |n| Some(vec![1, n]), "replace").await;
        let mixed = |n| (n % 2 == 0).then(|| vec![2, n]);
        if let left @ Some(_) = race(probe, replaced, mixed, "replace or remove").await {
            race(probe, left, |_| None, "remove").await;
        }
    }
}

/// Fifty swaps expect the same bytes. Returns what the winner left.
async fn race(
    probe: Probe<'_>,
    expected: Option<Vec<u8>>,
    new: impl Fn(u8) -> Option<Vec<u8>>,
    kind: &str,
) -> Option<Vec<u8>> {
    let racer =
        async |n| probe.swap(0, expected.as_deref(), new(n).as_deref().map(|new| (new, DAY))).await;
    let results = join_all((0..50).map(racer)).await;
    let winners: Vec<_> = (0..50).filter(|&n| results[usize::from(n)] == Swapped::Done).collect();
    assert_eq!(winners.len(), 1, "of many racers that {kind} a slot, one wins");
    let left = new(winners[0]);
    let seen = Swapped::Found(left.clone().map(Bytes::from));
    let losers = results.iter().filter(|result| **result == seen).count();
    assert_eq!(losers, 49, "every other racer sees the winner's bytes");
    assert!(probe.swap(0, Some(b"other"), None).await == seen, "the winner's bytes stay");
    left
}

async fn an_account_is_held_to_its_quota(probe: Probe<'_>) {
    let (small, large) = (&b"a"[..], &[0; 10_000][..]);
    let ada = Probe { quota: (2, 10_000), ..probe };
    let bob = Probe { account: "another", ..ada };
    ada.fill(0, Swapped::Done, "an account starts with room").await;
    let grown = ada.swap(0, Some(small), Some((large, DAY))).await;
    assert_eq!(grown, Swapped::Done, "a quota stops no replacement");
    ada.fill(1, Swapped::OverQuota, "an account's bytes are limited").await;
    bob.fill(1, Swapped::Done, "accounts are apart").await;
    ada.swap(0, Some(large), Some((small, DAY))).await;
    ada.fill(1, Swapped::Done, "replaced bytes are given back").await;
    ada.fill(2, Swapped::OverQuota, "an account's keys are limited").await;
    ada.swap(0, Some(small), None).await;
    ada.fill(2, Swapped::Done, "a removed key is given back").await;
    ada.swap(1, Some(small), Some((large, MOMENT))).await;
    ada.outlive(1).await;
    ada.fill(3, Swapped::Done, "an expired key is given back").await;
    for (who, n) in [(ada, 2), (ada, 3), (bob, 1)] {
        who.swap(n, Some(small), None).await;
    }
}

async fn a_walk_meets_every_slot(probe: Probe<'_>) {
    let value: Vec<u8> = (0..100).collect();
    join_all((0..30).map(|n| probe.swap(n, None, Some((&value, DAY))))).await;
    let (mut unmet, mut from) = ((0..30).map(|n| probe.slot(n)).collect::<Vec<_>>(), None);
    while let Some(page) = probe.store.list(from).await.expect("the store answers") {
        for (slot, start) in page.slots {
            assert!(start.starts_with(&value[..Page::START]), "a list has each value's start");
            unmet.retain(|other| *other != slot);
        }
        from = page.next;
        if from.is_none() {
            assert_eq!(unmet, [], "a walk meets every slot");
            break;
        }
    }
    join_all((0..30).map(|n| probe.swap(n, Some(&value), None))).await;
}

async fn a_full_store_refuses_new_keys_and_evicts_none(probe: Probe<'_>) {
    for n in 0..3 {
        probe.fill(n, Swapped::Done, "there is room up to the limit").await;
    }
    probe.fill(3, Swapped::Full, "there is none beyond it").await;
    for n in 0..3 {
        assert_eq!(probe.swap(n, None, Some((b"b", DAY))).await, found(b"a"), "none is evicted");
        let replaced = probe.swap(n, Some(b"a"), Some((b"b", DAY))).await;
        assert_eq!(replaced, Swapped::Done, "a full store still replaces");
    }
    probe.swap(0, Some(b"b"), Some((b"b", MOMENT))).await;
    probe.outlive(0).await;
    probe.fill(3, Swapped::Done, "expiry makes room").await;
    for (n, value) in [(1, b"b"), (2, b"b"), (3, b"a")] {
        probe.swap(n, Some(value), None).await;
    }
}

async fn expired_keys_are_absent_and_reclaimed(probe: Probe<'_>) {
    // Long enough to be replaced in time on any machine, or else the suite starts it again.
    let mut first = MOMENT;
    while {
        probe.swap(100, None, Some((b"a", first))).await;
        probe.swap(100, Some(b"a"), Some((b"kept", DAY))).await != Swapped::Done
    } {
        first *= 2;
        assert!(first < 1000 * MOMENT, "a key lives for its retention");
    }
    join_all((0..40).map(|n| probe.swap(n, None, Some((b"a", first))))).await;
    for n in 0..40 {
        probe.outlive(n).await;
    }
    assert_eq!(probe.swap(0, Some(b"a"), None).await, Swapped::Found(None), "expired is absent");
    assert_eq!(probe.read(100).await, found(b"kept"), "a swap sets a new expiry");

    probe.swap(100, Some(b"kept"), None).await;
    join_all((50..90).map(|n| probe.swap(n, None, Some((b"a", first))))).await;
    tokio::time::sleep(first + MOMENT).await;
    for n in 0..20 {
        assert_eq!(probe.swap(n, None, Some((b"b", DAY))).await, Swapped::Done, "a slot is reused");
    }
    probe.comes_to_hold(20, "expired keys are reclaimed faster than new ones come").await;
    join_all((0..20).map(|n| probe.swap(n, Some(b"b"), None))).await;
}

async fn comes_to<T: Debug + PartialEq, F: Future<Output = T>>(
    wanted: T,
    rule: &str,
    look: impl Fn() -> F,
) {
    for _ in 0..LAG {
        if look().await == wanted {
            return;
        }
        tokio::time::sleep(MOMENT).await;
    }
    assert_eq!(look().await, wanted, "{rule}");
}

fn found(bytes: &[u8]) -> Swapped {
    Swapped::Found(Some(Bytes::copy_from_slice(bytes)))
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    store: &'a dyn Store,
    account: &'a str,
    max_keys: u64,
    /// The account's most keys and bytes.
    quota: (u64, u64),
}

impl Probe<'_> {
    fn slot(self, number: usize) -> Slot {
        Slot::item(self.account, &Key::derive(number).expect("a number is a key"))
    }

    async fn swap(
        self,
        slot: usize,
        expected: Option<&[u8]>,
        new: Option<(&[u8], Duration)>,
    ) -> Swapped {
        let swap = Swap {
            slot: self.slot(slot),
            expected: expected.map(Bytes::copy_from_slice),
            new: new.map(|(bytes, retention)| (Bytes::copy_from_slice(bytes), retention)),
            now: SystemTime::now().into(),
            max_keys: self.max_keys,
            max_account_keys: self.quota.0,
            max_account_bytes: self.quota.1,
        };
        self.store.swap(swap).await.expect("the store answers")
    }

    async fn read(self, slot: usize) -> Swapped {
        self.swap(slot, None, None).await
    }

    async fn held(self) -> u64 {
        self.store.held().await.expect("the store answers")
    }

    async fn comes_to_hold(self, keys: u64, rule: &str) {
        comes_to(keys, rule, || self.held()).await;
    }

    /// Tries to put `a` into an empty slot until that gives `result`.
    async fn fill(self, slot: usize, result: Swapped, rule: &str) {
        let fill = || async {
            let swapped = self.swap(slot, None, Some((b"a", DAY))).await;
            if swapped == Swapped::Done && result != Swapped::Done {
                self.swap(slot, Some(b"a"), None).await;
            }
            swapped
        };
        comes_to(result.clone(), rule, fill).await;
    }

    async fn outlive(self, slot: usize) {
        for _ in 0..1000 {
            if self.read(slot).await == Swapped::Done {
                return;
            }
            tokio::time::sleep(MOMENT).await;
        }
        panic!("a key expires");
    }
}
