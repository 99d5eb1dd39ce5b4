//! How a call waits for a hint, a quota or a slot, and when it stops waiting.
//!
//! Each `for_` function passes, or gives what the call does instead of sending. Waiting uses up no
//! retry. A call that `must_go` passes where it would otherwise give up.

use super::allowance::Allowance;
use super::attempt;
use super::declared::Declared;
use super::pacer::{LONGEST_HOLD, Pacer};
use super::slots::{self, Slots};
use crate::call::failure::Reason;
use crate::call::machine::{Action, Call};
use crate::call::notes::{Holdup, Stage};
use crate::call::schedule::{LAST_CHANCE, LimitKind};
use crate::time::{Millis, saturate};

/// What a call that must go keeps of its deadline, so that a late timer does not end it.
pub(super) const LATE_TIMER: u32 = 2000;

/// For how long the next attempt has been due.
fn waited(call: &Call) -> u32 {
    call.clock.since(call.notes.due_since).0
}

/// For how long the call has lasted.
pub(super) fn age(call: &Call) -> u32 {
    call.notes.age.saturating_add(waited(call))
}

pub(super) fn sleep(why: Holdup, wait: u32, call: &mut Call) -> Action {
    call.notes.holdup = Some(why);
    if why == Holdup::Declared { call.sleep_excused(wait) } else { call.sleep(wait) }
}

/// Whether the server has been down for as long as this call waits for one. That is about as long
/// as its backoff would last, unless the server has asked it to wait or may only be slow.
pub(super) fn is_out_of_patience(pacer: &Pacer, call: &Call, now: u64) -> bool {
    let patience = match (attempt::may_be_slow(call), pacer.is_promised()) {
        (true, _) => LAST_CHANCE,
        (_, true) => LONGEST_HOLD,
        _ => call.left.cap,
    };
    pacer.down_for(now).is_some_and(|down| saturate(down).min(age(call)) / 2 >= patience)
}

/// Sits out a wait that the server asked of all calls.
pub(super) fn for_hint(
    pacer: &Pacer,
    call: &mut Call,
    must_go: bool,
    now: u64,
) -> Result<(), Action> {
    let (rest @ 1.., Some(why)) = (pacer.hold(now), pacer.why()) else { return Ok(()) };
    let reason = match call.left.deadline.checked_sub(rest) {
        _ if is_out_of_patience(pacer, call, now) => return Ok(()),
        _ if rest > call.left.max_hint => Reason::HintTooLong,
        None | Some(0) => Reason::Deadline,
        Some(room) => {
            let spread = call.dice.below((rest / 10).min(room / 2).min(1000));
            // A scout's answer may end the wait early.
            let is_scouted = why == Holdup::Throttled && pacer.is_open_to_scouts(now);
            let rest = if is_scouted { rest.min(1000) } else { rest };
            return Err(sleep(why, rest + spread, call));
        }
    };
    if must_go {
        return Ok(());
    }
    call.hint = Some(Millis(rest));
    Err(call.give_up(reason))
}

/// Waits for an advertised quota to have room.
pub(super) fn for_quota(
    allowance: &mut Allowance,
    call: &mut Call,
    now: u64,
) -> Result<(), Action> {
    let rest = allowance.wait(now);
    if rest == 0 {
        return Ok(());
    }
    // Those that have waited longest come back first.
    let spread = call.dice.below(200_000 / waited(call).saturating_add(1000));
    // The server may not count this request, so one that cannot wait is left to the server.
    if rest > call.left.max_hint || rest.saturating_add(spread) >= call.left.deadline {
        return Ok(());
    }
    // A response that is on its way may tell of more room.
    Err(sleep(Holdup::Quota, rest.min(1000) + spread, call))
}

/// Waits for one of a pacer's slots, if it is pacing.
pub(super) fn for_pacer(
    pacer: &mut Pacer,
    stage: Stage,
    call: &mut Call,
    must_go: bool,
    now: u64,
) -> Result<(), Action> {
    let (Some(spacing), Some(why)) = (pacer.spacing(now), pacer.why()) else { return Ok(()) };
    // A deadline that was set also cuts the attempt, so a fifth of the time is kept for that.
    let kept = match call.left.deadline_kind {
        LimitKind::Set => waited(call) / 4,
        _ if must_go => LATE_TIMER,
        _ => 0,
    };
    let room = call.left.deadline.saturating_sub(kept);
    let wait = match book(&mut pacer.slots, spacing, stage, room, call, now) {
        Some(0) => return Ok(()),
        Some(wait) => return Err(sleep(why, wait, call)),
        None => slots::look_again(waited(call), &mut call.dice),
    };
    pacer.crowded(now);
    match (is_out_of_patience(pacer, call, now), wait < room) {
        (false, true) => Err(sleep(why, wait, call)),
        _ if must_go => {
            call.notes.stage = stage.next();
            Ok(())
        }
        (true, _) => Err(call.give_up(Reason::Overloaded)),
        (false, false) => Err(call.give_up(Reason::Deadline)),
    }
}

/// Waits for a slot of the declared rate. No call goes without one.
pub(super) fn for_declared(
    declared: &mut Declared,
    spacing: u64,
    call: &mut Call,
    now: u64,
) -> Result<(), Action> {
    let is_excused = call.attempts == 0 && call.left.deadline_kind != LimitKind::Set;
    let room = if is_excused { u32::MAX } else { call.left.deadline };
    let wait = match book(&mut declared.slots, spacing, Stage::Declared, room, call, now) {
        Some(0) if declared.wait(now) == 0 => {
            declared.pass(spacing, now);
            return Ok(());
        }
        Some(0) => {
            // One that is put off by most of a slot books another, or late calls would pile up.
            if u64::from(declared.wait(now)) * 1000 > spacing * 3 / 4 {
                call.notes.stage = Stage::Declared;
            }
            declared.wait(now)
        }
        Some(wait) => wait,
        // This rate does not rise, so no slot can come sooner.
        None if declared.slots.backlog(now) >= room => return Err(call.give_up(Reason::Deadline)),
        None => {
            slots::look_again(waited(call), &mut call.dice).max(declared.slots.backlog(now) / 2)
        }
    };
    Err(sleep(Holdup::Declared, wait, call))
}

/// The time until the call's slot at this stage, if it has or can book one within `room`.
fn book(
    slots: &mut Slots,
    spacing: u64,
    stage: Stage,
    room: u32,
    call: &mut Call,
    now: u64,
) -> Option<u32> {
    // A call that was refused again goes ahead of the line while it has retries to spare. Otherwise
    // a whole batch would take turns at a server that refuses each request a few times.
    let is_under_way = call.attempts > 1 && call.left.retries > 1;
    let waited = waited(call).saturating_add(if is_under_way { LONGEST_HOLD } else { 0 });
    let notes = &mut call.notes;
    if notes.stage > stage {
        return Some(0);
    }
    let has_come = notes.booking.take() == Some(slots.run()) && notes.stage == stage;
    notes.stage = stage;
    let wait = match has_come {
        true => 0,
        false if slots.backlog(now) < room => slots.book(spacing, waited, now)?,
        false => return None,
    };
    match wait {
        0 => notes.stage = stage.next(),
        _ => notes.booking = Some(slots.run()),
    }
    Some(wait)
}
