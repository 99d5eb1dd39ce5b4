//! Why a download cannot go on.

use core::fmt;

/// Why a download cannot go on. What was read so far is a prefix of one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum DownloadError {
    /// The file has another validator, length or path now.
    Changed,
    /// The response has no validator of the same kind, so it may be of another version.
    Unconfirmed,
    /// The response has another `Content-Encoding`.
    OtherEncoding,
    /// The response does not hold the next byte, or does not say which part of the file it is.
    WrongRange,
    /// The response has this status, which is not 200, 206, 412 or 416.
    Status(u16),
    /// The stored validator is empty, weak, too long or no header value.
    BadValidator,
}

impl fmt::Display for DownloadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the download cannot go on: ")?;
        f.write_str(match self {
            Self::Changed => "the file has changed on the server",
            Self::Unconfirmed => "the response does not say which version of the file it is",
            Self::OtherEncoding => "the response has another Content-Encoding",
            Self::WrongRange => "the server did not send the range that was asked for",
            Self::Status(status) => return write!(f, "the server answered with status {status}"),
            Self::BadValidator => "the stored validator is empty, weak, too long or not text",
        })
    }
}

impl core::error::Error for DownloadError {}
