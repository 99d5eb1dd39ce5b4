//! Honours idempotency keys, by `redrive-server`'s rules.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode};
use redrive::{Effect, Key, Safety, UnixTime};
use redrive_server::ledger::{
    Admission, Change, Claim, Fingerprint, Record, Refusal, Rules, Slot, Stored, Table, Ticket,
    Verdict,
};

pub(super) const REPLAYED: &str = "idempotent-replayed";

pub(super) struct Keys {
    rules: Rules,
    records: Table<Record>,
}

/// The right to run the handler under a key.
pub(super) struct Reservation(Slot, Claim);

impl Keys {
    pub(super) fn new(lifetime: Option<Duration>) -> Self {
        let key_lifetime = lifetime.unwrap_or(Rules::DEFAULT.key_lifetime);
        // This server never crashes, so its leases never end.
        let rules = Rules { key_lifetime, lease: Duration::MAX, ..Rules::DEFAULT };
        Self { rules, records: Table::default() }
    }

    /// Reserves `key` for the request at `place`, or gives the response that it gets instead.
    pub(super) fn reserve(
        &mut self,
        key: &Key,
        request: &Request<Bytes>,
        place: usize,
        now: UnixTime,
    ) -> Result<Reservation, Box<Response<Bytes>>> {
        let fingerprint = Fingerprint::request(request.method(), request.uri(), request.body());
        let claim = Claim { fingerprint, ticket: Ticket((place as u128).to_be_bytes()) };
        let slot = Slot::request("", key);
        match self.rules.reserve(self.records.get(slot, now), claim, now) {
            Admission::Run(record) => self.put(slot, record, now),
            Admission::Replay(answer) => return Err(replay(answer).into()),
            Admission::Refuse(refusal) => return Err(refuse(refusal).into()),
        }
        Ok(Reservation(slot, claim))
    }

    pub(super) fn finish(
        &mut self,
        reserved: Reservation,
        response: &Response<Bytes>,
        now: UnixTime,
    ) {
        let Reservation(slot, claim) = reserved;
        let mut answer = Stored::new(response.status(), response.body().clone());
        answer.headers = response.headers().clone();
        let verdict = match answer.status.as_u16() {
            401 | 403 | 429 | 307 | 308 => Verdict::NotApplied,
            status @ 400.. if Effect::of_status(status, Safety::Once) == Effect::Unknown => {
                Verdict::Unknown(Some(answer))
            }
            _ => Verdict::Answered(answer),
        };
        match self.rules.finish(self.records.get(slot, now), claim, &verdict) {
            Change::Put(record) => self.put(slot, record, now),
            Change::Remove => self.records.remove(slot),
            Change::Keep => {}
        }
    }

    fn put(&mut self, slot: Slot, record: Record, now: UnixTime) {
        let kept = i64::try_from(self.rules.retention(&record).as_millis()).unwrap_or(i64::MAX);
        let expires = now.as_millis().saturating_add(kept);
        self.records.put(slot, record, UnixTime::from_millis(expires));
    }
}

fn replay(answer: Stored) -> Response<Bytes> {
    let mut response = Response::new(answer.body);
    (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
    response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    response
}

fn refuse(refusal: Refusal) -> Response<Bytes> {
    let mut response = match refusal {
        Refusal::Conflict => return error(StatusCode::CONFLICT, "idempotency_conflict", None),
        Refusal::Running => {
            return error(
                StatusCode::CONFLICT,
                "idempotency_in_progress",
                Some(Duration::from_secs(1)),
            );
        }
        Refusal::Unknown(_, Some(answer)) => replay(*answer),
        _ => error(StatusCode::INTERNAL_SERVER_ERROR, "idempotency_outcome_unknown", None),
    };
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    response
}

pub(super) fn error(status: StatusCode, code: &str, hint: Option<Duration>) -> Response<Bytes> {
    let mut response = json(status, format!(r#"{{"error":{{"code":"{code}"}}}}"#));
    if let Some(hint) = hint {
        response.headers_mut().insert("retry-after", (hint.as_secs_f64().ceil() as u64).into());
    }
    response
}

pub(super) fn json(status: StatusCode, body: String) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/json"));
    response
}
