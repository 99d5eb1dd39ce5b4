//! What carries from one call of a device to the next, and through deep sleep.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redrive::Effect::{NotApplied, Unknown};
use redrive::{
    Action, Answer, Call, Checkpoint, CheckpointError, Effect, Elapsed, Failure, Identity, Jitter,
    Millis, OtherWrite, Outcome, Policy, Reason, Safety, Tick, Uplink,
};

const EXACT: Policy = Policy::DEVICE.jitter(Jitter::None);
const REFUSED: Outcome = Outcome::transient(NotApplied);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Device {
    uplink: Uplink,
    now: Tick,
    sent: u32,
}

impl Device {
    /// Every attempt of the call meets `outcome`.
    fn call(&mut self, policy: &Policy, safety: Safety, outcome: Outcome) -> Result<(), Failure> {
        let mut call = Call::new(policy, safety, self.sent);
        loop {
            match self.uplink.poll(&mut call, self.now) {
                Action::Send { attempt, .. } => {
                    self.sent += 1;
                    let _ = self.uplink.report(&mut call, attempt, outcome, self.now);
                }
                Action::Sleep(wait) => self.now = self.now.after(wait),
                Action::Done => return Ok(()),
                Action::GiveUp(failure) => return Err(failure),
            }
        }
    }

    fn read(&mut self, outcome: Outcome) -> Result<(), Failure> {
        self.call(&EXACT, Safety::Read, outcome)
    }

    fn held_for(&self) -> u32 {
        self.uplink.held_for(self.now).0 / 1000
    }

    fn sit_out(&mut self) {
        self.now = self.now.after(self.uplink.held_for(self.now));
    }
}

#[test]
fn the_backoff_grows_from_call_to_call_until_the_server_answers() {
    let mut device = Device::default();
    let mut fail = || {
        device.sit_out();
        (device.read(REFUSED).unwrap_err().attempts(), device.held_for())
    };
    let expected = [(3, 32), (1, 128), (1, 512), (1, 2048), (1, 3600), (1, 3600)];
    assert_eq!(expected.map(|_| fail()), expected);

    let held = device.read(Outcome::SUCCESS).unwrap_err();
    assert_eq!(
        (held.attempts(), held.reason(), held.effect()),
        (0, Reason::Overloaded, NotApplied)
    );
    device.sit_out();
    device.read(Outcome::permanent(NotApplied)).unwrap_err();
    assert_eq!((device.read(REFUSED).unwrap_err().attempts(), device.held_for()), (3, 32));
}

#[test]
fn a_short_hold_is_waited_out_even_if_it_follows_a_call_that_could_not_retry() {
    let mut device = Device::default();
    device.call(&EXACT, Safety::Once, Outcome::UNCLASSIFIED).unwrap_err();
    assert_eq!((device.read(Outcome::SUCCESS), device.now), (Ok(()), Tick(2000)));
}

#[test]
fn a_hint_holds_later_calls_for_at_most_about_a_day() {
    for (hint, held) in [(HOUR, 3600..=3960), (1000 * HOUR, 86_400..=95_040)] {
        let mut device = Device::default();
        device.read(Outcome::THROTTLED.with_hint(hint)).unwrap_err();
        assert!(held.contains(&device.held_for()));
        let next = device.read(Outcome::SUCCESS).unwrap_err();
        let left = Some(device.uplink.held_for(device.now).into());
        assert_eq!((next.reason(), next.hint(), device.sent), (Reason::HintTooLong, left, 1));
    }
}

#[test]
fn an_alarm_can_ignore_the_hold_and_its_failure_does_not_shorten_it() {
    let mut device = Device::default();
    device.read(Outcome::THROTTLED.with_hint(HOUR)).unwrap_err();
    let alarm = device.call(&EXACT.shared_pause(false), Safety::Read, REFUSED).unwrap_err();
    assert!(alarm.attempts() == 3 && device.held_for() > 3500);
}

