//! What the client means to send, as the run with no faults shows it.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use http::Method;

use super::calls::{CLOSURE, Owner};
use super::journal::Journal;
use super::trace::Exchange;

/// A method, and an address without its query.
pub(super) type Endpoint = (Method, String);

/// What a request asks for, whatever its key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Content {
    endpoint: Endpoint,
    query: Bytes,
    body: Bytes,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) requests: usize,
    /// The points at which the client could have crashed.
    pub(super) awaits: u32,
    /// The endpoints to which one call sends several writes.
    pub(super) batched: HashSet<Endpoint>,
    /// The endpoints to which the closure sends like writes in a row, so that a body tells
    /// nothing there, and how many writes it sends to each.
    pub(super) repeated: HashMap<Endpoint, usize>,
    writes: HashMap<Owner, usize>,
}

impl Plan {
    pub(super) fn of(healthy: &Journal) -> Self {
        let trace = &healthy.trace;
        let mut plan =
            Self { requests: trace.exchanges.len(), awaits: healthy.awaits, ..Self::default() };
        let mut seen = HashSet::new();
        let mut contents = HashMap::<_, Vec<_>>::new();
        let firsts = healthy.groups.all().iter().map(|requests| &trace.exchanges[requests[0]]);
        for write in firsts.filter(|first| first.is_write()) {
            let owner = trace.calls.owner(write.call);
            *plan.writes.entry(owner.clone()).or_default() += 1;
            let Some(endpoint) = write.endpoint() else { continue };
            if !seen.insert((owner, endpoint.clone())) {
                plan.batched.insert(endpoint.clone());
            }
            if write.call == CLOSURE {
                contents.entry(endpoint).or_default().push(write.content());
            }
        }
        for (endpoint, contents) in contents {
            if contents.iter().collect::<HashSet<_>>().len() < contents.len() {
                plan.repeated.insert(endpoint, contents.len());
            }
        }
        plan
    }

    /// How many writes `owner` means to make. A call's number may stand for another call in
    /// another run, so that is known only of the closure and of operations.
    pub(super) fn writes(&self, owner: &Owner) -> usize {
        match owner {
            Owner::Call(CLOSURE) | Owner::Operation(_) => *self.writes.get(owner).unwrap_or(&0),
            Owner::Call(_) => 0,
        }
    }
}

impl Exchange {
    pub(super) fn endpoint(&self) -> Option<Endpoint> {
        let (method, uri) = self.target.as_ref()?;
        let host = uri.authority().map_or("", |authority| authority.as_str());
        Some((method.clone(), format!("{host}{}", uri.path())))
    }

    /// `None` for a write whose body did not come whole.
    pub(super) fn content(&self) -> Option<Content> {
        let (_, uri) = self.target.as_ref().filter(|_| self.body_is_whole || !self.is_write())?;
        let query = Bytes::copy_from_slice(uri.query().unwrap_or_default().as_bytes());
        Some(Content {
            endpoint: self.endpoint()?,
            query: self.without_key(query),
            body: self.without_key(self.body.clone()),
        })
    }

    fn without_key(&self, text: Bytes) -> Bytes {
        let Some(key) = self.key.as_ref().filter(|_| self.key_is_in_content) else { return text };
        let key = key.as_bytes();
        match text.windows(key.len()).position(|window| window == key) {
            Some(start) => [&text[..start], &text[start + key.len()..]].concat().into(),
            None => text,
        }
    }
}
