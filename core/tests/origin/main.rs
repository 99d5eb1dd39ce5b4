//! What calls share, in virtual time.

mod breaker;
mod budget;
mod first_rule;
mod hedging;
mod limiter;
mod scene;
mod storms;