#[test]
fn a_hold_that_was_sat_out_does_not_return_when_the_clock_wraps() {
    let mut device = Device::default();
    device.read(Outcome::THROTTLED.with_hint(HOUR)).unwrap_err();
    device.sit_out();
    device.read(Outcome::cancelled(Unknown)).unwrap_err();
    device.now = Tick(1);
    assert_eq!(device.held_for(), 0);
}

#[test]
fn retries_are_paid_from_the_budget() {
    let (mut device, constant) = (Device::default(), EXACT.growth(1.0));
    (0..20).for_each(|_| assert!(device.call(&constant, Safety::Read, REFUSED).is_err()));
    assert_eq!(device.sent, 20 + 10);
}

#[test]
fn the_preset_reads_dates_conflicts_and_a_first_copy_that_still_runs() {
    let policy = Policy::preset("device").unwrap();
    let dated = [
        ("date", "Fri, 15 Jan 2027 08:00:00 GMT"),
        ("retry-after", "Fri, 15 Jan 2027 09:00:00 GMT"),
    ];
    let running = policy.classify(Safety::Keyed, &Answer::new(409, &dated));
    assert_eq!((running.is_transient(), running.hint()), (true, Some(HOUR)));
    assert!(!policy.classify(Safety::Once, &Answer::new(409, &dated)).is_transient());

    let conflict = Answer::new(409, &dated).body(br#"{"error":{"code":"idempotency_conflict"}}"#);
    let failure = Device::default().read(policy.classify(Safety::Keyed, &conflict));
    assert_eq!(failure.unwrap_err().reason(), Reason::KeyConflict);
}

const ENTROPY: [u8; 16] = *b"sixteen bytes...";
const UPTIME: Duration = Duration::from_secs(1_000_000);

fn request(body: &str) -> Identity {
    Identity::new(None, &[b"POST", b"http://hub.test/", body.as_bytes()])
}

fn own(key: &str) -> Identity {
    Identity::new(Some(key.as_bytes()), &[])
}

/// A keyed call with a generated key that met a 503 with a hint of an hour.
fn put_off() -> Checkpoint {
    let (mut uplink, mut call) = (Uplink::new(), Call::new(&EXACT, Safety::Keyed, 7));
    let _ = uplink.poll(&mut call, Tick(0));
    let _ = uplink.report(&mut call, 1, Outcome::UNCLASSIFIED.with_hint(HOUR), Tick(500));
    uplink.keep(&call, request("a"), Some(ENTROPY), Tick(500));
    uplink.checkpoint(Tick(1000)).at(UPTIME)
}

#[test]
fn version_1_opens() {
    let bytes = include_bytes!("fixtures/checkpoint-v1.bin");
    let checkpoint = Checkpoint::from_bytes(bytes).unwrap();
    assert_eq!(Checkpoint::from_bytes(&checkpoint.to_bytes()).as_ref(), Ok(&checkpoint));

    let goes_on = |hours: u32| {
        let mut uplink = checkpoint.restore(Elapsed::Uptime(UPTIME + hours * HOUR), Tick(9));
        let mut call = Call::new(&EXACT, Safety::Keyed, 0);
        assert_eq!(
            (uplink.resume(&mut call, request("a"), Tick(9)), call.effect()),
            (Ok(Some(ENTROPY)), Unknown)
        );
        match uplink.poll(&mut call, Tick(9)) {
            Action::GiveUp(failure) => Err(failure.reason()),
            action => Ok(action),
        }
    };
    assert_eq!(goes_on(0), Err(Reason::HintTooLong));
    assert_eq!(goes_on(2), Ok(Action::Send { attempt: 2, timeout: Millis(180_000) }));
    assert_eq!(goes_on(23), Err(Reason::KeyExpired));
}

/// What a new call inherits from the checkpoint in `bytes`.
fn inherited(bytes: &[u8], safety: Safety, identity: Identity) -> Result<Effect, OtherWrite> {
    let uplink = Checkpoint::from_bytes(bytes).unwrap().restore(Elapsed::Slept(HOUR), Tick(0));
    let mut call = Call::new(&EXACT, safety, 0);
    uplink.resume(&mut call, identity, Tick(0)).map(|_| call.effect())
}

#[test]
fn version_1_opens_with_the_callers_own_key_or_with_none() {
    let keyed = include_bytes!("fixtures/checkpoint-v1-own-key.bin");
    assert_eq!(inherited(keyed, Safety::Keyed, own("reading-7")), Ok(Unknown));
    assert_eq!(inherited(keyed, Safety::Keyed, request("a")), Ok(NotApplied));
    let once = include_bytes!("fixtures/checkpoint-v1-no-key.bin");
    assert_eq!(inherited(once, Safety::Once, request("a")), Ok(Unknown));
    assert_eq!(inherited(once, Safety::Keyed, request("a")), Err(OtherWrite));
}

#[test]
fn version_2_opens() {
    let bytes = include_bytes!("fixtures/checkpoint-v2.bin");
    assert_eq!(&Checkpoint::from_bytes(bytes).unwrap().to_bytes(), bytes);
    assert_eq!(inherited(bytes, Safety::Keyed, request("a")), Ok(Unknown));
    assert_eq!(inherited(bytes, Safety::Keyed, request("b")), Err(OtherWrite));
}

#[test]
fn a_counter_that_started_again_or_was_never_noted_tells_no_time() {
    let unknown = put_off().restore(Elapsed::Unknown, Tick(0));
    assert_eq!(put_off().restore(Elapsed::Uptime(HOUR), Tick(0)), unknown);
    let unstamped = put_off().restore(Elapsed::Slept(Duration::ZERO), Tick(0)).checkpoint(Tick(0));
    assert_eq!(unstamped.restore(Elapsed::Uptime(UPTIME), Tick(0)), unknown);
}

#[test]
fn each_boot_after_an_unknown_time_shortens_a_hold_until_it_is_over() {
    let boot = |uplink: &Uplink| uplink.checkpoint(Tick(0)).restore(Elapsed::Unknown, Tick(0));
    let boots =
        std::iter::successors(Some(put_off().restore(Elapsed::Unknown, Tick(0))), |uplink| {
            Some(boot(uplink))
        });
    let holds: Vec<_> = boots.map(|uplink| uplink.held_for(Tick(0)).0).take(60).collect();
    assert!(holds.windows(2).all(|pair| pair[1] < pair[0] || pair[1] == 0), "{holds:?}");
    assert!(holds[30] > 30_000 && holds[59] == 0, "{holds:?}");
}

#[test]
fn damage_is_refused_and_a_newer_version_is_named() {
    let bytes = put_off().to_bytes();
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes;
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Checkpoint::from_bytes(&damaged).is_err(), "bit {bit}");
    }
    for damaged in [&bytes[..55], &[], &[0; 128], &[0xff; 128]] {
        assert_eq!(Checkpoint::from_bytes(damaged), Err(CheckpointError::Damaged));
    }
    assert_eq!(Checkpoint::from_bytes(b"rd\x03"), Err(CheckpointError::NewerVersion(3)));
    assert_eq!(Checkpoint::from_bytes(&[&bytes[..], &[0xff; 72]].concat()), Ok(put_off()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn deep_sleep_changes_nothing(calls in prop::collection::vec((0..4usize, 0..4_000_000u32), 1..30)) {
        let outcomes = [Outcome::SUCCESS, REFUSED, Outcome::UNCLASSIFIED, REFUSED.with_hint(HOUR)];
        let (mut awake, mut sleeper) = (Device::default(), Device::default());
        for (outcome, gap) in calls {
            prop_assert_eq!(awake.read(outcomes[outcome]), sleeper.read(outcomes[outcome]));
            awake.now = awake.now.after(Millis(gap));
            let stored = Checkpoint::from_bytes(&sleeper.uplink.checkpoint(sleeper.now).to_bytes());
            sleeper.now = Tick(0);
            sleeper.uplink = stored.unwrap().restore(Elapsed::Slept(Millis(gap).into()), Tick(0));
        }
    }
}

/// A call of one attempt that met `outcome`.
fn ended(uplink: &mut Uplink, safety: Safety, outcome: Outcome) -> Call {
    let mut call = Call::new(&EXACT.retries(0), safety, 7);
    assert!(matches!(uplink.poll(&mut call, Tick(0)), Action::Send { .. }));
    let _ = uplink.report(&mut call, 1, outcome, Tick(0));
    call
}

#[test]
fn a_device_is_told_to_try_again_only_where_that_is_safe_and_useful() {
    let lost = Outcome::transient(Unknown);
    for (safety, outcome, is_kept, again) in [
        (Safety::Read, lost, false, true),
        (Safety::Read, Outcome::permanent(NotApplied), false, false),
        (Safety::Keyed, lost, true, true),
        (Safety::Keyed, lost, false, false),
        (Safety::Keyed, REFUSED, false, true),
        (Safety::Once, REFUSED, false, true),
        (Safety::Once, Outcome::cancelled(Unknown), true, false),
    ] {
        let mut uplink = Uplink::new();
        let call = ended(&mut uplink, safety, outcome);
        let wait = uplink.retry_in(&call, is_kept, Tick(0));
        assert_eq!(wait, again.then_some(Millis(2000)), "{safety:?} after {outcome:?}");
    }
}

#[test]
fn a_write_whose_server_stayed_silent_keeps_its_key_for_a_later_try() {
    let (mut uplink, late) = (Uplink::new(), Tick(600_000));
    let mut call = Call::new(&Policy::DEFAULT, Safety::Keyed, 7);
    let _ = uplink.poll(&mut call, Tick(0));
    let Action::GiveUp(failure) = uplink.poll(&mut call, late) else { panic!() };
    assert_eq!(failure.reason(), Reason::Silent);
    uplink.keep(&call, request("a"), Some([7; 16]), late);

    let mut next = Call::new(&Policy::DEFAULT, Safety::Keyed, 8);
    assert_eq!(uplink.resume(&mut next, request("a"), late), Ok(Some([7; 16])));
}

#[test]
fn a_write_is_kept_until_it_ends_and_a_refused_one_only_under_its_own_key() {
    let (lost, refused) = (Outcome::transient(Unknown), Outcome::permanent(Unknown));
    for (safety, outcome, key, is_kept) in [
        (Safety::Keyed, lost, None, true),
        (Safety::Read, lost, None, false),
        (Safety::Keyed, refused, None, false),
        (Safety::Keyed, refused, Some(&b"k"[..]), true),
        (Safety::Keyed, Outcome::SUCCESS, None, false),
        (Safety::Once, Outcome::SUCCESS, Some(&b"k"[..]), false),
    ] {
        let mut uplink = Uplink::new();
        let call = ended(&mut uplink, safety, outcome);
        uplink.keep(&call, Identity::new(key, &[]), None, Tick(0));
        assert_eq!(uplink.abandon(), is_kept.then_some(Unknown), "{safety:?} after {outcome:?}");
        assert_eq!(uplink.abandon(), None);
    }
}

#[test]
fn only_a_call_with_the_same_safety_and_key_goes_on_from_the_one_that_was_kept() {
    let mut uplink = Uplink::new();
    let call = ended(&mut uplink, Safety::Keyed, Outcome::transient(Unknown));
    uplink.keep(&call, own("a"), None, Tick(0));
    let effect = |(safety, key): (Safety, &[u8; 1])| {
        let mut call = Call::new(&EXACT, safety, 7);
        uplink.resume(&mut call, Identity::new(Some(key), &[]), Tick(0)).unwrap();
        call.effect()
    };
    let calls = [(Safety::Keyed, b"a"), (Safety::Keyed, b"b"), (Safety::Once, b"a")];
    assert_eq!(calls.map(effect), [Unknown, NotApplied, NotApplied]);
}

#[test]
fn another_write_takes_the_place_of_the_kept_one_only_if_that_cannot_cause_a_duplicate() {
    let lost = Outcome::transient(Unknown);
    for (safety, outcome, kept, next) in [
        (Safety::Keyed, lost, request("a"), Err(OtherWrite)),
        (Safety::Once, Outcome::cancelled(Unknown), request("a"), Err(OtherWrite)),
        (Safety::Keyed, REFUSED, request("a"), Ok(NotApplied)),
        (Safety::Keyed, lost, own("a"), Err(OtherWrite)),
        (Safety::Keyed, REFUSED, own("a"), Ok(NotApplied)),
        (Safety::Keyed, Outcome::SUCCESS, own("a"), Ok(NotApplied)),
        (Safety::Repeatable, lost, request("a"), Ok(NotApplied)),
    ] {
        let mut uplink = Uplink::new();
        let call = ended(&mut uplink, safety, outcome);
        uplink.keep(&call, kept, None, Tick(0));
        let bytes = uplink.checkpoint(Tick(0)).to_bytes();
        assert_eq!(inherited(&bytes, safety, request("b")), next, "{safety:?} after {outcome:?}");
        assert_eq!(inherited(&bytes, Safety::Keyed, own("b")), Ok(NotApplied));
        assert_eq!(inherited(&bytes, Safety::Read, request("b")), Ok(NotApplied));
    }
}

#[test]
fn a_write_with_its_own_key_makes_room_for_any_other_if_keys_never_expire() {
    let (mut uplink, mut call) =
        (Uplink::new(), Call::new(&EXACT.keys_never_expire(), Safety::Keyed, 7));
    let _ = uplink.poll(&mut call, Tick(0));
    uplink.keep(&call, own("a"), None, Tick(0));
    let bytes = uplink.checkpoint(Tick(0)).to_bytes();
    assert_eq!(inherited(&bytes, Safety::Keyed, request("b")), Ok(NotApplied));
}

#[test]
fn a_key_that_was_kept_for_ever_is_not_trusted_under_a_policy_whose_keys_expire() {
    let (mut uplink, mut call) =
        (Uplink::new(), Call::new(&EXACT.keys_never_expire(), Safety::Keyed, 7));
    let _ = uplink.poll(&mut call, Tick(0));
    uplink.keep(&call, own("a"), None, Tick(0));
    let (mut again, later) = (Call::new(&EXACT, Safety::Keyed, 8), Tick(2 * 86_400_000));
    uplink.resume(&mut again, own("a"), later).unwrap();
    let Action::GiveUp(failure) = uplink.poll(&mut again, later) else { panic!() };
    assert_eq!((failure.reason(), failure.effect()), (Reason::KeyExpired, Unknown));
}

#[test]
fn a_write_that_succeeded_is_not_sent_again_under_its_own_key_once_that_has_expired() {
    let mut uplink = Uplink::new();
    let call = ended(&mut uplink, Safety::Keyed, Outcome::SUCCESS);
    uplink.keep(&call, own("a"), None, Tick(0));
    let (mut again, later) = (Call::new(&EXACT, Safety::Keyed, 8), Tick(2 * 86_400_000));
    uplink.resume(&mut again, own("a"), later).unwrap();
    let Action::GiveUp(failure) = uplink.poll(&mut again, later) else { panic!() };
    assert_eq!((failure.reason(), failure.effect()), (Reason::KeyExpired, Effect::Applied));
}

#[test]
fn an_uptime_counter_tells_how_much_of_a_hold_has_passed() {
    let mut uplink = Uplink::new();
    ended(&mut uplink, Safety::Read, REFUSED);
    let stored = uplink.checkpoint(Tick(0)).at(HOUR).to_bytes();
    let woken = Elapsed::Uptime(HOUR + Duration::from_millis(500));
    let uplink = Checkpoint::from_bytes(&stored).unwrap().restore(woken, Tick(9));
    assert_eq!(uplink.held_for(Tick(9)), Millis(1500));
}

#[test]
fn a_call_that_went_through_no_uplink_is_still_told_to_sit_out_its_hint() {
    let mut call = Call::new(&EXACT, Safety::Read, 7);
    let _ = call.poll(Tick(0));
    let _ = call.report(1, REFUSED.with_hint(HOUR), Tick(0));
    assert_eq!(Uplink::new().retry_in(&call, false, Tick(0)), Some(HOUR.into()));
}
