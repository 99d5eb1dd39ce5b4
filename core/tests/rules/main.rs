//! The rules of one call, a module for each family. They share a binary so that it links once.

mod advice;
mod backoff;
mod cancellation;
mod clock;
mod conflict;
mod cost;
mod dates;
mod deadline;
mod effect;
mod hints;
mod key_expiry;
mod keys;
mod messages;
mod nesting;
mod origin;
mod properties;
mod reasons;
mod redirects;
mod refresh;
mod routes;
mod safety;
mod scene;
mod settings;
mod snapshots;
mod statuses;
mod stored;
