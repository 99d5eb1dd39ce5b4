//! The drivers in virtual time, and then on real sockets and timers.

mod functions;
mod network;
mod psk;
mod requests;
mod responses;
mod sockets;
mod time;
