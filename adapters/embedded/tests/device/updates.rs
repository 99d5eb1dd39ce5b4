//! `Retry::download`.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use redrive_embedded::http::{Download, Piece, Problem, Request, Stopped};
use redrive_embedded::{Options, Policy, Reason, Retry, Tick, TimeLimit};
use sensor::Update;

use crate::board::Flash;
use crate::hub::{Hub, MINUTE, Reply, Seen, Then, URL};

/// Its first byte names its version.
pub(crate) fn file(version: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![version; length];
    Rng::with_seed(version.into()).fill(&mut bytes[1..]);
    bytes
}

fn etag(file: &[u8]) -> String {
    format!("etag: \"v{}\"\r\n", file[0])
}

/// The first byte that is asked for, if the request is for this version.
fn start(file: &[u8], seen: &Seen) -> Option<usize> {
    seen.header("if-range").filter(|tag| etag(file).contains(tag))?;
    seen.header("range")?.strip_prefix("bytes=")?.split_once('-')?.0.parse().ok()
}

fn part(file: &[u8], start: usize, most: usize) -> Reply {
    let (length, end) = (file.len(), file.len().min(start.saturating_add(most)));
    if start >= length {
        return Reply::new(416, &format!("content-range: bytes */{length}\r\n"), b"no");
    }
    let range = format!("{}content-range: bytes {start}-{}/{length}\r\n", etag(file), end - 1);
    Reply::new(206, &range, &file[start..end])
}

fn whole(file: &[u8]) -> Reply {
    Reply::new(200, &etag(file), file)
}

pub(crate) fn serve(file: &[u8], seen: &Seen) -> Reply {
    start(file, seen).map_or_else(|| whole(file), |start| part(file, start, usize::MAX))
}

fn chunked(headers: &str, file: &[u8]) -> Reply {
    let mut wire =
        format!("HTTP/1.1 200 \r\n{headers}transfer-encoding: chunked\r\n\r\n").into_bytes();
    for chunk in file.chunks(777).chain([&[][..]]) {
        wire.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    Reply(wire, Then::Listen)
}

/// The example firmware's updater.
pub(crate) struct Installer<'a, 'h> {
    hub: &'a Hub<'h>,
    image: Flash,
    notes: Flash,
}

impl<'a, 'h> Installer<'a, 'h> {
    pub(crate) fn new(hub: &'a Hub<'h>, pages: usize) -> Self {
        Self { hub, image: Flash::new(pages, &hub.power), notes: Flash::new(2, &hub.power) }
    }

    fn open(&self) -> Update<Flash> {
        Update::open(self.image.clone(), self.notes.clone())
    }

    /// Gives whether the update has arrived, unless the power fails.
    pub(crate) fn wake(&self) -> Option<bool> {
        let Hub { time, power, .. } = self.hub;
        let mut retry = Retry::new(time.clone(), || Tick(time.now() as u32), 7);
        let (mut update, mut client, mut buffer) = (self.open(), self.hub.client(), [0; 1024]);
        let fetch = update.fetch(&mut retry, &mut client, URL, &mut buffer);
        time.run(power.during(fetch)).map(|result| result.is_ok())
    }

    pub(crate) fn ready(&self) -> Option<Vec<u8>> {
        let length = self.hub.time.run(self.open().ready()).unwrap()?;
        Some(self.image.bytes.borrow()[..length as usize].to_vec())
    }
}

type Fetched = Result<Option<u64>, Stopped<'static, ()>>;

/// Adds to `kept`, and checks what `Piece` promises.
fn fetch(
    hub: &Hub<'_>,
    request: Request<'_>,
    stored: Option<Download>,
    kept: &mut Vec<u8>,
) -> Fetched {
    let store = async |piece: &Piece<'_>| {
        assert!(piece.offset == 0 || piece.offset == kept.len() as u64);
        assert_eq!(piece.offset as usize % Piece::ALIGN, 0);
        kept.truncate(piece.offset as usize);
        kept.extend(piece.bytes);
        Ok(())
    };
    let (mut retry, mut client, buffer) = (hub.time.retry(), hub.client(), vec![0; 250].leak());
    hub.time.run(retry.download(&mut client, request, stored, buffer, store))
}

