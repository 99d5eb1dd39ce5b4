//! The service's way from a request to the outbox.

use super::*;

impl World {
    pub(super) fn record(&self) -> Option<&Record> {
        self.ledger.get(self.slot, self.wall())
    }

    pub(super) fn write(&mut self, change: Change) {
        match change {
            Change::Put(record) => {
                let expires = self.now + LEDGER.retention(&record).as_millis() as i64;
                self.ledger.put(self.slot, record, UnixTime::from_millis(expires));
            }
            Change::Remove => self.ledger.remove(self.slot),
            Change::Keep => {}
        }
    }

    pub(super) fn reserve(&mut self, caller: Caller, claim: Claim) {
        let stage = match LEDGER.reserve(self.record(), claim, self.wall()) {
            Admission::Run(record) => {
                self.write(Change::Put(record));
                Stage::Store
            }
            Admission::Replay(stored) => {
                let id = Ticket(stored.body[..].try_into().unwrap());
                return self.transmit(Event::ClientHears(caller, Outcome::SUCCESS, Some(id)));
            }
            Admission::Refuse(Refusal::Running) => {
                let wait = answer(409, &[("retry-after", "1")], Safety::Keyed);
                return self.transmit(Event::ClientHears(caller, wait, None));
            }
            Admission::Refuse(Refusal::Abandoned(first)) => {
                let found = match self.flaw {
                    Some(Flaw::DoubtFreesTheKey) => false,
                    Some(Flaw::OutboxDoesNotFence) => self.outbox.contains_key(&first),
                    _ => self.outbox.entry(first).or_insert(None).is_some(),
                };
                Stage::Resolve(first, if found { accepted(first) } else { Verdict::NotApplied })
            }
            Admission::Refuse(other) => unreachable!("{other}"),
        };
        self.soon(Event::Handler(self.service, caller, claim, stage));
    }

    pub(super) fn run_handler(&mut self, caller: Caller, claim: Claim, stage: Stage) {
        if self.kills_service() {
            return;
        }
        let id = claim.ticket;
        match stage {
            Stage::Resolve(first, verdict) => {
                self.write(LEDGER.resolve(self.record(), first, &verdict, self.wall()));
                self.reserve(caller, claim);
            }
            Stage::Store => {
                let voided = self.outbox.contains_key(&id);
                if !voided {
                    let delivery = Delivery::new(self.key.clone(), self.wall(), self.dice.u32(..));
                    self.outbox.insert(id, Some(delivery.clone()));
                    self.start_courier(id, delivery);
                }
                let verdict = if voided { Verdict::NotApplied } else { accepted(id) };
                self.soon(Event::Handler(self.service, caller, claim, Stage::Finish(verdict)));
            }
            Stage::Finish(verdict) => {
                self.write(LEDGER.finish(self.record(), claim, &verdict));
                let status = if verdict == Verdict::NotApplied { 503 } else { 202 };
                let outcome = answer(status, &[], Safety::Keyed);
                self.transmit(Event::ClientHears(caller, outcome, Some(id)));
            }
        }
    }
}
