//! An exchange, against a server whose file changes and moves, and whose responses break anywhere.
#![no_main]

use arbitrary::Arbitrary;
use redrive::{
    Advice, Answer, Call, Download, Effect, Exchange, Hop, Location, Millis, OnChange, Outcome,
    Part, Policy, Reading, Redirects, Safety, Step, Tick,
};

const RETRIES: u32 = 3;
const REDIRECTS: u32 = 2;

#[derive(Arbitrary, Debug)]
struct Input {
    is_write: bool,
    is_direct: bool,
    reading: u8,
    /// How much of which file an earlier call kept, and whether a change is then an error.
    stored: Option<(u8, File, bool)>,
    max_size: Option<u8>,
    replies: Vec<Reply>,
}

/// Files at two paths can have the same tag and length, and other bytes.
#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
struct File {
    is_elsewhere: bool,
    is_new: bool,
}

/// One byte of a body: which file it is of, and its offset there. An error's is of none.
type Byte = Option<(File, u64)>;

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Reply {
    Refused,
    Lost,
    Silent,
    Status { status: u8, location: Option<bool>, transfer: Transfer },
    File { file: File, has_tag: bool, range: Option<(u8, u8)>, transfer: Transfer },
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Transfer {
    has_length: bool,
    chunk: u8,
    /// After how many bytes it stops, and whether it then falls silent or breaks.
    stop: Option<(u8, bool)>,
    advice: Option<bool>,
}

struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    location: Option<Location>,
    path: &'static [u8],
    body: Vec<Byte>,
    sent: usize,
    transfer: Transfer,
}

impl File {
    const LENGTH: u64 = 40;

    fn tag(self) -> &'static str {
        if self.is_new { "\"2\"" } else { "\"1\"" }
    }

    fn bytes(self, range: std::ops::Range<u64>) -> Vec<Byte> {
        range.map(|at| Some((self, at))).collect()
    }
}

impl Reply {
    /// `asked` is where the request's range begins. The server may send more or less than that.
    fn respond(self, asked: Option<u64>) -> Option<Response> {
        let blank = |status, body, transfer| {
            let (headers, location) = (Vec::new(), None);
            Response { status, headers, location, path: b"/a", body, sent: 0, transfer }
        };
        let mut response = match self {
            Self::Refused | Self::Lost | Self::Silent => return None,
            Self::Status { status, location, transfer } => {
                let status = [302, 303, 307, 400, 412, 429, 500, 503][usize::from(status % 8)];
                let place = |same| if same { Location::SameOrigin } else { Location::OtherOrigin };
                Response { location: location.map(place), ..blank(status, vec![None; 5], transfer) }
            }
            Self::File { file, has_tag, range, transfer } => {
                let mut response = blank(200, file.bytes(0..File::LENGTH), transfer);
                if let Some((asked, (early, most))) = asked.zip(range) {
                    let start = asked.saturating_sub(early.into()).min(File::LENGTH - 1);
                    let end = File::LENGTH.min(start + 1 + u64::from(most));
                    let range = format!("bytes {start}-{}/{}", end - 1, File::LENGTH);
                    response = blank(206, file.bytes(start..end), transfer);
                    response.headers.push(("content-range", range));
                }
                response.headers.extend(has_tag.then(|| ("etag", file.tag().into())));
                Response { path: if file.is_elsewhere { b"/b" } else { b"/a" }, ..response }
            }
        };
        response.headers.extend(response.length().map(|n| ("content-length", n.to_string())));
        Some(response)
    }
}

impl Response {
    fn length(&self) -> Option<u64> {
        self.transfer.has_length.then_some(self.body.len() as u64)
    }

    fn answer(&self) -> Answer<'_, [(&'static str, String)]> {
        let answer = Answer::new(self.status, &self.headers[..]).location(self.location);
        answer.length(self.length()).resumable_at(Some(self.path))
    }

    /// Gives the exchange what comes next, and the driver the bytes to keep.
    fn read(&mut self, exchange: &mut Exchange, timeout: Millis, now: &mut Tick) -> &[Byte] {
        let stop = self.transfer.stop.map_or(usize::MAX, |(after, _)| after.into());
        let end = (self.sent + 1 + usize::from(self.transfer.chunk)).min(self.body.len()).min(stop);
        let chunk = &self.body[std::mem::replace(&mut self.sent, end)..end];
        match self.transfer.stop {
            _ if !chunk.is_empty() => {
                return &chunk[exchange.received(chunk.len()).unwrap_or(0..0)];
            }
            _ if end == self.body.len() => drop(exchange.end()),
            Some((_, true)) if timeout != Millis::MAX => *now = now.after(timeout),
            _ => exchange.fault(Outcome::UNCLASSIFIED),
        }
        &[]
    }
}

