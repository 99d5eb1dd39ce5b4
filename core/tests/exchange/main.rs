//! The attempts of one HTTP call, in virtual time.

mod bodies;
mod downloads;
mod redirects;
mod scene;
