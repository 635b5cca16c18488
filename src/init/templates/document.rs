//! Renders gate templates as a formatted, commented `gates.ron`.

use std::collections::HashSet;

const MAX_LINE_WIDTH: usize = 100;

/// The smallest suite that includes a gate. Each suite also includes the preceding one.
#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    PrePush,
    Ci,
    Preflight,
}

/// One gate of the generated file.
pub struct GateTemplate {
    name: String,
    suite: Suite,
    comments: Vec<&'static str>,
    /// Each as `name: value`, in RON.
    fields: Vec<String>,
}

impl GateTemplate {
    pub fn new(name: &str, suite: Suite) -> Self {
        GateTemplate { name: name.to_owned(), suite, comments: Vec::new(), fields: Vec::new() }
    }

    pub fn with_comment(mut self, line: &'static str) -> Self {
        self.comments.push(line);
        self
    }

    /// Adds the field `name`. `value` is RON source text.
    pub fn with_raw_field(mut self, name: &str, value: &str) -> Self {
        self.fields.push(format!("{name}: {value}"));
        self
    }

    pub fn with_cache(self) -> Self {
        self.with_raw_field("cache", "true")
    }

    pub fn with_string_field(self, name: &str, value: &str) -> Self {
        self.with_raw_field(name, &format_string(value))
    }

    pub fn with_list_field(self, name: &str, values: &[impl AsRef<str>]) -> Self {
        self.with_raw_field(name, &format_list(values))
    }

    fn to_ron(&self) -> String {
        let comments: String =
            self.comments.iter().map(|line| format!("        // {line}\n")).collect();
        let name = format_string(&self.name);
        let line = format!("        {name}: ({}),\n", self.fields.join(", "));
        if line.len() <= MAX_LINE_WIDTH && self.fields.len() <= 2 {
            return comments + &line;
        }
        let fields: String =
            self.fields.iter().map(|field| format!("            {field},\n")).collect();
        format!("{comments}        {name}: (\n{fields}        ),\n")
    }
}

/// Formats `text` as a RON string literal, which has the same escapes as Rust's.
pub fn format_string(text: &str) -> String {
    format!("{text:?}")
}

/// Formats `values` as a RON list of strings.
pub fn format_list(values: &[impl AsRef<str>]) -> String {
    let values: Vec<String> = values.iter().map(|value| format_string(value.as_ref())).collect();
    format!("[{}]", values.join(", "))
}

/// Renders the whole file. `program` is the command that starts gatework, for use in comments.
/// A duplicate gate name is made unique with a `+` suffix.
pub fn render_document(program: &str, carry: &[String], mut gates: Vec<GateTemplate>) -> String {
    let mut used_names = HashSet::new();
    for gate in &mut gates {
        while !used_names.insert(gate.name.clone()) {
            gate.name.push('+');
        }
    }
    let mut suites = String::new();
    let mut previous_suite = None;
    for (suite, name, description) in [
        (Suite::PrePush, "pre-push", format!("`{program} hook install` runs this on each push.")),
        (Suite::Ci, "ci", format!("In CI, `{program} ci --require ci` makes a skip an error.")),
        (Suite::Preflight, "preflight", "The slow checks, before a release.".to_owned()),
    ] {
        let gate_names =
            gates.iter().filter(|gate| gate.suite == suite).map(|gate| gate.name.as_str());
        let members: Vec<&str> = previous_suite.into_iter().chain(gate_names).collect();
        if suite != Suite::Preflight || members.len() > 1 {
            suites += &format!(
                "        // {description}\n        \"{name}\": {},\n",
                format_list(&members)
            );
        }
        previous_suite = Some(name);
    }
    let carry = match carry {
        [] => String::new(),
        paths => format!(
            "    // The ignored files that the gates may read when a push is checked.\n    carry: {},\n\n",
            format_list(paths)
        ),
    };
    let gates: Vec<String> = gates.iter().map(GateTemplate::to_ron).collect();
    format!(
        "// This repository's checks. `{program} ci` runs them, and `{program} --help` shows more.\n\
         // A gate with `cache: true` is not run again until a file that it read, or a variable, changes.\n\
         (\n    suites: {{\n{suites}    }},\n\n{carry}    gates: {{\n{}    }},\n)\n",
        gates.join("\n"),
    )
}
