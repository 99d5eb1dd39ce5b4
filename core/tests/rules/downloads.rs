//! Going on with a body that broke, and never mixing two versions of a file.

use proptest::prelude::*;
use redrive::DownloadError::{
    BadValidator, Changed, OtherEncoding, Status, Unconfirmed, WrongRange,
};
use redrive::{Download, DownloadError, Rejoin};

use crate::scene::seeded;

const V1: (&str, &str) = ("ETag", "\"v1\"");
const DATE: (&str, &str) = ("Date", "Fri, 15 Jan 2027 08:00:00 GMT");
const OLD: (&str, &str) = ("Last-Modified", "Fri, 15 Jan 2027 07:59:00 GMT");
const LENGTH: (&str, &str) = ("Content-Length", "1000");
const COMPLETE: Result<Rejoin, DownloadError> = Ok(Rejoin { skip: 0, take: 0 });

fn range(value: &str) -> (&str, &str) {
    ("Content-Range", value)
}

/// A download that began with these headers and has read 400 bytes.
fn cut(status: u16, headers: &[(&str, &str)]) -> Download {
    let mut download = Download::begin(status, headers).unwrap();
    download.advance(400);
    download
}

fn rejoin(status: u16, headers: &[(&str, &str)]) -> Result<Rejoin, DownloadError> {
    cut(200, &[V1, LENGTH]).rejoin(status, headers)
}

#[test]
fn a_download_needs_a_strong_validator_and_one_range() {
    let long = format!("\"{}\"", "x".repeat(Download::MAX_VALIDATOR));
    let refused: [(u16, &[(&str, &str)]); 10] = [
        (200, &[LENGTH]),
        (200, &[("etag", "W/\"v1\""), OLD, DATE]),
        (200, &[V1, ("etag", "\"v2\"")]),
        (200, &[("etag", &long)]),
        (200, &[OLD]),
        (200, &[("last-modified", "Fri, 15 Jan 2027 07:59:01 GMT"), DATE]),
        (200, &[V1, ("Accept-Ranges", "None")]),
        (206, &[V1, ("content-type", "multipart/byteranges; boundary=a")]),
        (204, &[V1]),
        (416, &[V1, range("bytes */1000")]),
    ];
    for (status, headers) in refused {
        assert_eq!(Download::begin(status, headers), None, "{status} {headers:?}");
    }
    assert_eq!(cut(200, &[OLD, DATE, V1, V1]).validator(), V1.1.as_bytes());
    assert_eq!(cut(200, &[OLD, DATE]).validator(), OLD.1.as_bytes());
}

#[test]
fn a_request_with_its_own_range_asks_for_the_rest_of_that() {
    let mut download = cut(206, &[V1, range("bytes 100-799/1000")]);
    assert_eq!((download.offset(), download.range().to_string()), (500, "bytes=500-799".into()));
    assert_eq!(download.rejoin(200, &[V1, LENGTH]), Ok(Rejoin { skip: 500, take: 300 }));
}

#[test]
fn bytes_that_were_already_read_are_skipped() {
    assert_eq!(rejoin(200, &[V1]), Ok(Rejoin { skip: 400, take: 600 }));
    assert_eq!(rejoin(206, &[V1, range("bytes=256-511/*")]), Ok(Rejoin { skip: 144, take: 112 }));
    assert_eq!(cut(200, &[V1]).rejoin(200, &[V1]), Ok(Rejoin { skip: 400, take: u64::MAX }));
}