fn get(hub: &Hub<'_>) -> Result<Vec<u8>, Stopped<'static, ()>> {
    let mut kept = Vec::new();
    let length = fetch(hub, Request::get(URL), None, &mut kept)?;
    assert_eq!(length, Some(kept.len() as u64));
    Ok(kept)
}

fn gave_up<T>(result: Result<T, Stopped<'static, ()>>) -> crate::queues::Failed {
    let Err(Stopped::Call(error)) = result else { panic!("the call did not give up") };
    error
}

#[test]
fn a_mebibyte_that_is_cut_every_50_kb_arrives_through_a_kibibyte_in_one_call() {
    let file = file(1, 1 << 20);
    // At the second pace, each connection outlasts the timeout and the deadline.
    for pace in [(1460, 0), (500, 2000)] {
        let hub = Hub::new(|seen| serve(&file, seen).cut_after(50_000));
        hub.pace.set(pace);
        let installer = Installer::new(&hub, 1024);
        assert_eq!(installer.wake(), Some(true));
        assert!(installer.ready().as_ref() == Some(&file));
        assert_eq!(hub.connections.get(), 22);
    }
}

#[test]
fn an_update_goes_on_after_a_reboot_and_is_not_fetched_twice() {
    let file = file(1, 10_000);
    let hub = Hub::new(|seen| serve(&file, seen));
    let installer = Installer::new(&hub, 10);
    hub.power.steps_left.set(Some(800));
    assert_eq!((installer.wake(), installer.ready()), (None, None));
    assert_eq!([installer.wake(), installer.wake()], [Some(true); 2]);
    assert_eq!(installer.ready().as_ref(), Some(&file));
    let starts = Vec::from_iter(hub.seen.borrow().iter().map(|seen| start(&file, seen)));
    assert_eq!(starts, [None, Some(5119), Some(9999)]);
}

#[test]
fn whatever_the_server_does_the_file_is_one_version_or_the_call_fails() {
    let (versions, mut arrived) = ([file(1, 3000), file(2, 3000), file(3, 1000)], 0);
    for seed in 0..1000 {
        let (mut luck, mut file) = (Rng::with_seed(seed), &versions[0]);
        let pace = (luck.usize(1..600), 0);
        let hub = Hub::new(|seen| {
            if luck.u8(..10) == 0 {
                file = &versions[luck.usize(..3)];
            }
            let asked =
                seen.header("range").map_or("0", |range| range[6..].split_once('-').unwrap().0);
            let reply = match luck.u8(..10) {
                0 => whole(file),
                1 => chunked(&etag(file), file),
                2 => chunked("", file),
                // It ignores `If-Range`, or sends another range, or only some of it.
                3 => part(file, asked.parse().unwrap(), usize::MAX),
                4 => part(file, luck.usize(..3500), usize::MAX),
                5 => part(file, asked.parse().unwrap(), 500),
                6 => Reply::status(503),
                _ => serve(file, seen),
            };
            reply.cut_after(luck.usize(..2500))
        });
        hub.pace.set(pace);
        if let Ok(bytes) = get(&hub) {
            assert!(versions.contains(&bytes), "seed {seed}");
            arrived += 1;
        }
    }
    assert!(arrived > 400, "{arrived}");
}

#[test]
fn a_server_that_ignores_ranges_or_sends_short_ones_still_serves() {
    let file = file(1, 3000);
    let ignoring = Hub::playing([whole(&file).cut_after(1000), chunked(&etag(&file), &file)]);
    assert_eq!(get(&ignoring).unwrap(), file);
    let short = Hub::new(|seen| match start(&file, seen) {
        Some(start) => part(&file, start, 100),
        None => whole(&file).cut_after(500),
    });
    assert_eq!(get(&short).unwrap(), file);
}

#[test]
fn a_stored_part_of_another_version_is_replaced() {
    let (old, new) = (file(1, 3000), file(2, 1000));
    for first in [whole(&new), part(&new, 2048, usize::MAX), part(&new, 512, usize::MAX)] {
        let hub = Hub::playing([first, whole(&new)]);
        let (stored, mut kept) = (Download::stored(2048, b"\"v1\"").ok(), old[..2048].to_vec());
        assert_eq!(fetch(&hub, Request::get(URL), stored, &mut kept).unwrap(), Some(1000));
        assert_eq!(kept, new);
    }
}

#[test]
fn fetching_the_same_bytes_again_earns_no_retry() {
    let versions = [file(1, 3000), file(2, 3000)];
    let unresumable = Hub::new(|_| Reply::new(200, "", &versions[0]).cut_after(1000));
    assert_eq!(gave_up(get(&unresumable)).attempts(), 3);
    let mut turns = versions.iter().cycle();
    let flapping = Hub::new(|seen| serve(turns.next().unwrap(), seen).cut_after(1000));
    assert_eq!(gave_up(get(&flapping)).attempts(), 3);
}

#[test]
fn a_body_that_stalls_goes_on_from_where_it_stood() {
    let file = file(1, 3000);
    let hub = Hub::new(|seen| Reply(serve(&file, seen).cut_after(2000).0, Then::Listen));
    assert_eq!((get(&hub).unwrap(), hub.connections.get()), (file.clone(), 2));
}

#[test]
fn a_deadline_that_was_set_ends_a_download_that_advances() {
    let file = file(1, 100_000);
    let hub = Hub::new(|seen| serve(&file, seen));
    hub.pace.set((250, 1000));
    let policy = Policy::DEVICE.deadline(Duration::from_secs(60));
    let request = Request::get(URL).options(Options::inferred().policy(&policy));
    let error = gave_up(fetch(&hub, request, None, &mut Vec::new()));
    assert_eq!((error.reason(), error.time_limit()), (Reason::Deadline, Some(TimeLimit::Deadline)));
    assert_eq!((hub.time.now(), error.retry_in().is_some()), (MINUTE, true));
}

#[test]
fn slow_storage_is_not_the_servers_time_and_its_failure_comes_back() {
    let file = file(1, 3000);
    let (hub, pieces) = (Hub::new(|seen| serve(&file, seen)), Cell::new(0));
    let store = async |_: &Piece<'_>| {
        hub.time.sleep(2 * MINUTE).await;
        if pieces.replace(pieces.get() + 1) < 5 { Ok(()) } else { Err("worn out") }
    };
    let (mut retry, mut client, mut buffer) = (hub.time.retry(), hub.client(), [0; 256]);
    let result =
        hub.time.run(retry.download(&mut client, Request::get(URL), None, &mut buffer, store));
    assert!(matches!(result, Err(Stopped::Storage("worn out"))));
    assert_eq!(hub.connections.get(), 1);
}

