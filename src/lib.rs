//! gatework runs a repository's checks from `gates.ron`. Green means that the checks ran, on this
//! code, and passed.
//!
//! An `xtask` crate needs only this:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     gatework::main()
//! }
//! ```
//!
//! [`App`] adds commands of your own.

#[cfg(not(unix))]
compile_error!("gatework supports Linux and macOS; on Windows, use WSL");

mod cache;
mod cargo;
mod checkout;
mod cli;
mod config;
mod digest;
mod env;
mod files;
mod gate;
mod git;
mod hook;
mod init;
mod model;
mod mutation;
mod parsers;
mod process;
mod remote;
mod report;
mod run;
mod sandbox;
mod scheduler;
mod shell;
mod sync;
mod text;
mod trace;
mod watch;
mod workspace;

pub use cli::app::App;

/// Runs the command line. Call it before your program starts a thread or prints anything.
pub fn main() -> std::process::ExitCode {
    App::new().run()
}

/// Exposes internal modules to the targets in `fuzz/`. Not a public API.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub mod cargo {
        pub use crate::cargo::*;
    }
    pub mod config {
        pub use crate::config::*;
    }
    pub mod env {
        pub use crate::env::*;
    }
    pub mod files {
        pub use crate::files::*;
    }
    pub mod gate {
        pub use crate::gate::*;
    }
    pub mod hook {
        pub use crate::hook::*;
    }
    pub mod model {
        pub use crate::model::*;
    }
    pub mod mutation {
        pub use crate::mutation::*;
    }
    pub mod parsers {
        pub use crate::parsers::*;
    }
    pub mod text {
        pub use crate::text::*;
    }
}