#[test]
fn whatever_could_mix_versions_is_an_error_that_names_its_cause() {
    let rest = range("bytes 400-999/1000");
    assert_eq!(rejoin(200, &[("etag", "\"v2\""), LENGTH]), Err(Changed));
    assert_eq!(rejoin(206, &[("etag", "W/\"v1\""), rest]), Err(Changed));
    assert_eq!(rejoin(206, &[V1, range("bytes 400-999/1001")]), Err(Changed));
    assert_eq!(rejoin(200, &[V1, ("content-length", "600")]), Err(Changed));
    assert_eq!(rejoin(206, &[rest]), Err(Unconfirmed));
    assert_eq!(rejoin(206, &[V1, rest, ("content-encoding", "gzip")]), Err(OtherEncoding));
    assert_eq!(rejoin(403, &[V1]), Err(Status(403)));
    assert_eq!(rejoin(206, &[V1, rest, LENGTH]), Err(WrongRange));
    assert_eq!(rejoin(200, &[V1, rest]), Err(WrongRange));
    for wrong in ["bytes 401-999/1000", "bytes 0-399/1000", "bytes 400-1000/1000", "400-999", ""] {
        assert_eq!(rejoin(206, &[V1, range(wrong)]), Err(WrongRange), "{wrong}");
    }
    assert_eq!(cut(200, &[V1]).rejoin(206, &[V1, range("bytes 400-499/*")]), Err(WrongRange));
    assert!(Changed.to_string().ends_with("the file has changed on the server"));
}

fn stored(offset: u64) -> Download {
    Download::stored(offset, V1.1.as_bytes()).unwrap()
}

#[test]
fn a_file_that_may_be_whole_asks_for_its_last_byte_to_learn_the_version() {
    assert_eq!([0, 1000].map(|at| stored(at).range().to_string()), ["bytes=0-", "bytes=999-"]);
    let last = range("bytes 999-999/1000");
    assert_eq!(stored(1000).rejoin(206, &[V1, last]), COMPLETE);
    assert_eq!(stored(1000).rejoin(206, &[("etag", "\"v2\""), last]), Err(Changed));
    assert_eq!(stored(1000).rejoin(206, &[last]), Err(Unconfirmed));
    let rest = [V1, range("bytes 399-999/1000")];
    assert_eq!(stored(400).rejoin(206, &rest), Ok(Rejoin { skip: 1, take: 600 }));
}

#[test]
fn a_416_completes_only_an_empty_file() {
    assert_eq!(stored(0).rejoin(416, &[range("bytes */0")]), COMPLETE);
    assert_eq!(stored(0).rejoin(416, &[DATE]), COMPLETE);
    assert_eq!(stored(1000).rejoin(416, &[DATE]), Err(Changed));
    assert_eq!(stored(1000).rejoin(416, &[range("bytes */999")]), Err(Changed));
    assert_eq!(stored(1000).rejoin(416, &[range("bytes */1000")]), Err(WrongRange));
    assert_eq!(rejoin(416, &[range("bytes */400")]), Err(Changed));
    assert_eq!(Download::begin(200, &[V1, LENGTH]).unwrap().rejoin(416, &[DATE]), Err(Changed));
}

#[test]
fn a_date_is_a_precondition_too_so_a_part_need_not_repeat_it() {
    let dated = || cut(200, &[OLD, DATE, LENGTH]);
    assert_eq!(dated().conditions(), ["if-range", "if-unmodified-since"]);
    assert_eq!(stored(1).conditions(), ["if-range"]);
    let (rest, newer) = (range("bytes 400-999/1000"), (OLD.0, DATE.1));
    assert_eq!(dated().rejoin(206, &[rest]), Ok(Rejoin { skip: 0, take: 600 }));
    assert_eq!(dated().rejoin(206, &[rest, newer]), Err(Changed));
    assert_eq!(dated().rejoin(412, &[DATE]), Err(Changed));
    assert_eq!(dated().rejoin(200, &[LENGTH]), Err(Unconfirmed));
}

#[test]
fn a_part_of_a_file_of_the_same_length_need_not_repeat_the_encoding() {
    let (gzip, rest) = (("content-encoding", "gzip"), [V1, range("bytes 400-999/1000")]);
    assert_eq!(cut(200, &[V1, LENGTH, gzip]).rejoin(206, &rest), Ok(Rejoin { skip: 0, take: 600 }));
    assert_eq!(cut(200, &[V1, LENGTH, gzip]).rejoin(200, &[V1, LENGTH]), Err(OtherEncoding));
    assert_eq!(cut(200, &[V1, gzip]).rejoin(206, &rest), Err(OtherEncoding));
}

#[test]
fn another_path_is_another_file_but_another_query_is_not() {
    let mut download = stored(400);
    let paths = ["/a?signature=1", "/a?signature=2", "/b?signature=1", "/a"];
    assert_eq!(
        paths.map(|path| download.locate(path.as_bytes())),
        [Ok(()), Ok(()), Err(Changed), Ok(())]
    );
}

