//! Many calls that share an origin: its budget, its pause and its breaker.
#![no_main]

use arbitrary::Arbitrary;
use redrive::{Action, Breaker, Origin, Reason};
use redrive_fuzz::{Met, Setup, Span, Watched};

/// The retries that no server invited are bounded: so many at the start, so many for each answer,
/// and one for each gap of time, which covers the probes and the refill of an idle budget.
const BURST: u64 = 10;
const PER_ANSWER: u64 = 3;
const PROBE_GAP: u64 = 120;
/// A call may not miss 49 days of its clock, and the others' events pass it by.
const LONGEST_RUN: u64 = 20 * 86_400_000;

#[derive(Arbitrary, Debug)]
struct Input {
    breaker: Option<(u8, Span)>,
    boot: u32,
    events: Vec<(u8, Event)>,
}

#[derive(Arbitrary, Debug)]
enum Event {
    Start { setup: Setup, budget: bool, pause: bool },
    Obey,
    Poll(Span),
    Report { met: Met, stale: bool },
    Cancel,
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
    let (mut at, mut answers, mut retries) = (0, 0, 0);
    for (who, event) in input.events {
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
                    answers += u64::from(met.is_answer());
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
                at = wanted.min(LONGEST_RUN);
                let polled = (shared.poll(at), alone.as_mut().map(|call| call.poll(at)));
                *invited &= !was_in_flight;
                polled
            }
        };
        assert_eq!(action, expected.unwrap_or(action), "the origin touched a call that opted out");
        match action {
            Action::Send { attempt: 2.., .. } => {
                retries += u64::from(*pays && !*invited && !shared.call().needs_refresh());
                assert!(retries <= BURST + PER_ANSWER * answers + at / PROBE_GAP + 1, "overspent");
            }
            Action::GiveUp(failure) if failure.reason() == Reason::Overloaded => {
                let refused_a_retry = *pays && failure.attempts() > 0;
                assert!(refused_a_retry || input.breaker.is_some(), "held back without cause");
            }
            _ => {}
        }
    }
    if let Some(client) = clients.iter_mut().flatten().next() {
        client.shared.drain(at);
    }
});
