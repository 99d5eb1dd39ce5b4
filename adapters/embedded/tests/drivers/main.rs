//! The drivers in virtual time, and then on real sockets and timers.

mod functions;
mod manual;
mod network;
mod own_tls;
mod psk;
mod redirects;
mod requests;
mod responses;
mod sockets;
mod time;
