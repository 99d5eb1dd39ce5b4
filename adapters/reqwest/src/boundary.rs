//! Gives a rebuilt multipart form the boundary of its first attempt.
//!
//! reqwest draws a new boundary for each form. A server that compares bodies would then take the
//! retry of a keyed request for a different request.

use std::sync::OnceLock;

use bytes::Bytes;
use http::HeaderValue;
use http_body_util::BodyExt;

fn boundary(content_type: &HeaderValue) -> Option<&str> {
    content_type.to_str().ok()?.strip_prefix("multipart/form-data; boundary=")
}

/// Another encoder may split its delimiters over frames in any way, so its forms are left alone.
fn is_reqwests(boundary: &str) -> bool {
    boundary.split('-').map(str::len).eq([16; 4])
}

/// Whether this is the type of a form that reqwest made.
pub(crate) fn is_form(content_type: &HeaderValue) -> bool {
    boundary(content_type).is_some_and(is_reqwests)
}

/// Changes `content_type` and `body` to the boundary in `first`, or records this one there.
pub(crate) fn keep(
    first: &OnceLock<HeaderValue>,
    content_type: &mut HeaderValue,
    body: reqwest::Body,
) -> reqwest::Body {
    let first = first.get_or_init(|| content_type.clone());
    let delimiters = |boundary| ["", "--"].map(|end| Bytes::from(format!("--{boundary}{end}\r\n")));
    let (drawn, kept) = match (boundary(content_type), boundary(first)) {
        // Only a stream can be one of reqwest's forms.
        (Some(drawn), Some(kept))
            if is_reqwests(drawn) && is_reqwests(kept) && body.as_bytes().is_none() =>
        {
            (delimiters(drawn.to_owned()), delimiters(kept.to_owned()))
        }
        _ => return body,
    };
    *content_type = first.clone();
    // reqwest gives each delimiter as a frame of its own.
    let swap =
        move |data| drawn.iter().position(|d| *d == data).map_or(data, |at| kept[at].clone());
    reqwest::Body::wrap(body.map_frame(move |frame| frame.map_data(&swap)))
}
