//! The table of verdicts after a run on several hosts: a row per gate and a column per host.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use super::text::{Painter, VERDICT_WIDTH, format_label, pad_to_width};
use crate::model::host_label::HostLabel;
use crate::model::outcome::Verdict;
use crate::model::report::GateRecord;

/// Returns an empty string unless `gates` name at least two hosts. If a gate has several records
/// for one host, the table shows the worst verdict.
pub fn render_host_table(gates: &[GateRecord], painter: Painter) -> String {
    let (mut hosts, mut names) = (Vec::new(), Vec::new());
    let mut verdicts: HashMap<&str, HashMap<Option<&str>, Verdict>> = HashMap::new();
    for gate in gates {
        // A local cross build appears in the column of the host that it was built for.
        let host = gate.host.as_ref().map(HostLabel::name);
        hosts.extend((!hosts.contains(&host)).then_some(host));
        names.extend((!verdicts.contains_key(&*gate.name)).then_some(&*gate.name));
        let row = verdicts.entry(&gate.name).or_default();
        let verdict = row.entry(host).or_insert(gate.outcome.verdict);
        *verdict = gate.outcome.verdict.max(*verdict);
    }
    if hosts.iter().flatten().count() < 2 {
        return String::new();
    }
    let titles: Vec<String> =
        hosts.iter().map(|host| format_label(host.unwrap_or("here"), None)).collect();
    let format_cell = |text: &str, width: usize| pad_to_width(text, width) + "  ";
    let name_width = names.iter().map(|name| format_label(name, None).width()).max().unwrap_or(0);
    let format_row = |name: &str, cells: String| {
        let row = format_cell(&format_label(name, None), name_width) + &cells;
        format!("{}\n", row.trim_end())
    };
    let header = titles.iter().map(|title| format_cell(title, VERDICT_WIDTH));
    let mut text = format_row("", header.collect());
    for name in names {
        let cells = hosts.iter().zip(&titles).map(|(host, title)| {
            let width = title.width().max(VERDICT_WIDTH);
            match verdicts[name].get(host) {
                Some(&verdict) => {
                    painter.paint_verdict(verdict, &format_cell(verdict.as_str(), width))
                }
                None => format_cell("-", width),
            }
        });
        text += &format_row(name, cells.collect());
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_gate_shows_its_verdict_on_each_host() {
        let gates = [
            ("build", "local for arm", "passed"),
            ("vm", "arm", "timed-out"),
            ("vm", "ci@x86.test", "passed"),
        ];
        let gates = gates.map(|(name, host, verdict)| {
            let json = serde_json::json!({ "name": name, "host": host, "verdict": verdict });
            serde_json::from_value::<GateRecord>(json).unwrap()
        });
        assert_eq!(
            render_host_table(&gates, Painter::NO_COLOR),
            "       arm        ci@x86.test\nbuild  passed     -\nvm     timed-out  passed\n\n"
        );
        assert_eq!(render_host_table(&gates[..2], Painter::NO_COLOR), "");
    }
}
