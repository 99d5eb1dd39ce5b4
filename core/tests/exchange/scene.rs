//! An exchange, and a test that plays its transport.

use std::ops::Range;

use redrive::{
    Advice, Answer, Call, Effect, Exchange, Hop, Jitter, Location, Millis, Outcome, Part, Policy,
    Reading, Reason, Redirects, ResponseError, Safety, Step, Tick,
};

/// The default without jitter, so that its waits are 300, 600, 1200 ms and so on.
pub(crate) const STEADY: Policy = Policy::DEFAULT.jitter(Jitter::None);

pub(crate) struct Scene {
    pub(crate) exchange: Exchange,
    pub(crate) now: Tick,
    /// What the user's rule says of each response.
    pub(crate) advice: Option<Advice>,
    /// What a failure's body says, and whether the response is known to be from the request's URL.
    pub(crate) body: &'static str,
    pub(crate) is_own_url: bool,
    policy: Policy,
    response: (u16, Vec<(&'static str, &'static str)>),
}

impl Scene {
    pub(crate) fn of(policy: Policy, safety: Safety, method: &str, reading: Reading) -> Self {
        let mut exchange = Exchange::new(Call::new(&policy, safety, 0), method);
        exchange.set_redirects(Redirects::Followed { most: 3 });
        exchange.set_reading(reading, 1 << 20);
        let (advice, response) = (None, (0, Vec::new()));
        Self { exchange, now: Tick(0), advice, body: "", is_own_url: false, policy, response }
    }

    pub(crate) fn get(reading: Reading) -> Self {
        Self::of(STEADY, Safety::Read, "GET", reading)
    }

    /// The next step that is not to judge.
    pub(crate) fn step(&mut self) -> Step {
        loop {
            match self.exchange.poll(&mut (), self.now) {
                Step::Judge => {
                    let answer = Answer::new(self.response.0, &self.response.1[..]);
                    let answer = answer.body(self.body.as_bytes()).own_url(self.is_own_url);
                    let _ = self.exchange.judge(&self.policy, &answer, self.advice, self.now);
                }
                step => return step,
            }
        }
    }

    /// Sleeps as told, and gives the hop of the next request, unless the call does something else.
    pub(crate) fn next_request(&mut self) -> Option<Hop> {
        loop {
            match self.step() {
                Step::Sleep(wait) => self.now = self.now.after(wait),
                Step::Send { hop, .. } => return Some(hop),
                _ => return None,
            }
        }
    }

    /// Answers the request that is out. A `location` is `same` or `other`.
    pub(crate) fn head(
        &mut self,
        status: u16,
        headers: &[(&'static str, &'static str)],
    ) -> Result<Part, ResponseError> {
        self.response = (status, headers.to_vec());
        let value = |name| headers.iter().find(|header| header.0 == name).map(|header| header.1);
        let location = value("location")
            .map(|to| if to == "same" { Location::SameOrigin } else { Location::OtherOrigin });
        let answer = Answer::new(status, headers).location(location).resumable_at(Some(b"/file"));
        let answer = answer.length(value("content-length").map(|length| length.parse().unwrap()));
        self.exchange.head(&self.policy, &answer, self.now)
    }

    /// Waits for the next request, and answers it.
    #[track_caller]
    pub(crate) fn respond(
        &mut self,
        status: u16,
        headers: &[(&'static str, &'static str)],
    ) -> Result<Part, ResponseError> {
        assert!(self.next_request().is_some(), "no request follows");
        self.head(status, headers)
    }

    #[track_caller]
    pub(crate) fn receive(&mut self, length: usize) -> Range<usize> {
        assert!(matches!(self.step(), Step::Read { .. }), "the body is not being read");
        self.exchange.received(length).unwrap()
    }

    pub(crate) fn end(&mut self) -> Step {
        self.exchange.end().unwrap();
        self.step()
    }

    pub(crate) fn cut(&mut self) -> Step {
        self.exchange.fault(Outcome::UNCLASSIFIED);
        self.step()
    }

    pub(crate) fn pass(&mut self, millis: u32) -> Step {
        self.now = self.now.after(Millis(millis));
        self.step()
    }

    pub(crate) fn read_on(&mut self) -> Step {
        self.exchange.read_on(self.now);
        self.step()
    }

    pub(crate) fn range(&self) -> Option<String> {
        self.exchange.download().map(|download| download.range().to_string())
    }
}

pub(crate) const fn read(millis: u32) -> Step {
    Step::Read { timeout: Millis(millis) }
}

pub(crate) const fn sleep(millis: u32) -> Step {
    Step::Sleep(Millis(millis))
}

#[track_caller]
pub(crate) fn gave_up(step: Step) -> (Reason, Effect, u32) {
    match step {
        Step::GiveUp(failure) => (failure.reason(), failure.effect(), failure.attempts()),
        other => panic!("expected the call to give up, but it said {other:?}"),
    }
}