#[test]
fn a_later_process_goes_on_from_an_offset_and_a_validator() {
    for validator in [V1, OLD] {
        let mut download = Download::stored(400, format!("{}\n", validator.1).as_bytes()).unwrap();
        assert!(!download.is_short());
        let rejoined = download.rejoin(206, &[validator, range("bytes 400-999/1000")]);
        assert!(rejoined == Ok(Rejoin { skip: 0, take: 600 }) && download.is_short());
    }
    for bad in ["", "W/\"v1\"", "\"v1\"\r\ncookie: a"] {
        assert_eq!(Download::stored(0, bad.as_bytes()), Err(BadValidator), "{bad:?}");
    }
}

/// How a server answers one request.
#[derive(Clone, Debug)]
struct Turn {
    version: usize,
    answers: Answers,
    heeds_if_range: bool,
    declares_length: bool,
    breaks_after: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Answers {
    AsAsked,
    Whole,
    Shifted(isize),
    AtMost(usize),
    Unsatisfiable,
    WithNoValidator,
    Compressed,
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let answers = prop_oneof![
        12 => Just(Answers::AsAsked),
        3 => Just(Answers::Whole),
        3 => (-20..5isize).prop_map(Answers::Shifted),
        3 => (2..40usize).prop_map(Answers::AtMost),
        1 => Just(Answers::Unsatisfiable),
        1 => Just(Answers::WithNoValidator),
        1 => Just(Answers::Compressed),
    ];
    let version = prop_oneof![12 => Just(0), 1 => 1..3usize];
    let turn = (version, answers, any::<[bool; 2]>(), proptest::option::weighted(0.8, 0..60usize));
    let turn =
        turn.prop_map(|(version, answers, [heeds_if_range, declares_length], breaks_after)| Turn {
            version,
            answers,
            heeds_if_range,
            declares_length,
            breaks_after,
        });
    proptest::collection::vec(turn, 0..8)
}

/// No two versions have the same byte at any offset. The first two have the same length.
fn file(version: usize) -> Vec<u8> {
    (0..[100, 100, 40][version]).map(|at| (at + 50 * version) as u8).collect()
}

fn validator(version: usize, by_date: bool) -> (&'static str, String) {
    match by_date {
        true => ("last-modified", format!("Thu, 14 Jan 2027 08:00:0{version} GMT")),
        false => ("etag", format!("\"v{version}\"")),
    }
}

type Response = (u16, Vec<(&'static str, String)>, Vec<u8>);

impl Turn {
    const HONEST: Self = Self {
        version: 0,
        answers: Answers::AsAsked,
        heeds_if_range: true,
        declares_length: true,
        breaks_after: None,
    };

    fn respond(&self, range: Option<&str>, if_range: Option<&[u8]>, by_date: bool) -> Response {
        let (file, validator) = (file(self.version), validator(self.version, by_date));
        let is_stale = if_range.is_some_and(|sent| sent != validator.1.as_bytes());
        // A server may leave the date out of a part only because it heeds a precondition.
        if by_date && is_stale && matches!(self.answers, Answers::WithNoValidator) {
            return (412, Vec::new(), Vec::new());
        }
        let ignores = matches!(self.answers, Answers::Whole) || (is_stale && self.heeds_if_range);
        let mut headers = vec![(DATE.0, DATE.1.to_owned()), validator];
        let (mut status, mut body) = (200, file.clone());
        if let Some(range) = range.filter(|_| !ignores) {
            let (start, last) = range.strip_prefix("bytes=").unwrap().split_once('-').unwrap();
            let mut start: usize = start.parse().unwrap();
            let mut end = last.parse().map_or(file.len(), |last: usize| file.len().min(last + 1));
            match self.answers {
                Answers::Shifted(by) => start = start.saturating_add_signed(by),
                Answers::AtMost(most) => end = end.min(start + most),
                Answers::Unsatisfiable => end = 0,
                _ => {}
            }
            let part = if start < end { format!("{start}-{}", end - 1) } else { "*".into() };
            headers.push(("content-range", format!("bytes {part}/{}", file.len())));
            if start >= end {
                return (416, headers, b"not satisfiable".to_vec());
            }
            (status, body) = (206, file[start..end].to_vec());
        }
        match self.answers {
            Answers::WithNoValidator => drop(headers.remove(1)),
            Answers::Compressed => {
                headers.push(("content-encoding", "gzip".into()));
                body.fill(255);
            }
            _ => {}
        }
        if self.declares_length {
            headers.push(("content-length", body.len().to_string()));
        }
        (status, headers, body)
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_reader_gets_one_versions_exact_bytes_or_an_error(
        own_range in proptest::option::of((0..50usize, 50..100usize)),
        (first_cut, declares_length, by_date, restarts) in (0..=100usize, any::<bool>(), any::<bool>(), any::<bool>()),
        turns in turns(),
    ) {
        let wanted = own_range.map_or(file(0), |(start, last)| file(0)[start..=last].to_vec());
        let range = own_range.map(|(start, last)| format!("bytes={start}-{last}"));
        let first = Turn { declares_length, ..Turn::HONEST };
        let (status, headers, mut read) = first.respond(range.as_deref(), None, by_date);
        read.truncate(first_cut);
        let mut download = Download::begin(status, headers.as_slice()).unwrap();
        download.advance(read.len() as u64);

        for turn in turns.iter().chain([&Turn::HONEST]) {
            if restarts && own_range.is_none() {
                download = Download::stored(download.offset(), download.validator()).unwrap();
            }
            let range = download.range().to_string();
            let (status, headers, mut body) = turn.respond(Some(&range), Some(download.validator()), by_date);
            let Ok(Rejoin { skip, take }) = download.rejoin(status, headers.as_slice()) else {
                let is_fair = matches!(turn.answers, Answers::AsAsked | Answers::Whole | Answers::AtMost(_));
                prop_assert!(turn.version != 0 || !is_fair, "refused {:?}", turn);
                return Ok(());
            };
            body.truncate(turn.breaks_after.unwrap_or(usize::MAX));
            let before = read.len();
            read.extend(body.iter().skip(skip as usize).take(take as usize));
            download.advance((read.len() - before) as u64);
            prop_assert!(wanted.starts_with(&read));
            if take == 0 || (turn.breaks_after.is_none() && !download.is_short()) {
                break;
            }
        }
        prop_assert_eq!(read, wanted);
    }
}

#[test]
fn the_rest_must_have_the_same_encoding_however_it_is_written() {
    let goes_on = |first, next| {
        let rest = [V1, range("bytes 400-999/1000"), ("Content-Encoding", next), ("Vary", "a")];
        cut(200, &[V1, LENGTH, ("Content-Encoding", first)]).rejoin(206, &rest).is_ok()
    };
    assert!(goes_on("gzip", " GZIP") && goes_on("", "identity"));
    assert!(!goes_on("gzip", "zstd") && !goes_on("br", "rb") && !goes_on("gzip", "identity"));
}

#[test]
fn a_length_counts_only_if_it_agrees_with_the_range_and_the_body_is_not_chunked() {
    let (rest, chunked) = (range("bytes 400-999/1000"), ("Transfer-Encoding", "chunked"));
    assert!(rejoin(206, &[V1, rest, ("Content-Length", "600")]).is_ok());
    assert_eq!(rejoin(206, &[V1, rest, LENGTH]), Err(WrongRange));
    assert!(rejoin(206, &[V1, rest, LENGTH, chunked]).is_ok());
    assert_eq!(rejoin(206, &[V1]), Err(WrongRange));
    assert_eq!(Download::begin(206, &[V1, range("bytes 400-399/1000")]), None);
}

#[test]
fn a_download_is_short_until_its_last_byte_and_then_asks_for_no_backward_range() {
    let mut part = cut(206, &[V1, range("bytes 0-499/1000")]);
    assert_eq!((part.is_short(), part.range().to_string()), (true, "bytes=400-499".into()));
    assert_eq!(cut(200, &[V1, LENGTH]).range().to_string(), "bytes=400-999");
    part.advance(100);
    assert_eq!((part.is_short(), part.range().to_string()), (false, "bytes=499-499".into()));
}
