//! Checks that the README and the pages under `docs` agree with the program.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Repo;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read_pages() -> Vec<(PathBuf, String)> {
    let directories =
        ["", "docs", "docs/examples"].map(|directory| Path::new(ROOT).join(directory));
    let files = directories.iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    let files = files.map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn read_page(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join("docs").join(name)).unwrap()
}

/// Wraps `sample` into a complete `gates.ron`. A sample is a whole file, entries of `gates`, or
/// top-level fields.
fn complete_sample(sample: &str) -> String {
    let mut code = sample.lines().map(str::trim).filter(|line| !line.starts_with("//"));
    match code.next().unwrap().chars().next() {
        Some('(') => sample.to_owned(),
        Some('"') => format!("(gates: {{\n{sample}}})"),
        _ if sample.contains("gates:") => format!("(\n{sample})"),
        _ => format!("(gates: {{ \"any\": (run: \"true\") }},\n{sample})"),
    }
}

#[test]
fn every_ron_sample_in_the_docs_is_valid() {
    let (repo, mut sample_count) = (Repo::empty(), 0);
    for (path, text) in read_pages() {
        for block in text.split("```ron\n").skip(1) {
            let file = complete_sample(block.split_once("```").unwrap().0);
            let output = repo.write_file("gates.ron", file).run_cli("validate").get_output();
            assert!(output.contains("is valid"), "{}:\n{output}", path.display());
            sample_count += 1;
        }
    }
    assert!(sample_count >= 8, "only {sample_count} samples were found");
}

#[test]
fn every_link_resolves_to_a_file_and_a_heading() {
    let slugify = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let (mut broken, mut link_count) = (Vec::new(), 0);
    for (path, text) in read_pages() {
        let prose: String = text.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let content = fs::read_to_string(&target)
                    .unwrap_or_else(|error| panic!("cannot read {}: {error}", target.display()));
                content.lines().any(|line| line.starts_with('#') && slugify(line) == anchor)
            };
            link_count += 1;
            if !target.exists() || !(anchor.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(link_count > 0, "no link was found");
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_reference_documents_every_keyword_of_gates_ron() {
    let reference = read_page("gates-ron.md");
    let format_config = |fields| format!(r#"(gates: {{ "g": ({fields}) }})"#);
    let files = ["(QQQQQQ: 1)", r#"(services: {"s": (QQQQQQ: 1)})"#, r#"(hosts: {"h": QQQQQQ})"#];
    let fields = ["QQQQQQ: 1", "when: QQQQQQ", "expect: (QQQQQQ: 1)", r#"matrix: {"V": QQQQQQ}"#];
    for file in files.map(String::from).into_iter().chain(fields.map(format_config)) {
        let stderr = Repo::new(&file).run_cli("validate").stderr;
        let keywords = stderr.split_once("expected one of ").unwrap().1.lines().next().unwrap();
        for keyword in keywords.split(", ") {
            let is_documented = ["`", "(", ":"]
                .iter()
                .any(|suffix| reference.contains(&format!("`{keyword}{suffix}")));
            assert!(is_documented, "{keyword} is not in docs/gates-ron.md");
        }
    }
}

#[test]
fn the_reference_documents_every_command_and_flag_in_the_help() {
    let (reference, repo) = (read_page("commands.md"), Repo::empty());
    let commands = repo.run_cli("completions --next --").assert_exit_code(0).stdout;
    assert!(commands.lines().any(|command| command == "gate"), "{commands}");
    for command in commands.lines() {
        assert!(reference.contains(&format!("`{command}")), "{command}");
        let help = repo.run_cli(&format!("help {command}")).assert_exit_code(0).stdout;
        let flags = help
            .split_whitespace()
            .filter(|keyword| keyword.starts_with("--") && keyword.len() > 2);
        for flag in flags.map(|flag| flag.trim_end_matches([':', ','])) {
            assert!(reference.contains(&format!("`{flag}")), "{command} {flag}");
        }
    }
}
