//! The way from the outbox to a provider, and the providers.

use super::*;

impl World {
    pub(super) fn start_courier(&mut self, id: Ticket, delivery: Delivery) {
        self.couriers.insert(id, delivery);
        self.soon(Event::CourierPolls(self.service, id));
    }

    pub(super) fn drive_courier(&mut self, id: Ticket, heard: Option<(u32, Outcome)>) {
        if !self.couriers.contains_key(&id) || self.kills_service() {
            return;
        }
        // Only the latest timer counts, as in a driver that sleeps in one place.
        self.events.retain(|_, event| !matches!(event, Event::CourierPolls(_, of) if *of == id));
        let (wall, delivery) = (self.wall(), self.couriers.get_mut(&id).unwrap());
        let step = match heard {
            Some((attempt, outcome)) => delivery.report(&self.rules, attempt, outcome, wall),
            None => delivery.poll(&self.rules, wall),
        };
        if self.flaw != Some(Flaw::CourierSendsBeforeSaving) || !matches!(step, Step::Send { .. }) {
            self.outbox.insert(id, Some(delivery.clone()));
        }
        match step {
            Step::Send { provider, attempt, timeout } => {
                if !self.kills_service() {
                    let caller = Caller(self.service, attempt);
                    if self.now < self.down_until[provider] {
                        self.after(1, Event::CourierHears(caller, id, REFUSED));
                    } else {
                        self.transmit(Event::MailArrives(caller, id, provider));
                    }
                    self.after(timeout.as_millis() as i64, Event::CourierPolls(self.service, id));
                }
            }
            Step::WaitUntil(time) => {
                self.after(time.as_millis() - self.now, Event::CourierPolls(self.service, id));
            }
            Step::End => {
                self.couriers.remove(&id);
                self.ended_at = self.now;
            }
        }
    }

    pub(super) fn provide(&mut self, id: Ticket, provider: usize) -> Outcome {
        let safety = self.rules.providers[provider].safety;
        let status = self.dice.choice([202, 202, 202, 202, 502, 503, 401, 429]).unwrap();
        let remembered = self.known.get(&(provider, id)).is_some_and(|&until| self.now < until);
        if matches!(status, 202 | 502) && !(remembered && safety == Safety::Keyed) {
            self.known.insert((provider, id), self.now + 24 * HOUR);
            self.delivered_by.push(PROVIDERS[provider]);
        }
        if self.dice.u8(..16) == 0 {
            self.down_until[provider] = self.now + self.downtime();
        }
        if self.dice.u8(..16) == 0 { LOST } else { answer(status, &[], safety) }
    }
}
