//! Combines the reports of several shards or hosts into one, after checking that they are complete
//! and describe the same source tree.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use crate::model::host_label::HostLabel;
use crate::model::outcome::Verdict;
use crate::model::report::{FORMAT_VERSION, GateRecord, Report};
use crate::model::shard::Shard;

/// An error message lists at most this many shards or gates.
const MAX_LISTED_ITEMS: usize = 10;

/// Starts the reason of a gate that ran in none of the merged reports.
const RAN_NOWHERE_PREFIX: &str = "ran nowhere: ";

/// Why a file is not a usable report, or why the reports cannot be merged.
#[derive(Debug)]
pub enum MergeError {
    InvalidJson {
        path: String,
        cause: serde_json::Error,
    },
    UnsupportedFormat {
        path: String,
        version: u32,
    },
    InvalidShard {
        path: String,
        shard: Shard,
    },
    NoReports,
    DifferentCommits {
        paths: [String; 2],
        commits: [String; 2],
    },
    DifferentFiles {
        paths: [String; 2],
    },
    /// The report has neither a digest of its files nor a commit without uncommitted changes.
    UnidentifiedTree {
        path: String,
    },
    MissingShards {
        /// `None` if the platforms share one set of shards.
        platform: Option<String>,
        /// At most one more than [`MAX_LISTED_ITEMS`], since the count comes from a file.
        shards: Vec<Shard>,
        /// The selected gates that are in no report.
        unreported_gates: Vec<String>,
    },
}

impl fmt::Display for MergeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidJson { path, cause } => write!(f, "{path} is not a report: {cause}"),
            Self::UnsupportedFormat { path, version } => {
                write!(f, "{path} has format {version}, and this version reads {FORMAT_VERSION}")
            }
            Self::InvalidShard { path, shard } => {
                write!(f, "{path} is not a report: there is no shard {shard}")
            }
            Self::NoReports => write!(f, "there are no reports to merge"),
            Self::DifferentCommits { paths: [first, second], commits } => {
                let commits = commits.join(" and ");
                write!(f, "{first} and {second} are of different trees: the commits {commits}")
            }
            Self::DifferentFiles { paths: [first, second] } => write!(
                f,
                "{first} and {second} are of different trees: their files differ. \
                 A report file is part of the tree unless git ignores it"
            ),
            Self::UnidentifiedTree { path } => {
                write!(f, "{path} has no tree digest and no clean commit")
            }
            Self::MissingShards { platform, shards, unreported_gates } => {
                write!(f, "a shard is missing")?;
                if let Some(platform) = platform {
                    write!(f, " on {platform}")?;
                }
                write!(f, ": {}", format_truncated_list(shards))?;
                if !unreported_gates.is_empty() {
                    write!(f, "; these ran nowhere: {}", format_truncated_list(unreported_gates))?;
                }
                Ok(())
            }
        }
    }
}

impl std::error::Error for MergeError {}

fn format_truncated_list(items: &[impl ToString]) -> String {
    let listed = items.iter().take(MAX_LISTED_ITEMS).map(ToString::to_string);
    let suffix = (items.len() > MAX_LISTED_ITEMS).then(|| "and more".to_owned());
    listed.chain(suffix).collect::<Vec<_>>().join(", ")
}

/// One input of a merge.
pub struct ReportFile {
    /// Names the file in messages.
    path: String,
    pub report: Report,
}

