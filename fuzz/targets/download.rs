//! A download, against any headers. Each line is one header, and an empty line ends a response.
#![no_main]

use redrive::{Download, Rejoin};

const NAMES: [&str; 8] = [
    "etag",
    "last-modified",
    "date",
    "content-range",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "accept-ranges",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.split(|&byte| byte == b'\n').collect();
    let mut download: Option<Download> = None;
    for response in lines.split(|line| line.is_empty()) {
        let Some((first, rest)) = response.split_first() else { continue };
        let status = [200, 206, 416][usize::from(first[0]) % 3];
        let headers: Vec<_> =
            rest.iter().map(|line| (NAMES[usize::from(line[0]) % 8], &line[1..])).collect();
        let Some(download) = &mut download else {
            download = Download::begin(status, headers.as_slice());
            continue;
        };
        assert!(Download::stored(download.offset(), download.validator()).is_ok());
        let before = download.clone();
        let Ok(Rejoin { skip, take }) = download.rejoin(status, headers.as_slice()) else {
            assert_eq!(*download, before);
            continue;
        };
        assert_eq!(
            (download.offset(), download.validator()),
            (before.offset(), before.validator())
        );
        assert!(skip <= download.offset());
        assert_eq!(download.is_short(), take != 0 && take != u64::MAX);
        if take > 0 {
            let is_named =
                headers.iter().any(|(_, value)| value.trim_ascii() == download.validator());
            assert!(is_named || (status == 206 && download.conditions().len() == 2));
            assert!(status == 206 || (status == 200 && skip == download.offset()));
        }
        let asked = download.offset().saturating_sub((!download.is_short()).into());
        assert!(download.range().to_string().starts_with(&format!("bytes={asked}-")));
        download.advance(take.min(first.len() as u64));
    }
});