#[test]
fn no_file_is_told_from_an_empty_one() {
    for (status, length, left) in
        [(304, None, &b"old"[..]), (204, None, b"old"), (200, Some(0), b"")]
    {
        let (hub, mut kept) = (Hub::playing([Reply::status(status)]), b"old".to_vec());
        assert_eq!(
            (fetch(&hub, Request::get(URL), None, &mut kept).unwrap(), &kept[..]),
            (length, left)
        );
    }
}

#[test]
fn a_promise_to_make_the_file_later_is_not_stored_as_the_file() {
    let (hub, mut kept) = (Hub::playing([Reply::new(202, "", &[b'x'; 1000])]), b"old".to_vec());
    let length = fetch(&hub, Request::get(URL), None, &mut kept).unwrap();
    assert_eq!((length, &kept[..]), (None, &b"old"[..]));
}

#[test]
fn an_error_is_not_stored_and_a_range_of_the_callers_is_rejected() {
    let (hub, mut kept) = (Hub::playing([Reply::new(404, "", &[b'x'; 100])]), Vec::new());
    let error = gave_up(fetch(&hub, Request::get(URL), None, &mut kept));
    assert_eq!((error.response().unwrap().body().len(), kept.len()), (100, 0));
    let ranged = Request::get(URL).headers(&[("Range", "bytes=5-")]);
    let error = gave_up(fetch(&hub, ranged, None, &mut kept));
    assert!(matches!((error.attempts(), error.last_error()), (0, Some(Problem::OwnRange))));
}

