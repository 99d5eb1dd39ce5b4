//! The pure rules, with no features.

use http::{HeaderMap, HeaderValue, StatusCode};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redrive::UnixTime;
use redrive::{Key, KeyError};
use redrive_server::ledger::*;

const RULES: Rules = Rules::DEFAULT;
const START: UnixTime = UnixTime::from_millis(1_000);
const LATE: UnixTime = UnixTime::from_millis(31_000);

fn claim(ticket: u8) -> Claim {
    Claim { fingerprint: Fingerprint::of(&[b"pay"]), ticket: Ticket([ticket; 16]) }
}

fn running(ticket: u8) -> Record {
    Record { claim: claim(ticket), state: State::Running { lease_ends: LATE } }
}

fn paid() -> Stored {
    Stored::new(StatusCode::CREATED, "paid")
}

fn answered(ticket: u8) -> Record {
    Record { claim: claim(ticket), state: State::Answered(paid()) }
}

fn key(values: &[&[u8]]) -> Result<Option<Key>, HeaderError> {
    let mut headers = HeaderMap::new();
    for value in values {
        headers.append(Key::HEADER, HeaderValue::from_bytes(value).unwrap());
    }
    key_of(&headers)
}

#[test]
fn a_lease_that_ends_puts_the_key_in_doubt_and_never_frees_it() {
    assert_eq!(RULES.reserve(None, claim(1), START), Admission::Run(running(1)));
    let copy = |now| RULES.reserve(Some(&running(1)), claim(2), now);
    assert_eq!(copy(UnixTime::from_millis(30_999)), Admission::Refuse(Refusal::Running));
    assert_eq!(copy(LATE), Admission::Refuse(Refusal::Abandoned(claim(1).ticket)));
}

#[test]
fn work_that_commits_with_its_record_frees_its_key_when_its_lease_ends() {
    let first = Record { claim: claim(1), state: State::Uncommitted { lease_ends: LATE } };
    assert_eq!(Record::decode(&first.encode()).as_ref(), Ok(&first));
    assert_eq!(RULES.reserve(Some(&first), claim(2), START), Admission::Refuse(Refusal::Running));
    assert_eq!(RULES.reserve(Some(&first), claim(2), LATE), RULES.reserve(None, claim(2), LATE));
    assert_eq!(RULES.finish(Some(&first), claim(1), &Verdict::NotApplied), Change::Remove);
    assert_eq!(first.in_doubt(LATE), None);
}

#[test]
fn another_request_conflicts_in_every_state() {
    let other = Claim { fingerprint: Fingerprint::of(&[b"refund"]), ..claim(2) };
    let states = [State::Unknown(None), State::NotStored(StatusCode::OK)];
    for state in [running(1).state, answered(1).state].into_iter().chain(states) {
        let found = Record { claim: claim(1), state };
        assert_eq!(RULES.reserve(Some(&found), other, START), Admission::Refuse(Refusal::Conflict));
    }
}

#[test]
fn a_late_step_touches_neither_another_run_nor_a_settled_one() {
    for found in [running(2), answered(2), answered(1)] {
        assert_eq!(RULES.renew(Some(&found), claim(1), LATE), Change::Keep);
        for verdict in [Verdict::NotApplied, Verdict::Answered(paid())] {
            assert_eq!(RULES.finish(Some(&found), claim(1), &verdict), Change::Keep);
        }
    }
}

#[test]
fn a_late_answer_is_kept_if_nothing_has_overtaken_it() {
    for found in [None, Some(&running(1))] {
        let change = RULES.finish(found, claim(1), &Verdict::Answered(paid()));
        assert_eq!(change, Change::Put(answered(1)));
    }
}

#[test]
fn only_the_named_run_in_doubt_can_be_resolved() {
    let free = |found, now| RULES.resolve(Some(&found), claim(1).ticket, &Verdict::NotApplied, now);
    assert_eq!(free(running(1), LATE), Change::Remove);
    assert_eq!(free(running(1), START), Change::Keep);
    assert_eq!(free(running(2), LATE), Change::Keep);
    assert_eq!(free(answered(1), LATE), Change::Keep);
}

#[test]
fn headers_count_toward_the_size_of_an_answer_and_cookies_do_not() {
    let rules = Rules { max_response: 6, ..RULES };
    let with = |name, value| {
        let mut answer = paid();
        answer.headers.insert(name, HeaderValue::from_static(value));
        match rules.finish(None, claim(1), &Verdict::Answered(answer)) {
            Change::Put(record) => record.state,
            other => panic!("{other:?}"),
        }
    };
    assert!(matches!(with("a", "b"), State::Answered(_)));
    assert_eq!(with("a", "bc"), State::NotStored(StatusCode::CREATED));
    assert_eq!(with("set-cookie", "session=1"), State::Answered(paid()));
}

