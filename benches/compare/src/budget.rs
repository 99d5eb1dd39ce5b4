//! One deposit and one withdrawal, on a budget that threads can share.

use std::hint::black_box;

use redrive::{Action, Call, Effect, Origin, Outcome, Policy, Safety, Tick};
use tower::retry::budget::{Budget, TpsBudget};

use crate::measure::{Side, medians, repeat, row};

/// A call that fails once, is retried and succeeds. With an origin, that is one withdrawal and one
/// deposit, and also the notes that an origin takes of a failure and of latency.
fn retried_call(origin: Option<&Origin>) -> bool {
    let (mut call, mut now) = (Call::new(black_box(&Policy::DEFAULT), Safety::Read, 7), Tick(0));
    for outcome in black_box([Outcome::transient(Effect::Unknown), Outcome::SUCCESS]) {
        let action = match origin {
            Some(origin) => origin.poll(&mut call, now),
            None => call.poll(now),
        };
        let Action::Send { attempt, .. } = action else { return false };
        let action = match origin {
            Some(origin) => origin.report(&mut call, attempt, outcome, now),
            None => call.report(attempt, outcome, now),
        };
        if let Action::Sleep(wait) = black_box(action) {
            now = now.after(wait);
        }
    }
    true
}

fn successful_call(origin: &Origin) {
    let mut call = Call::new(black_box(&Policy::DEFAULT), Safety::Read, 7);
    let _ = black_box(origin.poll(&mut call, Tick(0)));
    let _ = black_box(origin.report(&mut call, 1, Outcome::SUCCESS, black_box(Tick(20))));
}

fn compare(name: &str, rounds: u32, side: impl for<'a> Fn(&'a (dyn Fn() + Sync)) -> Side<'a>) {
    let (origin, peer) =
        (Origin::new(), TpsBudget::new(std::time::Duration::from_secs(10), 10, 1.0));
    let bare = || assert!(retried_call(black_box(None)));
    let ours = || {
        // Two threads can race a deposit away. The work of making up for it counts.
        while !retried_call(black_box(Some(&origin))) {
            successful_call(&origin);
        }
    };
    let theirs = || {
        black_box(&peer).deposit();
        black_box(black_box(&peer).withdraw());
    };
    let [bare, ours, peer] = medians(rounds, [side(&bare), side(&ours), side(&theirs)]);
    row(name, ours - bare, Some(peer));
}

pub(crate) fn run() {
    compare("budget", 20_000, |work| repeat(work));
}

fn on_two_threads(work: &(dyn Fn() + Sync)) -> Side<'_> {
    Box::new(move |rounds| {
        std::thread::scope(|scope| {
            scope.spawn(|| repeat(work)(rounds));
            repeat(work)(rounds);
        });
    })
}

/// Two threads whose calls all succeed, which is how a budget spends nearly all its life.
pub(crate) fn threads() {
    let (origin, peer) = (Origin::new(), TpsBudget::default());
    let ours = || successful_call(&origin);
    let theirs = || black_box(&peer).deposit();
    let [ours, peer] = medians(50_000, [on_two_threads(&ours), on_two_threads(&theirs)]);
    row("budget_two_threads_deposit", ours, Some(peer));
    compare("budget_two_threads", 50_000, on_two_threads);
}
