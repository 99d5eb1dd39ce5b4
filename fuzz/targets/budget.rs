//! Many calls that share an origin: its budget, its pacer and its breaker.
#![no_main]

use arbitrary::Arbitrary;
use redrive::{Action, Breaker, Origin, Reason};
use redrive_fuzz::{Met, Setup, Span, Watched};

/// The observer's bound on the retries that no server invited is a bucket of milliseconds. Time
/// fills it, which covers the probes, and so does each answer. Its depth leaves room for the
/// budget's own, and for what the four calls have paid in advance.
const RETRY: u64 = 120;
const ANSWER: u64 = 3 * RETRY;
const DEPTH: u64 = 20 * RETRY;
/// A call may not miss 49 days of its clock, and the others' events pass it by.
const LONGEST_RUN: u64 = 20 * 86_400_000;

#[derive(Arbitrary, Debug)]
struct Input {
    breaker: Option<(u8, Span)>,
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
    invited: bool,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let origin = input.breaker.map_or(Origin::new(), |(lead, cooldown)| {
        Origin::with_breaker(Breaker::DEFAULT.failures(lead.into()).cooldown(cooldown.duration()))
    });
    let mut clients: [Option<Client<'_>>; 4] = Default::default();
    let (mut at, mut allowance) = (0, DEPTH);
    for (who, event) in input.bursts.into_iter().flat_map(Burst::events) {
        let slot = &mut clients[usize::from(who % 4)];
        if let Event::Start { setup, budget, pause } = event {
            let policy = setup.policy().budget(budget).shared_pause(pause);
            let watch = |origin| Watched::new(setup, policy, origin, input.boot);
            let alone = (!budget && !pause && input.breaker.is_none()).then(|| watch(None));
            let shared = watch(Some(&origin));
            *slot = Some(Client { shared, alone, setup, pays: budget, invited: false });
        }
        let Some(Client { shared, alone, setup, pays, invited }) = slot else { continue };
        let was_in_flight = shared.is_in_flight();
        let (action, expected) = match event {
            Event::Report { met, stale } => {
                let outcome = met.outcome(&setup.policy(), setup.safety());
                if was_in_flight && !stale {
                    allowance += ANSWER * u64::from(met.is_answer());
                    *invited = met.is_invitation();
                }
                let report = |call: &mut Watched<'_>| call.report(outcome, stale, at);
                (report(shared), alone.as_mut().map(report))
            }
            Event::Cancel => {
                std::iter::once(shared).chain(alone).for_each(|call| call.cancel(at));
                continue;
            }
            Event::Start { .. } | Event::Obey | Event::Poll(_) => {
                let wanted = match event {
                    Event::Poll(later) => at + later.millis(),
                    _ => at.max(shared.wakes_at()),
                };
                allowance += wanted.min(LONGEST_RUN) - at;
                at = wanted.min(LONGEST_RUN);
                let polled = (shared.poll(at), alone.as_mut().map(|call| call.poll(at)));
                *invited &= !was_in_flight;
                polled
            }
        };
        assert_eq!(action, expected.unwrap_or(action), "the origin touched a call that opted out");
        match action {
            Action::Send { attempt: 2.., .. }
                if *pays && !*invited && !shared.call().needs_refresh() =>
            {
                allowance = allowance.min(DEPTH).checked_sub(RETRY).expect("overspent");
            }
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