#[test]
fn no_two_accounts_or_requests_share_a_name_by_moving_a_byte() {
    let k = |text| Key::new(text).unwrap();
    assert_ne!(Slot::request("ab", &k("c")), Slot::request("a", &k("bc")));
    assert_ne!(Slot::request("a:b", &k("c")), Slot::request("a", &k("b:c")));
    assert_ne!(Slot::request("a", &k("b")), Slot::item("a", &k("b")));
    let post =
        |uri: &str, body| Fingerprint::request(&http::Method::POST, &uri.parse().unwrap(), body);
    assert_ne!(post("/a?b", b""), post("/a", b"b"));
    assert_eq!(post("http://host/a?b", b""), post("/a?b", b""));
}

#[test]
fn a_quoted_key_equals_the_bare_one() {
    assert_eq!(key(&[]), Ok(None));
    assert_eq!(key(&[b"\"a b\"", b" a b\t"]), Ok(Key::new("a b").ok()));
    assert_eq!(key(&[br#""a\"b\\""#]), Ok(Key::new(r#"a"b\"#).ok()));
    let longest = "k".repeat(255);
    assert_eq!(key(&[format!("\"{longest}\"").as_bytes()]), Ok(Key::new(&longest).ok()));
    assert_eq!(key(&[format!("\"{longest}k\"").as_bytes()]), Err(KeyError::TooLong.into()));
}

#[test]
fn a_malformed_key_is_an_error() {
    assert_eq!(key(&[b"a", b"b"]), Err(KeyError::Ambiguous.into()));
    for bad in ["", "\"\"", "\"", "\"a", "\"a\"b\"", "\"a\\\"", "\"a\\n\"", "\" a\"", "é", "a\tb"]
    {
        assert!(key(&[bad.as_bytes()]).is_err(), "{bad:?}");
    }
}

#[test]
fn damaged_and_newer_records_are_errors() {
    let bytes = answered(1).encode().to_vec();
    for cut in 0..bytes.len() {
        assert_eq!(Record::decode(&bytes[..cut]), Err(FormatError::Damaged));
    }
    assert_eq!(Record::decode(&[&bytes[..], &[0]].concat()), Err(FormatError::Damaged));
    assert_eq!(Record::decode(&[&[2], &bytes[1..]].concat()), Err(FormatError::Newer(2)));
}

#[test]
fn debug_output_holds_no_body_or_header() {
    let mut answer = Stored::new(StatusCode::OK, "secret");
    answer.headers.insert("location", HeaderValue::from_static("/?secret"));
    assert!(!format!("{:?}", State::Answered(answer)).contains("secret"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn an_answer_survives_its_encoding(
        status in 100..1000u16,
        fields in prop::collection::vec(("[a-c]{1,2}", "[ -~é]{0,9}"), 0..5),
        body: Vec<u8>,
    ) {
        let mut answer = Stored::new(StatusCode::from_u16(status).unwrap(), body);
        for (name, value) in fields {
            let name: http::HeaderName = name.parse().unwrap();
            answer.headers.append(name, HeaderValue::from_bytes(value.as_bytes()).unwrap());
        }
        answer.trailers = answer.headers.clone();
        let record = Record { claim: claim(1), state: State::Unknown(Some(answer)) };
        prop_assert_eq!(Record::decode(&record.encode()), Ok(record));
    }

    /// Steps come in any order, any number of times and however late.
    #[test]
    fn work_runs_again_only_after_it_was_not_applied(
        steps in prop::collection::vec((0..3u8, any::<prop::sample::Index>(), 0..40i64), 1..80),
        applies: [bool; 80],
    ) {
        let (mut slot, mut now, mut ran) = (None, START, Vec::new());
        for (ticket, (step, which, seconds)) in (0..).zip(steps) {
            now = UnixTime::from_millis(now.as_millis() + 1000 * seconds);
            let change = match step {
                1 if !ran.is_empty() => RULES.renew(slot.as_ref(), claim(*which.get(&ran)), now),
                2 if !ran.is_empty() => {
                    let run = *which.get(&ran);
                    let verdict = match applies[usize::from(run)] {
                        true => Verdict::Answered(paid()),
                        false => Verdict::NotApplied,
                    };
                    RULES.finish(slot.as_ref(), claim(run), &verdict)
                }
                _ => match RULES.reserve(slot.as_ref(), claim(ticket), now) {
                    Admission::Run(record) => {
                        prop_assert!(ran.iter().all(|&run| !applies[usize::from(run)]));
                        ran.push(ticket);
                        Change::Put(record)
                    }
                    _ => Change::Keep,
                },
            };
            match change {
                Change::Put(record) => slot = Some(record),
                Change::Remove => slot = None,
                Change::Keep => {}
            }
        }
    }
}

#[test]
fn a_fault_in_the_quoting_is_named() {
    for (value, cause) in [
        (r#""a"#, "does not close"),
        (r#""a\""#, "does not close"),
        (r#""a";b=1"#, "after its closing quote"),
        (r#""a\n""#, "backslash"),
    ] {
        let error = key(&[value.as_bytes()]).unwrap_err().to_string();
        assert!(error.contains(cause), "{value}: {error}");
    }
}
