//! What redrive's end-to-end tests share: a fault server, and one way to call through any adapter.

mod caller;
mod memory;
mod observed;
mod payload;
mod server;
mod step;

pub use caller::{Adapter, Caller, Setup, crypto, hyper};
pub use memory::Counting;
pub use observed::Observed;
pub use payload::Payload;
pub use server::{FaultServer, Seen, closed_url};
pub use step::Step;

/// Compiles and runs the examples in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident)*) => {$(
            #[doc = include_str!(concat!("../../docs/", stringify!($name), ".md"))]
            mod $name {}
        )*};
    }
    pages!(adapters calls comparison delivery design downloads features functions migrating overload performance policies reqwest rules sdk server simulation stores tokio ureq);

    #[doc = include_str!("../../docs/rate-limits.md")]
    mod rate_limits {}

    #[doc = include_str!("../../README.md")]
    mod readme {}
}
