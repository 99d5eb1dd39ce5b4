//! Delivers a message through one of several providers, and never through two.
//!
//! [`Delivery`] is a state machine with no clock, entropy or I/O. The retries at each provider are
//! a [`redrive::Call`], which also ends if the provider's [`Health`] says that it is failing. This
//! module adds what happens when that call gives up:
//!
//! | the call gave up, and the message | then |
//! |---|---|
//! | was not applied | the next provider is tried; after the last, it is held |
//! | was refused for good | that provider is left out; when none is left, it ends as failed |
//! | may have been applied | it is held for the same provider, as long as its key is good there |
//! | met a key conflict | it ends as unknown |
//!
//! ```
//! use redrive::{Effect, Key, Outcome, Safety, UnixTime};
//! use redrive_server::delivery::{Delivery, Provider, Rules, Status, Step};
//!
//! let rules = Rules::new([Provider::new("main", Safety::Keyed), Provider::new("backup", Safety::Keyed)]);
//! let now = UnixTime::from_secs(1_800_000_000);
//! let mut delivery = Delivery::new(Key::new("message:1")?, now, 7);
//!
//! let Step::Send { provider: 0, attempt, .. } = delivery.poll(&rules, now) else { panic!() };
//! let refused = Outcome::permanent(Effect::NotApplied);
//! let step = delivery.report(&rules, attempt, refused, now);
//! let Step::Send { provider: 1, attempt, .. } = step else { panic!() };
//! assert_eq!(delivery.report(&rules, attempt, Outcome::SUCCESS, now), Step::End);
//! assert_eq!(delivery.status(), Status::Delivered { provider: "backup" });
//! # Ok::<(), redrive::KeyError>(())
//! ```

mod format;
mod health;
mod machine;
mod provider;
mod rules;
mod status;

pub use health::Health;
pub use machine::{Delivery, Resolution, Step};
pub use provider::Provider;
pub use rules::Rules;
pub use status::Status;
