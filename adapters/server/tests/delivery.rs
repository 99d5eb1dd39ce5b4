//! Delivery over two providers, in virtual time.

use std::time::Duration;

use redrive::{Answer, Effect, Key, Outcome, Policy, Reason, Safety, UnixTime};
use redrive_server::delivery::{Delivery, Provider, Resolution, Rules, Status, Step};

const START: i64 = 1_800_000_000_000;
const HOUR: i64 = 3_600_000;
const REFUSED: Outcome = Outcome::transient(Effect::NotApplied);
const LOST: Outcome = Outcome::transient(Effect::Unknown);

fn status(status: u16, headers: &[(&str, &str)], body: &str) -> Outcome {
    Policy::DEFAULT.classify(Safety::Keyed, &Answer::new(status, headers).body(body.as_bytes()))
}

fn unauthorized() -> Outcome {
    status(401, &[], "")
}

struct Trip {
    rules: Rules,
    delivery: Delivery,
    step: Option<Step>,
    now: i64,
    /// The first letter of each attempt's provider.
    route: String,
    times: Vec<i64>,
}

impl Trip {
    /// Providers `a` and `b`, with two attempts a visit.
    fn new(safety: Safety) -> Self {
        let policy = Policy::DEFAULT.retries(1);
        let rules =
            Rules::new(["a", "b"].map(|name| Provider { policy, ..Provider::new(name, safety) }));
        let delivery = Delivery::new(Key::new("m1").unwrap(), UnixTime::from_millis(START), 7);
        Self { rules, delivery, step: None, now: START, route: String::new(), times: Vec::new() }
    }

    /// Waits until an attempt begins, unless the delivery ends.
    fn begin(&mut self) -> Option<u32> {
        for _ in 0..1000 {
            let now = UnixTime::from_millis(self.now);
            match self.step.take().unwrap_or_else(|| self.delivery.poll(&self.rules, now)) {
                Step::Send { provider, attempt, .. } => {
                    self.route += &self.rules.providers[provider].name;
                    self.times.push(self.now - START);
                    return Some(attempt);
                }
                Step::WaitUntil(time) => self.now = time.as_millis(),
                Step::End => return None,
            }
        }
        panic!("it neither sends nor ends");
    }

    fn meets(mut self, outcomes: impl IntoIterator<Item = Outcome>) -> Self {
        for outcome in outcomes {
            let Some(attempt) = self.begin() else { break };
            let now = UnixTime::from_millis(self.now);
            self.step = Some(self.delivery.report(&self.rules, attempt, outcome, now));
        }
        self
    }

    fn restarts_after(mut self, millis: i64) -> Self {
        self.delivery = serde_json::from_str(&self.json()).unwrap();
        Self { step: None, now: self.now + millis, ..self }
    }

    fn json(&self) -> String {
        serde_json::to_string_pretty(&self.delivery).unwrap()
    }

    fn ended(&self) -> (&str, Status<'_>) {
        (&self.route, self.delivery.status())
    }
}

fn keyed() -> Trip {
    Trip::new(Safety::Keyed)
}

fn delivered(provider: &str) -> Status<'_> {
    Status::Delivered { provider }
}

fn unknown(reason: Reason) -> Status<'static> {
    Status::Unknown { provider: "a", reason }
}

