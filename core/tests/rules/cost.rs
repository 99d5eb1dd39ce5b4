//! What a call costs in memory.

use redrive::{Action, Answer, Call, Key, Policy, Safety, Snapshot, Tick};

use crate::scene::{NO_HEADERS, NOW};

#[test]
fn a_call_takes_at_most_112_bytes() {
    assert!(size_of::<Call>() <= 112, "{}", size_of::<Call>());
}

#[test]
fn a_key_takes_its_longest_text_and_one_byte() {
    assert_eq!(size_of::<Key>(), Key::MAX_LEN + 1);
}

#[test]
fn a_whole_call_allocates_nothing() {
    let measured = allocation_counter::measure(|| {
        let policy = Policy::OPENEMAIL;
        let plan = policy.plan("POST", "/templates/7/send", NO_HEADERS, None).unwrap();
        let key = Key::from_entropy([7; 16]).item(3).unwrap();
        let headers = [("retry-after", "Fri, 15 Jan 2027 08:00:02 GMT")];
        let answer = Answer::new(503, &headers).at(Some(NOW)).body(br#"{"error":{"code":"busy"}}"#);
        let (mut call, mut now) = (Call::new(&policy, plan.safety, 1), Tick(0));
        let mut action = call.poll(now);
        for _ in 0..5 {
            let mut buffer = [0; Snapshot::MAX_BYTES];
            let saved = call.snapshot(Some(&key), now, Some(NOW)).to_bytes(&mut buffer);
            let resumed = Snapshot::from_bytes(saved).unwrap().resume(&policy, Some(NOW));
            assert_eq!(resumed.safety(), Safety::Keyed);
            action = match action {
                Action::Send { attempt, .. } => {
                    call.report(attempt, policy.classify(plan.safety, &answer), now)
                }
                Action::Sleep(wait) => {
                    now = now.after(wait);
                    call.poll(now)
                }
                ending => ending,
            };
        }
        assert!(matches!(action, Action::GiveUp(failure) if failure.attempts() == 3));
    });
    assert_eq!(measured.count_total, 0);
}
