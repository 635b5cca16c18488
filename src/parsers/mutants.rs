//! Parses the results of cargo-mutants, from its `outcomes.json` or from its output.

use anyhow::{Context, Result};
use serde_json::Value;

use super::lines::{find_labelled_count, parse_leading_number, push_bounded};

/// Substrings that mark a line as relevant to this parser when the output is scanned.
pub const PREFILTER_PATTERNS: &[&str] =
    &[" mutant t", " mutants t", "\nMISSED ", "TIMEOUT", "INFO Diff ", "unmutated tree"];

/// The number of mutants with each outcome, and the names of those that were not caught.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct MutantResults {
    pub caught: u64,
    pub missed: u64,
    pub timeouts: u64,
    pub unviable: u64,
    pub missed_names: Vec<String>,
    pub timeout_names: Vec<String>,
    /// The unmutated code fails to build or fails its tests.
    pub has_failed_baseline: bool,
}

impl MutantResults {
    /// Parses `json`, the content of `mutants.out/outcomes.json`.
    pub fn from_outcomes_json(json: &str) -> Result<Self> {
        let document: Value = serde_json::from_str(json)?;
        let get_count = |key: &str| {
            document[key].as_u64().with_context(|| format!("the count `{key}` is missing"))
        };
        let mut results = Self {
            caught: get_count("caught")?,
            missed: get_count("missed")?,
            timeouts: get_count("timeout")?,
            unviable: get_count("unviable")?,
            ..Self::default()
        };
        for outcome in document["outcomes"].as_array().context("the array `outcomes` is missing")? {
            let mutant = &outcome["scenario"]["Mutant"];
            let format_name = || match mutant["name"].as_str() {
                Some(name) => name.to_owned(),
                None => {
                    let start = &mutant["span"]["start"];
                    format!(
                        "{}:{}:{}",
                        mutant["file"].as_str().unwrap_or("?"),
                        start["line"],
                        start["column"]
                    )
                }
            };
            match outcome["summary"].as_str() {
                summary if outcome["scenario"] == "Baseline" => {
                    results.has_failed_baseline |= summary != Some("Success")
                }
                Some("MissedMutant") => push_bounded(&mut results.missed_names, format_name()),
                Some("Timeout") => push_bounded(&mut results.timeout_names, format_name()),
                _ => {}
            }
        }
        Ok(results)
    }

    /// Returns the number of mutants that compiled, and so were tested.
    pub fn count_viable(&self) -> u64 {
        self.caught.saturating_add(self.missed).saturating_add(self.timeouts)
    }
}

/// An incremental parser for the output of cargo-mutants.
#[derive(Debug, Default)]
pub struct MutantsParser {
    /// `None` if there was no cargo-mutants output.
    pub results: Option<MutantResults>,
    /// True between the first line and the summary, where cargo-mutants may print test logs.
    pub is_running: bool,
}

impl MutantsParser {
    pub fn parse_line(&mut self, line: &str) {
        let announced = line.strip_prefix("Found ").and_then(parse_leading_number);
        if let Some((count, " mutant to test" | " mutants to test")) = announced {
            self.results.get_or_insert_default();
            self.is_running = count > 0;
        } else if let Some(counts) = parse_summary(line) {
            let results = self.results.get_or_insert_default();
            let totals = [
                ("caught", &mut results.caught),
                ("missed", &mut results.missed),
                ("timeout", &mut results.timeouts),
                ("unviable", &mut results.unviable),
            ];
            for (label, total) in totals {
                *total = total.saturating_add(find_labelled_count(counts, label).unwrap_or(0));
            }
            self.is_running = false;
        } else if matches!(
            line.trim_start(),
            "INFO Diff file is empty"
                | "INFO Diff changes no Rust source files"
                | "INFO No mutants to filter"
        ) {
            self.results.get_or_insert_default();
        } else if let Some(results) = self.results.as_mut().filter(|_| self.is_running) {
            if let Some(rest) = line.strip_prefix("MISSED ") {
                push_bounded(&mut results.missed_names, strip_durations(rest));
            } else if let Some(rest) = line.strip_prefix("TIMEOUT ") {
                push_bounded(&mut results.timeout_names, strip_durations(rest));
            } else if line.ends_with("failed in an unmutated tree, so no mutants were tested") {
                (results.has_failed_baseline, self.is_running) = (true, false);
            }
        }
    }
}

/// Returns the text after the colon in `14 mutants tested in 9s: 2 missed, 12 caught`.
fn parse_summary(line: &str) -> Option<&str> {
    let (_, rest) = parse_leading_number(line)?;
    let rest = rest.strip_prefix(" mutants tested").or(rest.strip_prefix(" mutant tested"))?;
    Some(rest.split_once(':')?.1)
}

/// Removes a suffix such as `in 0s build + 9s test` from a mutant's name.
fn strip_durations(text: &str) -> String {
    let name_and_durations =
        text.rsplit_once(" in ").filter(|(_, durations)| durations.contains("s build"));
    name_and_durations.map_or(text, |(name, _)| name).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incomplete_outcomes_file_is_rejected() {
        let complete = r#"{"caught":1,"missed":1,"timeout":0,"unviable":2,"outcomes":[{"scenario":"Baseline","summary":"Success"},
            {"scenario":{"Mutant":{"file":"a.rs","span":{"start":{"line":3,"column":5}}}},"summary":"MissedMutant"}]}"#;
        let expected = MutantResults {
            caught: 1,
            missed: 1,
            unviable: 2,
            missed_names: vec!["a.rs:3:5".to_owned()],
            ..MutantResults::default()
        };
        assert_eq!(MutantResults::from_outcomes_json(complete).unwrap(), expected);
        assert!(
            MutantResults::from_outcomes_json(&complete.replace("Success", "Failure"))
                .unwrap()
                .has_failed_baseline
        );
        assert!(
            [&complete[..60], "{}", "[]"]
                .iter()
                .all(|json| MutantResults::from_outcomes_json(json).is_err())
        );
    }
}