#[test]
fn a_transient_error_is_retried_at_the_same_provider_after_a_backoff() {
    let trip = keyed().meets([status(503, &[], ""), Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("aa", delivered("a")));
    assert!((150..=300).contains(&trip.times[1]));
}

#[test]
fn an_authentication_or_permanent_error_moves_to_the_backup_at_once() {
    for error in [unauthorized(), status(422, &[], ""), Outcome::REJECTED] {
        let trip = keyed().meets([error, Outcome::SUCCESS]);
        assert_eq!((trip.ended(), trip.now), (("ab", delivered("b")), START));
    }
}

#[test]
fn when_every_provider_is_down_the_message_is_held_and_the_first_is_tried_first_again() {
    let trip = keyed().meets([REFUSED; 4]);
    let Status::Held { provider: None, until, reason } = trip.delivery.status() else { panic!() };
    assert!((15_000..=30_000).contains(&(until.as_millis() - trip.now)));
    assert_eq!(reason, Some(Reason::AttemptsExhausted));
    assert_eq!(trip.restarts_after(1).meets([Outcome::SUCCESS]).ended(), ("aabba", delivered("a")));
}

#[test]
fn holds_grow_to_their_cap_and_end_at_the_stated_age() {
    let trip = keyed().meets([unauthorized(); 1000]);
    let longest = trip.times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    assert!((HOUR / 8..=HOUR / 4).contains(&longest));
    assert!((24 * HOUR - HOUR / 4..24 * HOUR).contains(trip.times.last().unwrap()));
    assert_eq!(
        (trip.delivery.status(), trip.delivery.effect()),
        (Status::Expired, Effect::NotApplied)
    );
}

#[test]
fn a_message_that_aged_while_the_process_was_down_is_not_sent() {
    let mut trip = keyed();
    trip.rules.max_age = Duration::from_secs(10);
    let trip = trip.meets([REFUSED]).restarts_after(10_000).meets([Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("a", Status::Expired));
}

#[test]
fn a_401_after_a_lost_answer_does_not_fail_over() {
    let trip = keyed().meets([LOST, unauthorized()]);
    assert!(matches!(trip.delivery.status(), Status::Held { provider: Some("a"), .. }));
    assert_eq!(trip.delivery.effect(), Effect::Unknown);
    let trip = trip.restarts_after(0).meets([unauthorized(), REFUSED, REFUSED, Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("aaaaaa", delivered("a")));
}

#[test]
fn an_attempt_in_flight_at_a_crash_ties_the_message_to_its_provider() {
    let mut trip = keyed();
    trip.begin();
    trip.rules.providers.reverse();
    let trip = trip.restarts_after(HOUR).meets([unauthorized(), Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("aaa", delivered("a")));
}

#[test]
fn a_message_in_doubt_never_goes_elsewhere_when_its_provider_is_removed() {
    for (first, ending) in
        [(LOST, ("a", unknown(Reason::Deadline))), (REFUSED, ("ab", delivered("b")))]
    {
        let mut trip = keyed().meets([first]).restarts_after(0);
        trip.rules.providers.remove(0);
        assert_eq!(trip.meets([Outcome::SUCCESS]).ended(), ending);
    }
}

#[test]
fn the_key_s_age_runs_from_the_first_doubt_through_every_hold() {
    let trip = keyed().meets([LOST]).meets([REFUSED; 1000]);
    assert_eq!(trip.delivery.status(), unknown(Reason::KeyExpired));
    assert!((22 * HOUR..23 * HOUR).contains(trip.times.last().unwrap()));
    assert!(!trip.route.contains('b'));
}

#[test]
fn a_key_that_ages_in_the_middle_of_a_later_visit_is_not_sent_again() {
    let trip = keyed().meets([LOST, REFUSED]).restarts_after(23 * HOUR - 1000).meets([REFUSED]);
    let trip = trip.restarts_after(1000).meets([Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("aaa", unknown(Reason::KeyExpired)));
}

#[test]
fn a_key_of_unknown_age_is_not_trusted() {
    let trip = keyed().meets([LOST]).restarts_after(-HOUR).meets([Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("a", unknown(Reason::KeyExpired)));
}

#[test]
fn a_provider_that_ignores_keys_gets_no_second_copy() {
    let trip = Trip::new(Safety::Once).meets([REFUSED, LOST, Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("aa", unknown(Reason::UnsafeToRepeat)));
}

#[test]
fn a_provider_that_has_learnt_keys_since_the_attempt_gets_no_second_copy() {
    let mut trip = Trip::new(Safety::Once);
    trip.begin();
    trip.rules = keyed().rules;
    let trip = trip.restarts_after(0).meets([Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("a", unknown(Reason::UnsafeToRepeat)));
}

#[test]
fn a_key_conflict_never_fails_over() {
    let conflict = status(409, &[], r#"{"error": {"code": "idempotency_conflict"}}"#);
    let trip = keyed().meets([conflict, Outcome::SUCCESS]);
    assert_eq!(trip.ended(), ("a", unknown(Reason::KeyConflict)));
}

#[test]
fn a_success_whose_body_broke_is_a_delivery() {
    for safety in [Safety::Keyed, Safety::Once] {
        let trip = Trip::new(safety).meets([Outcome::transient(Effect::Applied), REFUSED]);
        assert_eq!(trip.ended(), ("a", delivered("a")));
    }
}

#[test]
fn a_provider_that_asks_for_a_long_wait_is_left_alone_while_the_others_are_tried() {
    let throttled = status(429, &[("retry-after", "3600")], "");
    let trip = keyed().meets([throttled]).meets([unauthorized(); 40]);
    let back = trip.route[1..].find('a').unwrap() + 1;
    assert!(back > 5 && (HOUR..2 * HOUR).contains(&trip.times[back]));
}

#[test]
fn a_stale_or_repeated_report_changes_nothing() {
    let mut trip = keyed().meets([unauthorized()]);
    assert_eq!(trip.begin(), Some(2));
    let before = trip.json();
    let step = trip.delivery.report(&trip.rules, 1, Outcome::SUCCESS, UnixTime::from_millis(START));
    assert_eq!(
        (step, trip.json()),
        (Step::WaitUntil(UnixTime::from_millis(START + 30_000)), before)
    );
}

#[test]
fn no_setting_makes_a_hold_shorter_than_half_a_second() {
    let mut trip = keyed();
    trip.rules = Rules { first_hold: Duration::ZERO, longest_hold: Duration::ZERO, ..trip.rules };
    let mut trip = trip.meets([unauthorized(); 40]);
    assert!(trip.times.windows(3).all(|round| round[2] - round[0] >= 500));
    trip.rules.providers.clear();
    let step = trip.delivery.poll(&trip.rules, UnixTime::from_millis(trip.now + 1000));
    assert!(matches!(step, Step::WaitUntil(time) if time.as_millis() >= trip.now + 1500));
}

#[test]
fn a_provider_that_has_dropped_keys_since_the_attempt_gets_no_second_copy() {
    let in_flight = || {
        let mut trip = keyed();
        trip.begin();
        trip.restarts_after(0)
    };
    let held = keyed().meets([LOST, LOST]);
    for (mut trip, route) in [(in_flight(), "a"), (keyed().meets([LOST]), "a"), (held, "aa")] {
        trip.rules.providers[0].safety = Safety::Once;
        assert_eq!(
            trip.meets([Outcome::SUCCESS]).ended(),
            (route, unknown(Reason::UnsafeToRepeat))
        );
    }
    let mut trip = in_flight().restarts_after(60_000);
    trip.rules.providers[0].policy = Policy::DEFAULT.key_lifetime(Duration::from_secs(30));
    assert_eq!(trip.meets([Outcome::SUCCESS]).ended(), ("a", unknown(Reason::KeyExpired)));
}

#[test]
fn an_attempt_made_while_keys_were_ignored_is_never_repeated() {
    let mut trip = keyed().meets([REFUSED]);
    trip.rules.providers[0].safety = Safety::Once;
    trip.begin();
    let trip = Trip { rules: keyed().rules, ..trip }.restarts_after(0);
    assert_eq!(trip.meets([Outcome::SUCCESS]).ended(), ("aa", unknown(Reason::UnsafeToRepeat)));

    let mut trip = Trip::new(Safety::Once);
    trip.begin();
    _ = trip.delivery.poll(&Rules::new([]), UnixTime::from_millis(START));
    let trip = Trip { rules: keyed().rules, ..trip };
    assert_eq!(trip.meets([Outcome::SUCCESS]).ended(), ("a", unknown(Reason::UnsafeToRepeat)));
}

#[test]
fn a_message_that_every_provider_refuses_for_good_has_failed() {
    let invalid = status(422, &[], "");
    let trip = keyed().meets([invalid; 9]);
    assert_eq!(
        (trip.ended(), trip.delivery.effect()),
        (("ab", Status::Failed), Effect::NotApplied)
    );
    let trip = keyed().meets([invalid, unauthorized()]).restarts_after(0);
    assert_eq!(trip.meets([unauthorized(), invalid, invalid]).ended(), ("abbb", Status::Failed));
    let trip = keyed().meets([LOST]).meets([invalid; 9]);
    assert_eq!(trip.ended(), ("aa", unknown(Reason::NotRetryable)));
}

fn answer(status: u16, body: Option<&str>) -> Outcome {
    let (provider, headers) = (Provider::new("a", Safety::Keyed), [("server", "a")]);
    provider.classify(status, &headers, body.map(str::as_bytes), UnixTime::from_millis(START))
}

#[test]
fn an_error_about_the_account_or_the_address_is_held() {
    for (statuses, ending) in
        [(&[400, 413, 422][..], "failed"), (&[307, 401, 402, 403, 404], "held")]
    {
        for &status in statuses {
            let trip = keyed().meets([answer(status, Some("")); 2]);
            assert_eq!((&*trip.route, trip.delivery.status().as_str()), ("ab", ending), "{status}");
        }
    }
}

#[test]
fn an_error_whose_body_was_not_seen_to_its_end_does_not_fail_over() {
    let conflict = r#"{"error": {"code": "idempotency_key_reuse"}}"#;
    let padded = |length: usize| " ".repeat(length - conflict.len()) + conflict;
    let trip = keyed().meets([answer(422, Some(&padded(Provider::MAX_ERROR_BODY))), LOST]);
    assert_eq!(trip.ended(), ("a", unknown(Reason::KeyConflict)));
    for body in [None, Some(&*padded(Provider::MAX_ERROR_BODY + 20))] {
        let trip = keyed().meets([answer(422, body), answer(200, body)]);
        assert_eq!(trip.ended(), ("aa", delivered("a")));
    }
}

#[test]
fn a_status_that_the_provider_declares_not_applied_lets_the_message_move_on() {
    let plain = Provider::new("a", Safety::Once);
    let declared = plain.clone().not_applied(&[429, 503]);
    for status in [429, 503] {
        let ending = |provider: &Provider| {
            let now = UnixTime::from_millis(START);
            let outcome = provider.classify(status, &[("server", "a")], Some(b""), now);
            Trip::new(Safety::Once).meets([outcome, outcome, Outcome::SUCCESS])
        };
        assert_eq!(ending(&plain).ended(), ("a", unknown(Reason::UnsafeToRepeat)));
        assert_eq!(ending(&declared).ended(), ("aab", delivered("b")));
    }
}

#[test]
fn its_owner_can_settle_an_unknown_message_and_no_other() {
    let resolved = |mut trip: Trip, resolution| {
        trip = trip.restarts_after(48 * HOUR);
        let now = UnixTime::from_millis(trip.now);
        assert!(trip.delivery.resolve(resolution, now) && !trip.delivery.resolve(resolution, now));
        trip.restarts_after(0).meets([unauthorized(), Outcome::SUCCESS])
    };
    let keyless = || Trip::new(Safety::Once).meets([LOST]);
    assert_eq!(resolved(keyless(), Resolution::Delivered).ended(), ("a", delivered("a")));
    assert_eq!(resolved(keyless(), Resolution::Requeue).ended(), ("aab", delivered("b")));
    let in_doubt = || keyed().meets([LOST, status(422, &[], "")]);
    assert_eq!(resolved(in_doubt(), Resolution::Requeue).ended(), ("aaab", delivered("b")));
    let failed = resolved(in_doubt(), Resolution::Failed).delivery;
    assert_eq!((failed.status(), failed.effect()), (Status::Failed, Effect::NotApplied));

    let mut held = keyed().meets([LOST, LOST]);
    let before = held.json();
    assert!(!held.delivery.resolve(Resolution::Requeue, UnixTime::from_millis(START)));
    assert_eq!(held.json(), before);
}

#[test]
fn a_delivery_that_was_stored_in_any_stage_goes_on_from_there() {
    let endings = [
        ("ab", delivered("b")),
        ("aa", delivered("a")),
        ("aa", delivered("a")),
        ("", unknown(Reason::UnsafeToRepeat)),
        ("", delivered("b")),
        ("", Status::Failed),
    ];
    let stored: Vec<_> = include_str!("fixtures/delivery-v1-stages.jsonl").lines().collect();
    assert_eq!(stored.len(), endings.len());
    for (json, ending) in stored.into_iter().zip(endings) {
        let trip = Trip { delivery: serde_json::from_str(json).unwrap(), ..keyed() };
        assert_eq!(serde_json::to_string(&trip.delivery).unwrap(), json);
        assert_eq!(trip.meets([unauthorized(), Outcome::SUCCESS]).ended(), ending);
    }
}

/// In flight at `b`, in its second round, after `a` asked for an hour and `b` lost an answer.
const FIXTURE: &str = include_str!("fixtures/delivery-v1.json");

#[test]
fn the_first_format_resumes_in_json_and_in_postcard() {
    let from_json: Delivery = serde_json::from_str(FIXTURE).unwrap();
    let from_postcard =
        postcard::from_bytes(include_bytes!("fixtures/delivery-v1.postcard")).unwrap();
    for delivery in [from_json, from_postcard] {
        let trip = Trip { delivery, now: START + 2 * HOUR, ..keyed() };
        assert_eq!((trip.delivery.key().as_str(), trip.delivery.attempts()), ("m1", 4));
        assert_eq!(trip.meets([unauthorized(), Outcome::SUCCESS]).ended(), ("bb", delivered("b")));
    }
}

#[test]
fn a_newer_or_altered_delivery_is_a_clear_error() {
    for (from, to, cause) in [
        ("\"version\": 1", "\"version\": 2", "format 2, newer"),
        ("\"doubt\"", "\"debt\"", "damaged"),
        ("\"provider\": \"b\"", "\"provider\": \"a\"", "damaged"),
    ] {
        let error = serde_json::from_str::<Delivery>(&FIXTURE.replacen(from, to, 1)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
