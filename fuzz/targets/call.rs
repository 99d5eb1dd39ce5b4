//! One call under any policy, with events in any order and restarts between them.
#![no_main]

use arbitrary::Arbitrary;
use redrive_fuzz::{Met, Setup, Span, Watched};

#[derive(Arbitrary, Debug)]
enum Event {
    Obey,
    Poll(Span),
    Report { met: Met, took: Span, stale: bool },
    Restart { down: Span, boot: u32 },
    Cancel,
}

libfuzzer_sys::fuzz_target!(|input: (Setup, u32, Vec<Event>)| {
    let (setup, boot, events) = input;
    let policy = setup.policy();
    let (mut call, mut at) = (Watched::new(setup, policy, None, boot), 0);
    for event in events {
        match event {
            Event::Obey => {
                at = call.wakes_at().max(at);
                let _ = call.poll(at);
            }
            Event::Poll(later) => {
                at += later.millis();
                let _ = call.poll(at);
            }
            Event::Report { met, took, stale } => {
                // A report that is ignored shows the call no time, and it may not miss 49 days.
                at += if call.is_in_flight() && !stale { took.millis() } else { 0 };
                let _ = call.report(met.outcome(&policy, setup.safety()), stale, at);
            }
            Event::Restart { down, boot } if !call.has_ended() => {
                call.restart(at, down.millis(), boot);
                at += down.millis();
            }
            Event::Restart { .. } => {}
            Event::Cancel => call.cancel(at),
        }
    }
    call.drain(at);
});
