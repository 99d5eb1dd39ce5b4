//! Checks that run once, before any request. What they refuse is never sent or retried.

use std::collections::HashSet;
use std::time::Duration;

use redrive_reqwest::Error;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::client::Message;

type Predicate = Box<dyn Fn() -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Guards {
    blocked: Vec<(String, HashSet<String>)>,
    predicates: Vec<(&'static str, Predicate)>,
    window: Option<Duration>,
    last_accepted: Mutex<Option<Instant>>,
}

/// The window, held by one send so that two at once cannot both take it.
pub(crate) struct Turn<'a> {
    last_accepted: Option<MutexGuard<'a, Option<Instant>>>,
    previous: Option<Instant>,
}

fn normal(value: &str) -> String {
    value.trim().to_lowercase()
}

impl Guards {
    /// Refuses a message whose template parameter `param` has one of these values.
    pub(crate) fn block<'a>(
        mut self,
        param: &str,
        values: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        self.blocked.push((param.into(), values.into_iter().map(normal).collect()));
        self
    }

    /// Refuses a send within `window` of the last one that was, or may have been, accepted.
    pub(crate) fn one_send_per(mut self, window: Duration) -> Self {
        self.window = Some(window);
        self
    }

    /// Refuses every send while `predicate` holds.
    pub(crate) fn refuse_if(
        mut self,
        why: &'static str,
        predicate: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicates.push((why, Box::new(predicate)));
        self
    }

    pub(crate) fn check(&self, messages: &[Message]) -> Result<Turn<'_>, Error> {
        if let Some((why, _)) = self.predicates.iter().find(|(_, predicate)| predicate()) {
            return Err(Error::rejected(*why));
        }
        for (param, blocked) in &self.blocked {
            let mut values = messages.iter().filter_map(|message| message.text(param));
            if values.any(|value| blocked.contains(&normal(value))) {
                return Err(Error::rejected(format!("`{param}` is on the block list")));
            }
        }
        let Some(window) = self.window else {
            return Ok(Turn { last_accepted: None, previous: None });
        };
        let free =
            |last: &MutexGuard<'_, Option<Instant>>| last.is_none_or(|at| at.elapsed() >= window);
        let mut last = (self.last_accepted.try_lock().ok().filter(free))
            .ok_or_else(|| Error::rejected(format!("only one send is allowed in {window:?}")))?;
        // Taken now, because a send whose future is dropped may have been accepted.
        let previous = last.replace(Instant::now());
        Ok(Turn { last_accepted: Some(last), previous })
    }
}

impl Turn<'_> {
    /// Starts the window from now, or gives it back if the send was certainly not accepted.
    pub(crate) fn end(self, maybe_accepted: bool) {
        if let Some(mut last) = self.last_accepted {
            *last = if maybe_accepted { Some(Instant::now()) } else { self.previous };
        }
    }
}
