//! Where the pieces of a download meet. The core's [`Download`] holds the rules.

use std::ops::Range;

use http::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use http_body::Body;
use redrive::{Download, DownloadError, Rejoin};

use super::received::{Received, Rest};
use super::transport::FinalPath;
use crate::BoxError;

pub(super) struct Joint {
    pub(super) download: Download,
    /// What to drop and keep of the rest of the body that is being read.
    cut: Rejoin,
    /// For a buffered download: its first response, with all that has arrived.
    pub(super) held: Option<Response<Vec<u8>>>,
    /// The caller has its start from an earlier process.
    pub(super) is_stored: bool,
}

impl Joint {
    pub(super) fn new(download: Download, is_stored: bool) -> Box<Self> {
        Box::new(Self { download, cut: Rejoin { skip: 0, take: u64::MAX }, held: None, is_stored })
    }

    /// For a GET's response, if it can be resumed. A client that decompresses a body takes its
    /// length away, and offsets then mean nothing to the server, so one with no length cannot.
    pub(super) fn begin<B: Body>(uri: &Uri, response: &Response<B>) -> Option<Box<Self>> {
        response.headers().get(CONTENT_LENGTH).and(response.body().size_hint().exact())?;
        let mut download = Download::begin(response.status().as_u16(), response.headers())?;
        download.locate(final_path(uri, response)).ok()?;
        Some(Self::new(download, false))
    }

    /// Asks for the rest.
    pub(super) fn ask(&self, headers: &mut HeaderMap) -> Result<(), BoxError> {
        headers.insert(RANGE, self.download.range().to_string().try_into()?);
        for &name in self.download.conditions() {
            headers.insert(name, HeaderValue::from_bytes(self.download.validator())?);
        }
        Ok(())
    }

    /// Checks the answer, and makes its head describe what will be kept of its body.
    pub(super) fn rejoin<B>(
        &mut self,
        uri: &Uri,
        response: &mut Response<B>,
    ) -> Result<(), DownloadError> {
        self.download.locate(final_path(uri, response))?;
        self.cut = self.download.rejoin(response.status().as_u16(), response.headers())?;
        if self.cut.skip > 0 || self.cut.take == 0 {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            self.describe(response.headers_mut());
        }
        Ok(())
    }

    fn describe(&self, headers: &mut HeaderMap) {
        headers.remove(CONTENT_LENGTH);
        headers.remove(CONTENT_RANGE);
        let Some(missing) = self.download.missing() else { return };
        headers.insert(CONTENT_LENGTH, missing.into());
        if let (Some(length), 1..) = (self.download.length(), missing) {
            let first = self.download.offset();
            let range = format!("bytes {first}-{}/{length}", first + missing - 1);
            headers.insert(CONTENT_RANGE, range.try_into().expect("it is visible ASCII"));
        }
    }

    /// Which of the body's next `length` bytes belong to the download.
    #[inline]
    pub(super) fn keep(&mut self, length: usize) -> Range<usize> {
        let skip = self.cut.skip.min(length as u64);
        let take = self.cut.take.min(length as u64 - skip);
        (self.cut.skip, self.cut.take) = (self.cut.skip - skip, self.cut.take - take);
        self.download.advance(take);
        skip as usize..(skip + take) as usize
    }

    /// Adds what was read to what is held, and says how much that now is.
    pub(super) fn hold<B>(&mut self, Received { response, body, .. }: &Received<B>) -> usize {
        let kept = self.keep(body.len());
        let held = self.held.get_or_insert_with(|| {
            let mut first = Response::new(Vec::new());
            (*first.status_mut(), *first.headers_mut()) =
                (response.status(), response.headers().clone());
            first
        });
        held.body_mut().extend_from_slice(&body[kept]);
        held.body().len()
    }

    /// If the download is whole, makes `received` look as if its first response had never broken.
    pub(super) fn hand_over<B>(&mut self, received: &mut Received<B>) -> bool {
        let ended = matches!(received.rest, Rest::Ended(_)) && !self.download.is_short();
        let is_whole = ended || self.is_done();
        let Some((first, body)) = self.held.take_if(|_| is_whole).map(Response::into_parts) else {
            return false;
        };
        (*received.response.status_mut(), *received.response.headers_mut()) =
            (first.status, first.headers);
        (received.body, received.rest) = (body.into(), Rest::Ended(None));
        true
    }

    /// Whether the rest of the body is of no use.
    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.cut.take == 0 && !self.download.is_short()
    }
}

/// The path that the response to a request for `uri` came from.
fn final_path<'a, B>(uri: &'a Uri, response: &'a Response<B>) -> &'a [u8] {
    response.extensions().get().map_or(uri.path(), |FinalPath(path)| path).as_bytes()
}
