//! Four calls that share an origin: its budget, its limiter and its breaker.
#![no_main]

use arbitrary::Arbitrary;
use redrive::{Action, Breaker, Origin, Reason};
use redrive_fuzz::{Met, Setup, Span, Watched};

/// A call may not miss 49 days of its clock, and the others' events pass it by.
const LONGEST_RUN: u64 = 20 * 86_400_000;

#[derive(Arbitrary, Debug)]
struct Input {
    breaker: Option<(u8, Span)>,
    retries: u8,
    boot: u32,
    bursts: Vec<Burst>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Event {
    Start { setup: Setup, budget: bool, pause: bool },
    Obey,
    Poll(Span),
    Report { met: Met, stale: bool },
    Cancel,
}

#[derive(Arbitrary, Debug)]
struct Burst {
    who: u8,
    event: Event,
    /// How often the call is then obeyed, and meets the same event again.
    repeats: u8,
}

impl Burst {
    fn events(self) -> impl Iterator<Item = (u8, Event)> {
        let count = 1 + 2 * usize::from(self.repeats % 32);
        [(self.who, self.event), (self.who, Event::Obey)].into_iter().cycle().take(count)
    }
}

struct Client<'a> {
    shared: Watched<'a>,
    /// The same call with no origin, if it takes part in nothing that this origin has.
    alone: Option<Watched<'a>>,
    setup: Setup,
    pays: bool,
}

/// The most retries that the manual's rules allow, by the observer's own account.
struct Allowance {
    tokens: u32,
    /// The tokens of a full budget, and the reserve.
    most: u32,
    last_sent: u64,
}

impl Allowance {
    /// Two tokens, and the answer may complete the reserve.
    fn answered(&mut self) {
        self.tokens = self.most.min(self.tokens + 3);
    }

    fn sent(&mut self, is_paid_retry: bool, at: u64) {
        if is_paid_retry && at - self.last_sent < 2_000 {
            self.tokens = self.tokens.checked_sub(1).expect("overspent");
        }
        self.last_sent = at;
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let origin = input.breaker.map_or(Origin::new(), |(lead, cooldown)| {
        Origin::with_breaker(Breaker::DEFAULT.failures(lead.into()).cooldown(cooldown.duration()))
    });
    let retries = u32::from(input.retries % 40);
    let most = retries.max(10) + 1;
    let (mut at, mut allowance) = (0, Allowance { tokens: most, most, last_sent: 0 });
    let mut clients: [Option<Client<'_>>; 4] = Default::default();
    for (who, event) in input.bursts.into_iter().flat_map(Burst::events) {
        let slot = &mut clients[usize::from(who % 4)];
        let mut must_leave = false;
        if let Event::Start { setup, budget, pause } = event {
            let policy = setup.policy().retries(retries).budget(budget).shared_pause(pause);
            let watch = |origin| Watched::new(setup, policy, origin, input.boot);
            let is_plain = !pause && input.breaker.is_none();
            let alone = (is_plain && !budget).then(|| watch(None));
            must_leave = is_plain && setup.deadline().is_none_or(|deadline| deadline > 0);
            *slot = Some(Client { shared: watch(Some(&origin)), alone, setup, pays: budget });
        }
        let Some(Client { shared, alone, setup, pays }) = slot else { continue };
        let (action, expected) = match event {
            Event::Report { met, stale } => {
                let outcome = met.outcome(&setup.policy(), setup.safety());
                if shared.is_in_flight() && !stale && met.is_answer() {
                    allowance.answered();
                }
                let report = |call: &mut Watched<'_>| call.report(outcome, stale, at);
                (report(shared), alone.as_mut().map(report))
            }
            Event::Cancel => {
                std::iter::once(shared).chain(alone).for_each(|call| call.cancel(at));
                continue;
            }
            Event::Start { .. } | Event::Obey | Event::Poll(_) => {
                at = LONGEST_RUN.min(match event {
                    Event::Poll(later) => at + later.millis(),
                    _ => at.max(shared.wakes_at()),
                });
                (shared.poll(at), alone.as_mut().map(|call| call.poll(at)))
            }
        };
        assert_eq!(action, expected.unwrap_or(action), "the origin touched a call that opted out");
        match action {
            Action::Send { attempt, .. } => {
                allowance.sent(attempt > 1 && *pays && !shared.call().needs_refresh(), at);
            }
            _ if must_leave => panic!("a first attempt was held back"),
            Action::GiveUp(failure) if failure.reason() == Reason::Overloaded => {
                assert!(*pays || input.breaker.is_some(), "held back without cause");
            }
            _ => {}
        }
    }
    if let Some(client) = clients.iter_mut().flatten().next() {
        client.shared.drain(at);
    }
});
