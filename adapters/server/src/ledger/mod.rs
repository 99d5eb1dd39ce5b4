//! The ledger's rules, with no clock, entropy or I/O.
//!
//! A [`Slot`] holds at most one [`Record`]. Each of the [`Rules`] looks at that record and says
//! what must replace it. A store only has to make the replacement atomic.
//!
//! ```
//! use http::StatusCode;
//! use redrive::UnixTime;
//! use redrive_server::ledger::{
//!     Admission, Change, Claim, Fingerprint, Rules, Stored, Ticket, Verdict,
//! };
//!
//! let (rules, now) = (Rules::DEFAULT, UnixTime::from_millis(0));
//! let fingerprint = Fingerprint::of(&[b"pay 5"]);
//! let first = Claim { fingerprint, ticket: Ticket([1; 16]) };
//! let copy = Claim { fingerprint, ticket: Ticket([2; 16]) };
//!
//! let Admission::Run(running) = rules.reserve(None, first, now) else { panic!() };
//! let paid = Stored::new(StatusCode::CREATED, "paid");
//! let verdict = Verdict::Answered(paid.clone());
//! let Change::Put(done) = rules.finish(Some(&running), first, &verdict) else { panic!() };
//! assert_eq!(rules.reserve(Some(&done), copy, now), Admission::Replay(paid));
//! ```

pub(crate) mod format;
mod header;
mod identity;
mod record;
mod rules;
pub(crate) mod table;

pub use format::FormatError;
pub use header::{HeaderError, key_of};
pub use identity::{Account, Claim, Fingerprint, Slot, Ticket};
pub use record::{Record, State, Stored, Verdict};
pub use rules::{Admission, Change, Refusal, Rules};
pub use table::Table;
