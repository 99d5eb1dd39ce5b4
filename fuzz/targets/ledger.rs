//! The ledger's rules over one key: copies, crashes, late steps, resolutions and expiry.
#![no_main]

use arbitrary::Arbitrary;
use http::{HeaderValue, StatusCode, header};
use redrive::{Key, UnixTime};
use redrive_fuzz::Span;
use redrive_server::ledger::{
    Admission, Change, Claim, Fingerprint, Record, Refusal, Rules, Slot, State, Stored, Table,
    Ticket, Verdict,
};

#[derive(Arbitrary, Debug)]
enum Event {
    /// A copy of one of two requests that share the key.
    Arrive(bool),
    Renew {
        run: u8,
    },
    Finish {
        run: u8,
        end: End,
    },
    Resolve {
        run: u8,
        end: End,
    },
    Wait(Span),
    /// Bytes from a damaged store.
    Decode(Vec<u8>),
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
enum End {
    Answered { large: bool },
    NotStored,
    Unknown { answered: bool },
    NotApplied,
}

/// A run of the work, as the observer knows it.
struct Run {
    claim: Claim,
    /// The last time that the store took a word about it.
    heard_at: u64,
    /// Its process's word, which a repeated step does not change.
    end: Option<End>,
    /// Its process or the owner said that it changed nothing.
    freed: bool,
}

/// The answer names its run's request, so that a replay to another one shows.
fn verdict(end: End, claim: Claim) -> Verdict {
    let answer = |copies| {
        let mut answer = Stored::new(StatusCode::OK, claim.fingerprint.to_string().repeat(copies));
        answer.headers.insert(header::SET_COOKIE, HeaderValue::from_static("session"));
        answer
    };
    match end {
        End::Answered { large } => Verdict::Answered(answer(1 + usize::from(large))),
        End::NotStored => Verdict::NotStored(StatusCode::OK),
        End::Unknown { answered } => Verdict::Unknown(answered.then(|| answer(1))),
        End::NotApplied => Verdict::NotApplied,
    }
}

libfuzzer_sys::fuzz_target!(|input: (Span, Span, Vec<Event>)| {
    let (lifetime, lease, events) = input;
    let rules = Rules {
        key_lifetime: lifetime.duration(),
        lease: lease.duration(),
        max_response: 100,
        ..Rules::DEFAULT
    };
    let slot = Slot::request("account", &Key::new("k").unwrap());
    let requests = [Fingerprint::of(&[b"pay"]), Fingerprint::of(&[b"refund"])];
    let (mut table, mut runs, mut at) = (Table::<Record>::default(), Vec::<Run>::new(), 0);
    // The run that the slot was last written for.
    let mut holder: Option<usize> = None;
    for (step, event) in events.into_iter().enumerate() {
        let now = UnixTime::from_millis(at as i64);
        table.reclaim(now);
        let found = table.get(slot, now);
        let live =
            holder.filter(|&run| !runs[run].freed && at < runs[run].heard_at + lifetime.millis());
        let (run, change) = match event {
            Event::Arrive(other) => {
                let ticket = Ticket((step as u128).to_be_bytes());
                let claim = Claim { fingerprint: requests[usize::from(other)], ticket };
                let admission = rules.reserve(found, claim, now);
                if let Some(run) = live {
                    let conflicts = runs[run].claim.fingerprint != claim.fingerprint;
                    assert_eq!(admission == Admission::Refuse(Refusal::Conflict), conflicts);
                }
                match admission {
                    Admission::Run(record) => {
                        assert_eq!(live, None, "the work ran twice within the key's lifetime");
                        runs.push(Run { claim, heard_at: at, end: None, freed: false });
                        (runs.len() - 1, Change::Put(record))
                    }
                    Admission::Replay(answer) => {
                        assert_eq!(
                            answer,
                            Stored::new(StatusCode::OK, claim.fingerprint.to_string())
                        );
                        continue;
                    }
                    Admission::Refuse(_) => {
                        let kept_until =
                            |run: &Run| run.heard_at + lifetime.millis() + lease.millis();
                        let holder = &runs[holder.expect("a new key was refused")];
                        assert!(!holder.freed && at < kept_until(holder), "a free key was refused");
                        continue;
                    }
                }
            }
            Event::Wait(span) => {
                at += span.millis();
                continue;
            }
            Event::Decode(bytes) => {
                if let Ok(record) = Record::decode(&bytes) {
                    assert_eq!(Record::decode(&record.encode()), Ok(record));
                }
                continue;
            }
            _ if runs.is_empty() => continue,
            Event::Renew { run } => {
                let run = usize::from(run) % runs.len();
                (run, rules.renew(found, runs[run].claim, now))
            }
            Event::Finish { run, end } => {
                let run = usize::from(run) % runs.len();
                let (claim, end) = (runs[run].claim, *runs[run].end.get_or_insert(end));
                let change = rules.finish(found, claim, &verdict(end, claim));
                assert!(change != Change::Remove || end == End::NotApplied);
                (run, change)
            }
            Event::Resolve { run, end } => {
                let run = usize::from(run) % runs.len();
                let Run { claim, heard_at, .. } = runs[run];
                let change = rules.resolve(found, claim.ticket, &verdict(end, claim), now);
                assert!(change != Change::Remove || end == End::NotApplied);
                let running =
                    found.is_some_and(|found| matches!(found.state, State::Running { .. }));
                assert!(change == Change::Keep || !running || at >= heard_at + lease.millis());
                (run, change)
            }
        };
        if change == Change::Keep {
            continue;
        }
        assert!(live.is_none_or(|live| live == run), "a run changed another's record");
        let settled =
            |found: &Record| matches!(found.state, State::Answered(_) | State::NotStored(_));
        assert!(!found.is_some_and(settled), "a final answer was changed");
        (holder, runs[run].heard_at, runs[run].freed) = (Some(run), at, change == Change::Remove);
        match change {
            Change::Put(record) => {
                let expires = at + rules.retention(&record).as_millis() as u64;
                assert_eq!(Record::decode(&record.encode()).as_ref(), Ok(&record));
                table.put(slot, record, UnixTime::from_millis(expires as i64));
            }
            Change::Remove | Change::Keep => table.remove(slot),
        }
    }
});
