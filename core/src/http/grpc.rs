//! A gRPC status in a response's head, where a server puts it when it has no message to send.

use super::text::{Text, is, whole};
use crate::call::effect::Effect;
use crate::call::hint::Hint;
use crate::call::outcome::{Load, Outcome};

const OK: u64 = 0;
const UNKNOWN: u64 = 2;
const INVALID_ARGUMENT: u64 = 3;
const DEADLINE_EXCEEDED: u64 = 4;
const NOT_FOUND: u64 = 5;
const ALREADY_EXISTS: u64 = 6;
const PERMISSION_DENIED: u64 = 7;
const RESOURCE_EXHAUSTED: u64 = 8;
const FAILED_PRECONDITION: u64 = 9;
pub(super) const UNIMPLEMENTED: u64 = 12;
const INTERNAL: u64 = 13;
const UNAVAILABLE: u64 = 14;
const DATA_LOSS: u64 = 15;
const UNAUTHENTICATED: u64 = 16;

pub(super) const STATUS: &str = "grpc-status";

/// A quick test that the status header's name passes, and few others do.
#[inline]
pub(super) fn may_be_named(name: &[u8]) -> bool {
    name.len() == STATUS.len() && matches!(name, [b'g' | b'G', ..])
}

#[derive(Default)]
pub(super) struct Grpc {
    /// Any status but OK.
    failure: Option<u64>,
    pub(super) pushback: Hint,
    /// The pushback is negative or no number, by which a server says not to retry (gRFC A6).
    pub(super) says_stop: bool,
}

pub(super) enum Meaning {
    /// It means what this HTTP status does.
    Status(u16),
    /// It is not worth another try.
    Final(Outcome),
}

impl Grpc {
    /// Takes in a header, if it is one of gRPC's.
    pub(super) fn read(&mut self, name: &[u8], value: &[u8]) {
        if is(name, STATUS) {
            let status = whole(value, Text::integer).unwrap_or(UNKNOWN);
            self.failure = self.failure.or((status != OK).then_some(status));
        } else if is(name, "grpc-retry-pushback-ms") {
            match whole(value, Text::integer) {
                Some(millis) => self.pushback = self.pushback.max(Hint::after(millis)),
                None => self.says_stop = true,
            }
        }
    }

    /// What the status means, unless there is none or it is OK.
    pub(super) fn meaning(&self, hinted: bool) -> Option<Meaning> {
        let stop = |effect, load| Meaning::Final(Outcome { load, ..Outcome::permanent(effect) });
        Some(match self.failure? {
            UNAVAILABLE => Meaning::Status(503),
            UNAUTHENTICATED => Meaning::Status(401),
            // With no hint it may be about the size of the reply, and then the work was done.
            RESOURCE_EXHAUSTED if hinted => Meaning::Status(429),
            INVALID_ARGUMENT | NOT_FOUND | ALREADY_EXISTS | PERMISSION_DENIED
            | FAILED_PRECONDITION | UNIMPLEMENTED => stop(Effect::NotApplied, Load::Answered),
            UNKNOWN | DEADLINE_EXCEEDED | INTERNAL | DATA_LOSS => {
                stop(Effect::Unknown, Load::Failing)
            }
            _ => stop(Effect::Unknown, Load::Answered),
        })
    }
}
