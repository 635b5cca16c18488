//! Output: the live progress of a run, its summary, and the JSON, JUnit, HTML and GitHub reports.
//! The reporters receive only events and finished reports, never the state of the run.

pub mod console;
mod critical_path;
mod final_report;
mod gate_result;
mod github;
mod host_table;
mod html;
mod junit;
mod markup;
pub mod merge;
mod progress;
mod publish;
mod reporter;
mod summary;
pub mod text;

pub use self::progress::{Progress, ProgressCounts, ProgressView};
pub use self::publish::{Presentation, publish_merged_report};
pub use self::reporter::Reporter;
pub use self::summary::format_status;