/// Panics unless `bytes` are the start of one file.
fn check_prefix(bytes: &[Byte]) {
    let Some(first) = bytes.first() else { return };
    let (file, _) = first.expect("an error's body passed for the file");
    assert_eq!(bytes, file.bytes(0..bytes.len() as u64), "two files were mixed");
}

fn start(input: &Input, policy: &Policy) -> (Exchange, Vec<Byte>) {
    let (safety, method) =
        if input.is_write { (Safety::Once, "POST") } else { (Safety::Read, "GET") };
    let mut exchange = Exchange::new(Call::new(policy, safety, 7), method);
    if input.is_direct {
        exchange.set_redirects(Redirects::Followed { most: REDIRECTS });
    }
    let readings = [Reading::Buffered, Reading::Streamed, Reading::BufferedIfSmall];
    let max_size = input.max_size.map_or(u64::MAX, u64::from);
    exchange.set_reading(readings[usize::from(input.reading % 3)], max_size);
    let Some((length, file, fails)) = input.stored.filter(|_| !input.is_write) else {
        return (exchange, Vec::new());
    };
    let length = u64::from(length).min(File::LENGTH);
    let mut stored = Download::stored(length, file.tag().as_bytes()).unwrap();
    stored.locate(if file.is_elsewhere { b"/b" } else { b"/a" }).unwrap();
    exchange.set_download(stored, if fails { OnChange::Fail } else { OnChange::Restart });
    (exchange, file.bytes(0..length))
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let policy = Policy::DEFAULT.retries(RETRIES).attempt_timeout(Millis(5000).into());
    let (mut exchange, mut stored) = start(&input, &policy);
    let (mut replies, mut now) = (input.replies.iter(), Tick(0));
    let (mut last, mut kept) = (None::<Response>, Vec::new());
    let (mut is_delivered, mut may_be_applied, mut stalls, mut furthest) = (false, false, 0, 0);
    loop {
        match (exchange.poll(&mut (), now), &mut last) {
            (Step::Send { hop, timeout }, _) => {
                if input.is_write {
                    assert!(!may_be_applied, "a duplicate");
                    assert!(matches!(hop, Hop::First | Hop::SameOrigin), "a write left its origin");
                }
                stalls += 1;
                assert!(
                    stalls <= (RETRIES + 2) * (REDIRECTS + 1) * 2,
                    "it goes on without progress"
                );
                let reply = replies.next().unwrap_or(&Reply::Lost);
                last = reply.respond(exchange.download().map(Download::offset));
                let is_turned_away = match &last {
                    Some(response) => matches!(response.status, 307 | 400 | 412),
                    None => matches!(reply, Reply::Refused),
                };
                may_be_applied |= !(input.is_direct && is_turned_away);
                match (&last, reply) {
                    (Some(response), _) => {
                        let part = exchange.head(&policy, &response.answer(), now);
                        if !is_delivered {
                            kept.truncate(exchange.held() as usize);
                        }
                        if part == Ok(Part::New) && response.status == 200 {
                            assert!(!is_delivered, "the caller's file began again");
                            stored.clear();
                        }
                    }
                    (None, Reply::Silent) => now = now.after(timeout),
                    (None, Reply::Refused) => {
                        exchange.fault(Outcome::transient(Effect::NotApplied))
                    }
                    (None, _) => exchange.fault(Outcome::UNCLASSIFIED),
                }
            }
            (Step::Read { timeout }, Some(response)) => {
                let is_success = exchange.outcome().is_success();
                let bytes = response.read(&mut exchange, timeout, &mut now);
                kept.extend(bytes.iter().filter(|_| is_success));
                if exchange.download().is_some() && stored.len() + kept.len() > furthest {
                    (furthest, stalls) = (stored.len() + kept.len(), 0);
                }
            }
            (Step::Judge, Some(response)) => {
                let advice = |again| if again { Advice::Retry } else { Advice::Stop };
                let advice = response.transfer.advice.map(advice);
                exchange.judge(&policy, &response.answer(), advice, now).unwrap();
            }
            (Step::Sleep(wait), _) => now = now.after(wait),
            (Step::Deliver, _) => {
                is_delivered = true;
                exchange.read_on(now);
            }
            (Step::Done, _) => {
                stored.append(&mut kept);
                assert_eq!(stored.len() as u64, File::LENGTH, "a part passed for the whole");
                return check_prefix(&stored);
            }
            (Step::GiveUp(failure), _) => {
                let is_true = failure.effect() != Effect::NotApplied || !may_be_applied;
                assert!(is_true || !input.is_write, "a write is said not to have been applied");
                break;
            }
            (Step::Broken, _) => break,
            (step, None) => panic!("{step:?} with no response"),
        }
    }
    if is_delivered {
        check_prefix(&[stored, kept].concat());
    }
});
