//! What redrive's end-to-end tests share: a fault server, and one way to call through any adapter.

mod caller;
mod observed;
mod payload;
mod server;
mod step;

pub use caller::{Adapter, Caller, Setup, crypto, hyper};
pub use observed::Observed;
pub use payload::Payload;
pub use server::{FaultServer, Seen, closed_url};
pub use step::Step;
