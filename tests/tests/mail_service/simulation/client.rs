//! The client, which saves its call before each send.

use super::*;

impl World {
    pub(super) fn drive_client(&mut self, heard: Option<(u32, Outcome, Option<Ticket>)>) {
        if self.result.is_some() || self.kills_client() {
            return;
        }
        // Each incarnation's monotonic clock starts somewhere else.
        let tick = Tick((self.now as u32).wrapping_add(self.client.wrapping_mul(0x9e37_79b9)));
        let wall = Some(self.wall());
        let call = self.call.get_or_insert_with(|| match &self.saved_call {
            Some(saved) => {
                let mut buffer = [0; Snapshot::MAX_BYTES];
                Snapshot::from_bytes(saved.to_bytes(&mut buffer))
                    .unwrap()
                    .resume(&self.policy, wall)
            }
            None => Call::new(&self.policy, Safety::Keyed, self.dice.u32(..)),
        });
        let action = match heard {
            Some((attempt, outcome, _)) => call.report(attempt, outcome, tick),
            None => call.poll(tick),
        };
        match action {
            Action::Send { attempt, timeout } => {
                if self.flaw != Some(Flaw::ClientSavesNothing) {
                    self.saved_call = Some(call.snapshot(Some(&self.key), tick, wall));
                }
                if !self.kills_client() {
                    self.transmit(Event::RequestArrives(Caller(self.client, attempt)));
                    self.after(timeout.0.into(), Event::ClientPolls(self.client));
                }
            }
            Action::Sleep(wait) => self.after(wait.0.into(), Event::ClientPolls(self.client)),
            Action::Done => self.result = Some(Ok(heard.unwrap().2.unwrap())),
            Action::GiveUp(failure) => self.result = Some(Err(failure.effect())),
        }
    }
}
