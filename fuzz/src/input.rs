//! Policies, times and outcomes, made from the fuzzer's bytes.

use std::time::Duration;

use arbitrary::Arbitrary;
use redrive::{Advice, Answer, Effect, Jitter, Outcome, Policy, Safety};

/// A time of up to [`Policy::MAX_TIME`], in which every order of magnitude is as likely.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Span(u8, u8);

impl Span {
    pub fn millis(self) -> u64 {
        (u64::from(self.0) << (self.1 % 25)).min(Policy::MAX_TIME.as_millis() as u64)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.millis())
    }
}

/// A call before it starts.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Setup {
    preset: u8,
    safety: u8,
    retries: u8,
    numbers: Option<Numbers>,
    /// Unset, turned off, or set.
    deadline: Option<Option<Span>>,
    pub seed: u32,
    pub streamed: bool,
    pub refreshable: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Numbers {
    jitter: u8,
    base: Span,
    cap: Span,
    timeout: Span,
    max_hint: Span,
}

fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

impl Setup {
    pub fn policy(&self) -> Policy {
        let preset = pick(&[Policy::DEFAULT, Policy::FRONTMAIL, Policy::OPENEMAIL], self.preset);
        let mut policy = preset.retries(u32::from(self.retries % 40)).max_delay(self.cap());
        if let Some(numbers) = self.numbers {
            policy = policy
                .jitter(pick(&[Jitter::UpperHalf, Jitter::Full, Jitter::None], numbers.jitter))
                .base_delay(numbers.base.duration())
                .attempt_timeout(numbers.timeout.duration())
                .max_hint(numbers.max_hint.duration());
        }
        match self.deadline {
            None => policy,
            Some(None) => policy.no_deadline(),
            Some(Some(deadline)) => policy.deadline(deadline.duration()),
        }
    }

    pub fn deadline(&self) -> Option<u64> {
        self.deadline.flatten().map(Span::millis)
    }

    pub fn cap(&self) -> Duration {
        self.numbers.map_or(Duration::from_secs(10), |numbers| numbers.cap.duration())
    }

    pub fn max_hint(&self) -> Duration {
        self.numbers.map_or(Duration::from_secs(60), |numbers| numbers.max_hint.duration())
    }

    pub fn safety(&self) -> Safety {
        pick(&[Safety::Read, Safety::Repeatable, Safety::Keyed, Safety::Once], self.safety)
    }
}

/// What an attempt met.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Met {
    kind: Kind,
    effect: u8,
    hint: Option<Span>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Kind {
    Transient,
    Status(u8),
    /// A response that a user's rule wants retried.
    Advised(u8),
    Conflict,
    Permanent,
    Cancelled,
    Rejected,
}

impl Met {
    pub fn outcome(self, policy: &Policy, safety: Safety) -> Outcome {
        let answer = |body: &str| {
            let headers: &[(&str, &str)] = &[];
            let answer = Answer::new(self.status().unwrap_or_default(), headers);
            policy.classify(safety, &answer.body(body.as_bytes()))
        };
        let effect = pick(&[Effect::NotApplied, Effect::Unknown, Effect::Applied], self.effect);
        let outcome = match self.kind {
            Kind::Transient => Outcome::transient(effect),
            Kind::Status(_) => answer("").at_least(effect),
            Kind::Advised(_) => answer("").advised(Advice::Retry),
            Kind::Conflict => answer(r#"{"error":{"code":"idempotency_conflict"}}"#),
            Kind::Permanent => Outcome::permanent(effect),
            Kind::Cancelled => Outcome::cancelled(effect),
            Kind::Rejected => Outcome::REJECTED,
        };
        self.hint.map_or(outcome, |hint| outcome.with_hint(hint.duration()))
    }

    /// Whether it could be taken as a sign that the server works.
    pub fn is_answer(self) -> bool {
        matches!(self.kind, Kind::Permanent) || self.status().is_some_and(|status| status != 503)
    }

    fn status(self) -> Option<u16> {
        match self.kind {
            Kind::Status(byte) | Kind::Advised(byte) => {
                Some(pick(&[503, 429, 200, 302, 400, 401, 409], byte))
            }
            Kind::Conflict => Some(409),
            _ => None,
        }
    }
}