impl ReportFile {
    /// Parses the content of the file `path`, which may start with a byte order mark.
    pub fn parse(path: &str, bytes: &[u8]) -> Result<ReportFile, MergeError> {
        #[derive(serde::Deserialize)]
        struct Header {
            format: u32,
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let to_error = |cause| MergeError::InvalidJson { path: path.to_owned(), cause };
        let version = serde_json::from_slice::<Header>(bytes).map_err(to_error)?.format;
        if version != FORMAT_VERSION {
            return Err(MergeError::UnsupportedFormat { path: path.to_owned(), version });
        }
        let mut report: Report = serde_json::from_slice(bytes).map_err(to_error)?;
        // A merged report of version 0.2.0 has no `ran_nowhere` field, only the prefix.
        for gate in &mut report.gates {
            let reason = gate.outcome.reason.as_deref().unwrap_or_default();
            gate.ran_nowhere |= reason.starts_with(RAN_NOWHERE_PREFIX);
        }
        let file = ReportFile { path: path.to_owned(), report };
        match file.get_shard() {
            Shard { index, count } if (1..=count).contains(&index) => Ok(file),
            shard => Err(MergeError::InvalidShard { path: file.path, shard }),
        }
    }

    fn get_shard(&self) -> Shard {
        self.report.shard.unwrap_or(Shard::UNSHARDED)
    }

    /// Returns a value that is equal for the shards of one run: its selection and its shard count.
    fn get_run_key(&self) -> (&[String], usize) {
        (&self.report.selected, self.get_shard().count)
    }

    fn format_platform(&self) -> String {
        format!("{}-{}", self.report.host.os, self.report.host.arch)
    }
}

/// The result of [`merge_reports`].
pub struct MergedReport {
    pub report: Report,
    /// Messages for the failures that no gate's verdict shows, such as an interrupted shard.
    pub errors: Vec<String>,
}

/// Merges `files`. The result has an error for each of `required_gates` that passed in no run.
pub fn merge_reports(
    files: &[ReportFile],
    required_gates: &[String],
) -> Result<MergedReport, MergeError> {
    let first = files.first().ok_or(MergeError::NoReports)?;
    files.iter().try_for_each(|file| check_same_tree(first, file))?;
    check_shards_complete(files)?;

    let has_mixed_platforms = files.iter().any(|file| file.report.host != first.report.host);
    let mut gates = Vec::new();
    for file in files {
        let platform = has_mixed_platforms.then(|| HostLabel::On(file.format_platform()));
        gates.extend(file.report.gates.iter().map(|gate| GateRecord {
            host: gate.host.clone().or(platform.clone()),
            ..gate.clone()
        }));
    }
    mark_gates_that_never_ran(&mut gates);
    let mut seen = HashSet::new();
    let selected = files.iter().flat_map(|file| &file.report.selected);
    let selected: Vec<String> = selected.filter(|name| seen.insert(*name)).cloned().collect();

    let interrupted = files.iter().filter(|file| file.report.interrupted);
    let mut errors: Vec<_> =
        interrupted.map(|file| format!("the run of {} was interrupted", file.path)).collect();
    let reported_names = collect_names(gates.iter());
    let unreported = selected.iter().filter(|name| !reported_names.contains(*name));
    errors.extend(unreported.map(|name| format!("{name} ran nowhere: it is in no report")));
    errors.extend(check_required_gates(files, required_gates));
    let report = Report {
        shard: None,
        selected,
        interrupted: false,
        dirty: files.iter().any(|file| file.report.dirty),
        duration_ms: files.iter().map(|file| file.report.duration_ms).max().unwrap_or(0),
        gates,
        ..first.report.clone()
    };
    Ok(MergedReport { report, errors })
}

/// Collects the names of `gates`, and of the matrices that they are cells of.
fn collect_names<'a>(gates: impl Iterator<Item = &'a GateRecord>) -> HashSet<String> {
    gates.flat_map(|gate| gate.cell_of.iter().chain([&gate.name])).cloned().collect()
}

/// Prefixes the reason of each gate that was skipped, blocked or cancelled in every report.
fn mark_gates_that_never_ran(gates: &mut [GateRecord]) {
    let executed_names = collect_names(gates.iter().filter(|gate| {
        !matches!(gate.outcome.verdict, Verdict::Skipped | Verdict::Blocked | Verdict::Cancelled)
    }));
    for gate in gates.iter_mut().filter(|gate| !executed_names.contains(&gate.name)) {
        // An input that is itself a merged report has the prefix already.
        if !std::mem::replace(&mut gate.ran_nowhere, true) {
            gate.outcome.reason.get_or_insert_default().insert_str(0, RAN_NOWHERE_PREFIX);
        }
    }
}

/// Returns a message for each of `required_gates` that has no run in which it passed in every
/// shard that reports it. Each cell of a required matrix is required too.
fn check_required_gates(files: &[ReportFile], required_gates: &[String]) -> Vec<String> {
    let required: HashSet<&String> = required_gates.iter().collect();
    // Gate name → run key → shard index → whether the gate passed there on any platform.
    let mut passes: BTreeMap<&String, BTreeMap<_, BTreeMap<usize, bool>>> =
        required.iter().map(|name| (*name, BTreeMap::new())).collect();
    for file in files {
        // A failure needs no message: it already fails the merged report.
        for gate in file.report.gates.iter().filter(|gate| !gate.outcome.verdict.is_failure()) {
            let matrix = gate.cell_of.as_ref().filter(|matrix| required.contains(matrix));
            let is_required = matrix.is_some() || required.contains(&gate.name);
            for name in matrix.into_iter().chain(is_required.then_some(&gate.name)) {
                let shards = passes.entry(name).or_default().entry(file.get_run_key()).or_default();
                *shards.entry(file.get_shard().index).or_default() |=
                    gate.outcome.verdict.is_pass();
            }
        }
    }
    passes.retain(|_, runs| !runs.values().any(|shards| shards.values().all(|passed| *passed)));
    let messages = passes.iter().map(|(name, runs)| {
        match runs.values().flat_map(BTreeMap::values).any(|passed| *passed) {
            true => format!("{name} is required, but was skipped in some shard"),
            false => format!("{name} is required, but passed nowhere"),
        }
    });
    messages.collect()
}

