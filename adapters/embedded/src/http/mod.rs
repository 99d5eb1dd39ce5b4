//! HTTP/1.1 over any stream. See [`Retry::send`](crate::Retry::send),
//! [`Retry::drain`](crate::Retry::drain), [`Retry::download`](crate::Retry::download) and
//! [`Connect`].

mod connect;
mod download;
mod drain;
mod driver;
mod head;
mod inbox;
mod link;
mod location;
mod message;
mod method;
mod problem;
mod request;
mod response;
mod send;
#[cfg(feature = "embedded-tls")]
mod tls;
mod transfer;
mod url;
mod window;
#[cfg(feature = "reqwless")]
mod with_reqwless;

pub use connect::{Connect, ConnectError};
pub use download::Piece;
pub use method::Method;
pub use problem::Problem;
pub use redrive::Download;
pub use request::Request;
#[cfg(feature = "reqwless")]
pub use reqwless;
pub use response::Response;
#[cfg(feature = "embedded-tls")]
pub use tls::{PreSharedKey, TlsClient};
pub use url::{Scheme, Url};

pub use crate::queue::{Queue, Queued};

/// Why [`Retry::drain`](crate::Retry::drain) or [`Retry::download`](crate::Retry::download) did
/// not finish. `S` is the storage's error.
pub type Stopped<'buffer, S> = crate::Stopped<S, Problem, Response<'buffer>>;