#[test]
fn a_write_whose_streamed_answer_breaks_is_not_repeated() {
    let hub = Hub::playing([whole(&file(1, 3000)).cut_after(1000)]);
    let error = gave_up(fetch(&hub, Request::post(URL, b""), None, &mut Vec::new()));
    assert_eq!((error.attempts(), error.reason()), (1, Reason::UnsafeToRepeat));
}

#[test]
fn a_download_goes_on_behind_a_redirect() {
    let (file, mut moved) = (file(1, 3000), [true, false].into_iter().cycle());
    let hub = Hub::new(|seen| match moved.next() {
        Some(true) => Reply::new(302, "location: /v1.bin\r\n", b""),
        _ => serve(&file, seen).cut_after(700),
    });
    assert_eq!(get(&hub).unwrap(), file);
}

/// Gives what is stored after a call with no retry, which began with all of `old`.
fn check_for_update(hub: &Hub<'_>, old: &[u8], validator: &str) -> Vec<u8> {
    const ONE_ATTEMPT: Policy = Policy::DEVICE.retries(0);
    let request = Request::get(URL).options(Options::inferred().policy(&ONE_ATTEMPT));
    let (stored, mut kept) =
        (Download::stored(old.len() as u64, validator.as_bytes()), old.to_vec());
    assert_eq!(fetch(hub, request, stored.ok(), &mut kept).unwrap(), Some(kept.len() as u64));
    kept
}

/// As an object store that ignores `If-Range`.
fn serve_by_range(file: &[u8], seen: &Seen) -> Reply {
    let start = seen.header("range").map(|range| range[6..].split_once('-').unwrap().0);
    start.map_or_else(|| whole(file), |start| part(file, start.parse().unwrap(), usize::MAX))
}

#[test]
fn a_whole_file_is_replaced_by_a_new_version_of_any_size_even_with_no_retry() {
    let old = file(1, 3000);
    for (current, requests) in [(old.clone(), 1), (file(2, 3000), 2), (file(2, 1000), 2)] {
        let hub = Hub::new(|seen| serve_by_range(&current, seen));
        hub.pace.set((536, 900));
        assert_eq!(check_for_update(&hub, &old, "\"v1\""), current);
        assert_eq!(hub.seen.borrow().len(), requests);
    }
}

#[test]
fn a_file_that_fails_the_precondition_of_its_date_begins_again() {
    let (date, new) = ("Thu, 14 Jan 2027 08:00:00 GMT", file(2, 3000));
    let hub = Hub::playing([Reply::new(412, "", &[b'x'; 500]), whole(&new)]);
    assert_eq!(check_for_update(&hub, &file(1, 3000), date), new);
    assert_eq!(hub.seen.borrow()[0].header("if-unmodified-since"), Some(date));
}

#[test]
fn a_redirect_that_has_moved_to_another_file_with_the_same_etag_begins_again() {
    let old = file(1, 3000);
    let new = Vec::from_iter(old.iter().map(|&byte| if byte == 1 { 1 } else { 0 }));
    let mut requests = 0;
    let hub = Hub::new(|seen| {
        requests += 1;
        match requests {
            1 => Reply::new(302, "location: /old\r\n", b""),
            2 => whole(&old).cut_after(1000),
            3 | 5 => Reply::new(302, "location: /new\r\n", b""),
            _ => serve(&new, seen),
        }
    });
    assert_eq!(get(&hub).unwrap(), new);
}

#[test]
fn an_update_is_resumed_at_a_cdn_whose_signature_changes() {
    let image = file(1, 20_000);
    let hub = Hub::new(|seen| match seen.header("Host") {
        Some("cdn.test") => serve(&image, seen).cut_after(6000),
        _ => Reply::new(302, &format!("location: //cdn.test/1?signed={}\r\n", seen.at), b""),
    });
    let installer = Installer::new(&hub, 20);
    assert_eq!((installer.wake(), hub.connections.get()), (Some(true), 8));
    assert!(installer.image.bytes.borrow().starts_with(&image));
}