/// Checks that both files have the same tree digest, or else the same commit and no local changes.
fn check_same_tree(first: &ReportFile, second: &ReportFile) -> Result<(), MergeError> {
    let clone_paths = || [first.path.clone(), second.path.clone()];
    let is_clean = |file: &ReportFile| file.report.commit.is_some() && !file.report.dirty;
    let commits = first.report.commit.as_ref().zip(second.report.commit.as_ref());
    let trees = first.report.tree.as_ref().zip(second.report.tree.as_ref());
    match (commits, trees) {
        (Some((left, right)), _) if left != right => {
            let commits = [left.clone(), right.clone()];
            Err(MergeError::DifferentCommits { paths: clone_paths(), commits })
        }
        (_, Some((left, right))) if left != right => {
            Err(MergeError::DifferentFiles { paths: clone_paths() })
        }
        (_, None) if !(is_clean(first) && is_clean(second)) => {
            let unidentified = if is_clean(second) { first } else { second };
            Err(MergeError::UnidentifiedTree { path: unidentified.path.clone() })
        }
        _ => Ok(()),
    }
}

/// Checks that each run has all its shards. If no shard ran on two platforms, the platforms share
/// one set of shards; otherwise each platform needs a complete set.
fn check_shards_complete(files: &[ReportFile]) -> Result<(), MergeError> {
    // Run key → platform → shard indices.
    let mut runs: BTreeMap<_, BTreeMap<String, BTreeSet<usize>>> = BTreeMap::new();
    for file in files {
        let platforms = runs.entry(file.get_run_key()).or_default();
        platforms.entry(file.format_platform()).or_default().insert(file.get_shard().index);
    }
    for ((selected, count), platforms) in runs {
        let union: BTreeSet<usize> = platforms.values().flatten().copied().collect();
        let is_disjoint = platforms.values().map(BTreeSet::len).sum::<usize>() == union.len();
        let shard_sets = match is_disjoint {
            true => vec![(None, union)],
            false => platforms.into_iter().map(|(name, indices)| (Some(name), indices)).collect(),
        };
        let incomplete = shard_sets.into_iter().find(|(_, indices)| indices.len() < count);
        if let Some((platform, indices)) = incomplete {
            let missing = (1..=count).filter(|index| !indices.contains(index));
            let shards = missing.take(MAX_LISTED_ITEMS + 1).map(|index| Shard { index, count });
            let same_selection = files.iter().filter(|file| file.report.selected == selected);
            let reported_names = collect_names(same_selection.flat_map(|file| &file.report.gates));
            let unreported = selected.iter().filter(|name| !reported_names.contains(*name));
            return Err(MergeError::MissingShards {
                platform,
                shards: shards.collect(),
                unreported_gates: unreported.cloned().collect(),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::report::Status;

    /// Creates a report that selects the gates `a` and `b`. `verdicts` has the form
    /// `a=passed b=skipped`, and an empty `shard` means an unsharded run.
    fn create_file(os: &str, shard: &str, verdicts: &str) -> ReportFile {
        let verdicts = verdicts.split_whitespace().filter_map(|pair| pair.split_once('='));
        let gates: Vec<_> =
            verdicts.map(|(name, verdict)| json!({"name": name, "verdict": verdict})).collect();
        let report = json!({
            "format": 1, "commit": "c", "dirty": false, "tree": "t", "host": {"os": os, "arch": "x"},
            "shard": shard.parse::<Shard>().ok(), "selected": ["a", "b"], "gates": gates,
        });
        ReportFile::parse(os, format!("\u{feff}{report}\r\n").as_bytes()).unwrap()
    }

    /// Returns an empty string if the merge succeeds.
    fn get_error_message(files: &[ReportFile]) -> String {
        merge_reports(files, &[]).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn every_platform_must_have_all_its_shards() {
        let create_first = |os| create_file(os, "1/2", "a=passed");
        let create_second = |os| create_file(os, "2/2", "b=passed");
        assert_eq!(get_error_message(&[create_first("linux"), create_second("linux")]), "");
        assert_eq!(get_error_message(&[create_first("linux"), create_second("macos")]), "");
        assert_eq!(
            get_error_message(&[create_first("linux"), create_first("linux")]),
            "a shard is missing: 2/2; these ran nowhere: b"
        );
        assert_eq!(
            get_error_message(&[
                create_first("linux"),
                create_second("linux"),
                create_first("macos")
            ]),
            "a shard is missing on macos-x: 2/2"
        );
        let different_counts = [create_first("linux"), create_file("linux", "2/3", "b=passed")];
        assert!(get_error_message(&different_counts).contains("missing"));
        assert!(
            get_error_message(&[create_file("linux", "1/99999999999", "")]).contains("and more")
        );
    }

    #[test]
    fn reports_must_identify_the_same_tree() {
        let merge_modified = |modify_report: fn(&mut Report)| {
            let mut modified = create_file("linux", "", "");
            modify_report(&mut modified.report);
            get_error_message(&[create_file("linux", "", ""), modified])
        };
        assert!(
            merge_modified(|report| report.tree = Some("u".into())).contains("different trees")
        );
        assert!(
            merge_modified(|report| report.commit = Some("d".into())).contains("different trees")
        );
        assert!(
            merge_modified(|report| (report.tree, report.dirty) = (None, true))
                .contains("no tree digest")
        );
        assert_eq!(merge_modified(|report| report.tree = None), "");
    }

    #[test]
    fn a_gate_that_never_ran_is_marked_and_is_an_error_if_unreported_or_required() {
        let required_gates = ["a".to_owned(), "b".to_owned()];
        let files = [
            create_file("linux", "", "a=passed b=skipped"),
            create_file("macos", "", "a=skipped b=skipped"),
        ];
        let MergedReport { report, errors } = merge_reports(&files, &required_gates).unwrap();
        let marked = report.gates.iter().filter(|gate| gate.outcome.reason.is_some());
        assert_eq!(marked.map(|gate| gate.name.as_str()).collect::<Vec<_>>(), ["b", "b"]);
        assert_eq!(errors, ["b is required, but passed nowhere"]);
        let sharded_files = [
            create_file("linux", "1/2", "a=passed"),
            create_file("linux", "2/2", "b=passed"),
            create_file("macos", "", "a=skipped b=skipped"),
        ];
        assert_eq!(merge_reports(&sharded_files, &required_gates).unwrap().errors, [""; 0]);
        let errors = merge_reports(&[create_file("linux", "", "a=passed")], &[]).unwrap().errors;
        assert_eq!(errors, ["b ran nowhere: it is in no report"]);
    }

    #[test]
    fn merging_a_merged_report_does_not_repeat_the_reason_prefix() {
        let file = create_file("linux", "", "a=passed b=skipped");
        let mut merged_once = merge_reports(&[file], &[]).unwrap().report;
        // Version 0.2.0 does not write the field.
        for has_field in [true, false] {
            merged_once.gates[1].ran_nowhere = has_field;
            let bytes = serde_json::to_vec(&merged_once).unwrap();
            let file = ReportFile::parse("merged", &bytes).unwrap();
            let merged_twice = merge_reports(&[file], &[]).unwrap().report;
            assert_eq!(merged_twice.gates[1].outcome.reason.as_deref(), Some("ran nowhere: "));
        }
    }

    #[test]
    fn a_failed_gate_an_interrupt_or_only_skipped_shards_fail_the_merged_report() {
        let get_status =
            |files: &[ReportFile]| merge_reports(files, &[]).unwrap().report.get_status();
        let failed = [create_file("linux", "", "a=passed"), create_file("linux", "", "a=failed")];
        assert_eq!(get_status(&failed), Status::Failure);
        let skipped =
            [create_file("linux", "1/2", "a=skipped"), create_file("linux", "2/2", "b=skipped")];
        assert_eq!(get_status(&skipped), Status::Failure);
        let mut interrupted = create_file("linux", "", "a=passed b=passed");
        interrupted.report.interrupted = true;
        let errors = merge_reports(&[interrupted], &[]).unwrap().errors;
        assert_eq!(errors, ["the run of linux was interrupted"]);
    }
}
