//! A download within an exchange: which bytes of each response belong to it.

use core::ops::Range;

use crate::http::answer::Answer;
use crate::http::download::{Download, DownloadError, OnChange, Rejoin};
use crate::http::headers::Headers;

#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) struct Pieces {
    pub(super) download: Download,
    pub(super) source: Source,
    /// Its offset when this call took it up.
    start: u64,
    /// What to drop and keep of the rest of the body, if the latest response is a piece of it.
    pub(super) rest: Option<Rejoin>,
}

/// Where a download began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(super) enum Source {
    /// With a 200 in this call.
    WholeFile,
    /// With a 206 in this call, whose request had a range of its own.
    OwnRange,
    Stored(OnChange),
}

impl Pieces {
    pub(super) const fn stored(download: Download, on_change: OnChange) -> Self {
        Self { start: download.offset(), download, source: Source::Stored(on_change), rest: None }
    }

    /// The download that this response begins, if it could be resumed.
    pub(super) fn begin(answer: &Answer<'_, impl Headers + ?Sized>) -> Option<Self> {
        let path = answer.resumable_at?;
        let mut download = (answer.resumer.as_ref()?.begin)(answer.status, answer.headers)?;
        download.locate(path).ok()?;
        let source = if answer.status == 200 { Source::WholeFile } else { Source::OwnRange };
        let rest = Some(Rejoin { skip: 0, take: u64::MAX });
        Some(Self { start: download.offset(), download, source, rest })
    }

    /// Takes this response as the next piece.
    pub(super) fn rejoin(
        &mut self,
        answer: &Answer<'_, impl Headers + ?Sized>,
    ) -> Result<(), DownloadError> {
        if let Some(path) = answer.resumable_at {
            self.download.locate(path)?;
        }
        let resumer = answer.resumer.as_ref().ok_or(DownloadError::Unconfirmed)?;
        self.rest = Some((resumer.rejoin)(&mut self.download, answer.status, answer.headers)?);
        Ok(())
    }

    /// Which of the piece's next `length` bytes belong to the download.
    #[inline]
    pub(super) fn keep(&mut self, length: usize) -> Range<usize> {
        let Some(rest) = &mut self.rest else { return 0..length };
        let skip = rest.skip.min(length as u64);
        let take = rest.take.min(length as u64 - skip);
        rest.skip -= skip;
        rest.take -= take;
        self.download.advance(take);
        skip as usize..(skip + take) as usize
    }

    /// How many bytes this call has kept.
    pub(super) fn kept(&self) -> u64 {
        self.download.offset().saturating_sub(self.start)
    }

    /// Forgets those bytes.
    pub(super) fn rewind(&mut self) {
        self.download.rewind(self.start);
    }

    /// Whether the download is whole, so that the rest of the piece is of no use.
    pub(super) fn is_done(&self) -> bool {
        self.rest.is_some_and(|rest| rest.take == 0) && !self.download.is_short()
    }

    /// Whether bytes are known to be missing, if the piece ends now.
    pub(super) fn is_short(&self) -> bool {
        self.rest.is_some_and(|rest| rest.skip > 0 || self.download.is_short())
    }
}
