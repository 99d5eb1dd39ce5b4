//! What an exchange finds wrong with a response.

use core::fmt;

use crate::http::download::DownloadError;

/// Why an [`Exchange`](crate::Exchange) has ended an attempt whose response did arrive. Keep it as
/// the attempt's error, and poll on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ResponseError {
    /// It is one redirect more than may be followed.
    TooManyRedirects,
    /// Its body has to be buffered, and is over the size limit.
    TooLarge,
    /// Its body ended before the file did.
    EndedShort,
    /// It does not continue the download.
    Download(DownloadError),
}

impl fmt::Display for ResponseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooManyRedirects => "too many redirects",
            Self::TooLarge => "the response is larger than the limit",
            Self::EndedShort => "the response's body ended short",
            Self::Download(error) => return error.fmt(f),
        })
    }
}

impl core::error::Error for ResponseError {}
