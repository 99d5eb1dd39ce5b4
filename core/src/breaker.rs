//! The circuit breaker, for callers who would rather fail at once than wait.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use crate::Tick;
use crate::origin::update;
use crate::policy::time;

/// When an [`Origin`](crate::Origin) stops sending, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Breaker {
    failures: u32,
    cooldown: u32,
}

impl Breaker {
    /// Opens when failures lead answers by 20, and probes every 5 s.
    pub const DEFAULT: Self = Self { failures: 20, cooldown: 5000 };

    /// By how many the failed attempts must outnumber the answered ones. Zero counts as one.
    pub const fn failures(mut self, lead: u32) -> Self {
        self.failures = if lead == 0 { 1 } else { lead };
        self
    }

    /// How long an open breaker waits before each probe.
    pub const fn cooldown(mut self, cooldown: Duration) -> Self {
        self.cooldown = time(cooldown);
        self
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Debug)]
pub(crate) struct Circuit {
    settings: Breaker,
    lead: AtomicU32,
    opened_at: AtomicU32,
    probed_at: AtomicU32,
}

impl Circuit {
    pub(crate) const fn new(settings: Breaker) -> Self {
        Self {
            settings,
            lead: AtomicU32::new(0),
            opened_at: AtomicU32::new(0),
            probed_at: AtomicU32::new(0),
        }
    }

    fn is_open(&self) -> bool {
        self.lead.load(Relaxed) >= self.settings.failures
    }

    pub(crate) fn admit(&self, now: Tick) -> Result<(), ()> {
        let due = |at| (now.since(Tick(at)).0 >= self.settings.cooldown).then_some(now.0);
        if !self.is_open() || update(&self.probed_at, due) { Ok(()) } else { Err(()) }
    }

    pub(crate) fn answered(&self, sent_at: Tick) {
        if !self.is_open() {
            update(&self.lead, |lead| lead.checked_sub(1));
        } else if sent_at.since(Tick(self.opened_at.load(Relaxed))).0 >= self.settings.cooldown {
            self.lead.store(0, Relaxed);
        }
    }

    pub(crate) fn failed(&self, now: Tick) {
        if !self.is_open() {
            self.opened_at.store(now.0, Relaxed);
            self.probed_at.store(now.0, Relaxed);
            update(&self.lead, |lead| lead.checked_add(1));
        }
    }
}
