//! Seeded calls whose every action is written out. The text must be the same on every platform.
#![no_std]

use core::fmt::{Result, Write};

use redrive::{
    Action, Answer, Call, Effect, Key, Millis, Origin, Outcome, Policy, Safety, Snapshot, Tick,
    UnixTime,
};

const CALLS: u32 = 300;
const WALL: Option<UnixTime> = Some(UnixTime::from_secs(1_800_000_000));
const NAMES: [&str; 7] = [
    "Date",
    "retry-after-ms",
    "X-Ms-Retry-After-Ms",
    "x-ratelimit-remaining",
    "x-should-retry",
    "stripe-should-retry",
    "age",
];
const HINTS: [&str; 14] = [
    "",
    "none",
    "0.503",
    "1m0s",
    "3600",
    "1500µs",
    "0",
    "False",
    "fri jan 15 08:00:06 2027",
    "0, 2",
    "1800000007",
    "Fri, 15 Jan 2027 08:00:05 GMT",
    "Friday, 15-Jan-27 08:00:03 GMT",
    "2027-01-15T09:00:04.25+01:00",
];

/// Marsaglia's xorshift.
struct Script(u32);

impl Script {
    fn next(&mut self) -> u32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 17;
        self.0 ^= self.0 << 5;
        self.0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.next() as usize % choices.len()]
    }

    fn outcome(&mut self, policy: &Policy, safety: Safety) -> Outcome {
        let headers = [
            ("Retry-After", self.pick(&HINTS)),
            (self.pick(&NAMES), self.pick(&HINTS)),
            ("x-ratelimit-reset", "1800000002"),
        ];
        let body = self.pick(&["", "", r#"{"error":{"code":"idempotency_conflict"}}"#]);
        let (status, wall) = (self.pick(&[200, 200, 409, 429, 500, 503]), self.pick(&[WALL, None]));
        let answer = Answer::new(status, &headers).at(wall);
        let answer = if status == 409 { answer.body(body.as_bytes()) } else { answer };
        let (answered, unsent) = (policy.classify(safety, &answer), Effect::NotApplied);
        self.pick(&[answered, answered, Outcome::UNCLASSIFIED, Outcome::transient(unsent)])
    }
}

/// Writes a line for each call. The calls share an origin, and the clock wraps on the way.
pub fn write(out: &mut impl Write) -> Result {
    let (mut script, origin, mut now) = (Script(1), Origin::new(), Tick(u32::MAX - 60_000));
    for _ in 0..CALLS {
        let policy =
            script.pick(&[Policy::DEFAULT, Policy::DEFAULT, Policy::FRONTMAIL, Policy::OPENEMAIL]);
        let safety = script.pick(&[Safety::Read, Safety::Keyed, Safety::Once]);
        let key = Key::from_entropy(core::array::from_fn(|_| script.next() as u8));
        let mut call = Call::new(&policy, safety, script.next());
        let mut action = origin.poll(&mut call, now);
        loop {
            write!(out, "{action:?} ")?;
            action = match action {
                Action::Send { attempt, .. } => {
                    now = now.after(Millis(script.next() % 2000));
                    origin.report(&mut call, attempt, script.outcome(&policy, safety), now)
                }
                Action::Sleep(Millis(wait)) => {
                    now = now.after(Millis(script.pick(&[wait, wait, wait / 2, wait + 9])));
                    origin.poll(&mut call, now)
                }
                Action::Done | Action::GiveUp(_) => break,
            };
        }
        let snapshot = call.snapshot(Some(&key), now, WALL);
        writeln!(out, "{key} {:x?}", snapshot.to_bytes(&mut [0; Snapshot::MAX_BYTES]))?;
    }
    Ok(())
}
