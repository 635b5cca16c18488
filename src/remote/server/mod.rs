//! The server, which runs on a host: it receives the working tree, and runs the requested gates.

mod checkout;
mod connection;
mod reply_writer;
mod requests;

pub use self::connection::run_server;
