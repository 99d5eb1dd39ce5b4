//! HTTP requests over a reqwless client. See [`Retry::send`](crate::Retry::send),
//! [`Retry::drain`](crate::Retry::drain) and [`Retry::download`](crate::Retry::download).

mod connect;
mod download;
mod drain;
mod driver;
mod head;
mod inbox;
mod message;
mod problem;
mod request;
mod response;
mod send;
mod stopped;
#[cfg(feature = "embedded-tls")]
mod tls;

pub use connect::Connect;
pub use download::Piece;
pub use drain::{Queue, Queued};
pub use problem::Problem;
pub use redrive::Download;
pub use request::Request;
pub use reqwless;
pub use response::Response;
pub use stopped::Stopped;
#[cfg(feature = "embedded-tls")]
pub use tls::{PreSharedKey, TlsClient};
