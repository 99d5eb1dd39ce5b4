//! Keeps the secrets of URLs out of the text of errors that other libraries made.

use std::fmt;

/// Text in which each URL has lost its query and its user name and password.
pub(crate) struct Redacted(pub(crate) String);

impl fmt::Display for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_str();
        while let Some((before, after)) = rest.split_once("://") {
            let end = after.find(|c: char| c.is_whitespace() || c == '"').unwrap_or(after.len());
            let (url, hidden) =
                after[..end].split_once('?').map_or((&after[..end], ""), |(url, _)| (url, "?…"));
            let authority = url.split('/').next().unwrap_or_default();
            let host = authority.rfind('@').map_or(0, |at| at + 1);
            write!(f, "{before}://{}{hidden}", &url[host..])?;
            rest = &after[end..];
        }
        f.write_str(rest)
    }
}

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
