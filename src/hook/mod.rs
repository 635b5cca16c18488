//! The git pre-push hook: installs its script, and checks the commits of a push.
//! It prints nothing, and runs gates only through a callback.

mod audit;
mod checkout;
mod project;
pub mod protocol;
mod push;
mod retry;
mod script;
mod targets;

pub use self::audit::IgnoredInput;
pub use self::project::Project;
pub use self::push::{PushCheck, PushEvent, SUITE_NAME};
pub use self::script::{HookScript, InstallState};
