//! HTTP requests over a reqwless client. See [`Retry::send`](crate::Retry::send).

mod problem;
mod receive;
mod request;
mod response;
mod send;

pub use problem::Problem;
pub use request::Request;
pub use reqwless;
pub use response::Response;
