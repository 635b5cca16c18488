//! The result of a run: the JSON that `--report` writes, and the exit status derived from it.

use serde::{Deserialize, Serialize};

use super::host_label::HostLabel;
use super::outcome::Outcome;
use super::shard::Shard;
use crate::config::predicate::Platform;

/// The value of [`Report::format`] that this version reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// The result of one run. The field names are the report format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// The commit that was checked out, if it is known.
    pub commit: Option<String>,
    /// The working tree differed from `commit`.
    pub dirty: bool,
    /// A digest of the files that were checked.
    pub tree: Option<String>,
    /// The platform of the machine that wrote the report.
    pub host: Platform,
    pub shard: Option<Shard>,
    /// The names of the requested gates, across all shards.
    #[serde(default)]
    pub selected: Vec<String>,
    #[serde(default)]
    pub interrupted: bool,
    #[serde(default)]
    pub duration_ms: u64,
    pub gates: Vec<GateRecord>,
}

/// The result of one gate or matrix cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateRecord {
    pub name: String,
    /// For a cell, the name of its matrix gate.
    pub cell_of: Option<String>,
    /// `None` for an ordinary gate on the machine that wrote the report.
    pub host: Option<HostLabel>,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The start time, relative to the start of the run; `None` if the gate never started.
    pub started_ms: Option<u64>,
    /// The names of the gate's dependencies. A matrix is listed by its own name, not by its cells.
    #[serde(default)]
    pub after: Vec<String>,
    /// Set by `merge` if the gate ran in none of the merged reports.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ran_nowhere: bool,
}

/// The exit status of the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success = 0,
    Failure = 1,
    /// Invalid arguments or configuration; no gate ran.
    UsageError = 2,
    Interrupted = 130,
}

impl Report {
    pub fn get_status(&self) -> Status {
        if self.interrupted {
            Status::Interrupted
        } else if self.has_checked_nothing()
            || self.iter_outcomes().any(|outcome| outcome.verdict.is_failure())
        {
            Status::Failure
        } else {
            Status::Success
        }
    }

    /// Returns true if no gate passed, unless every gate was skipped for its platform. Always false
    /// for one of several shards: `merge` evaluates that across all of them.
    pub fn has_checked_nothing(&self) -> bool {
        let is_partial = self.shard.is_some_and(|shard| shard.count > 1);
        let has_only_platform_skips =
            !self.gates.is_empty() && self.iter_outcomes().all(|outcome| outcome.platform_skip);
        !is_partial
            && !has_only_platform_skips
            && !self.iter_outcomes().any(|outcome| outcome.verdict.is_pass())
    }

    fn iter_outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.gates.iter().map(|gate| &gate.outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::outcome::Verdict;

    fn make_report(outcomes: &[Outcome]) -> Report {
        let json = r#"{"format":1,"dirty":false,"host":{"os":"linux","arch":"x86_64"},"gates":[]}"#;
        let make_record = |outcome: &Outcome| GateRecord {
            name: "gate".into(),
            cell_of: None,
            host: None,
            outcome: outcome.clone(),
            started_ms: None,
            after: Vec::new(),
            ran_nowhere: false,
        };
        Report {
            gates: outcomes.iter().map(make_record).collect(),
            ..serde_json::from_str(json).unwrap()
        }
    }

    #[test]
    fn any_failure_fails_the_run_despite_a_pass() {
        use Verdict::{Blocked, Cached, Cancelled, Error, Failed, Skipped, TimedOut};
        for verdict in [Failed, TimedOut, Error, Blocked, Cancelled] {
            assert_eq!(
                make_report(&[Cached, verdict].map(Outcome::new)).get_status(),
                Status::Failure
            );
        }
        assert_eq!(make_report(&[Cached, Skipped].map(Outcome::new)).get_status(), Status::Success);
    }

    #[test]
    fn a_run_of_skips_fails_unless_all_are_for_other_platforms() {
        let [platform, other] = [true, false].map(|platform| Outcome::skipped("", platform));
        assert_eq!(make_report(std::slice::from_ref(&platform)).get_status(), Status::Success);
        assert_eq!(make_report(&[platform, other]).get_status(), Status::Failure);
        assert_eq!(make_report(&[]).get_status(), Status::Failure);
    }

    #[test]
    fn only_one_of_several_shards_may_be_empty() {
        let make_shard_report =
            |count| Report { shard: Some(Shard { index: 1, count }), ..make_report(&[]) };
        assert_eq!(
            (make_shard_report(1).get_status(), make_shard_report(2).get_status()),
            (Status::Failure, Status::Success)
        );
    }

    #[test]
    fn an_interrupted_run_never_succeeds() {
        let report = Report { interrupted: true, ..make_report(&[Outcome::new(Verdict::Passed)]) };
        assert_eq!(report.get_status(), Status::Interrupted);
    }
}
