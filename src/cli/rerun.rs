//! Builds the command line that runs one failed gate again, with the relevant flags of this run.

use crate::gate::context::RunContext;
use crate::model::host_label::HostLabel;
use crate::model::plan::Request;
use crate::model::report::GateRecord;
use crate::report::console;
use crate::text::template::quote_words;

/// Returns a shell command, with secrets masked, that runs `gate` as `request` did.
pub fn format_rerun_command(run: &RunContext, request: &Request, gate: &GateRecord) -> String {
    let declared_name = gate.cell_of.as_ref().unwrap_or(&gate.name);
    let mut args = vec!["gate".to_owned(), gate.name.clone()];
    let mut add_flag = |flag: &str, value: &str| args.extend([flag.to_owned(), value.to_owned()]);

    let options = &run.options;
    if let Some(host) = &options.default_host {
        add_flag("--on", host);
    }
    match &gate.host {
        Some(HostLabel::On(host)) if options.remotes.contains(host) => add_flag("--remote", host),
        _ => options.remotes.iter().for_each(|remote| add_flag("--remote", remote)),
    }
    let is_sharded =
        run.workspace.config().gates.get(declared_name).is_some_and(|gate| gate.sharded);
    if let Some(shard) = request.shard.filter(|_| is_sharded) {
        add_flag("--shard", &shard.to_string());
    }
    if gate.outcome.is_rejected_skip {
        add_flag("--require", &gate.name);
    }
    let was_named = request.names.iter().any(|name| name == declared_name || *name == gate.name);
    if was_named && !request.args.is_empty() {
        args.push("--".to_owned());
        args.extend_from_slice(&request.args);
    }
    // Mask first: a quoted secret might not be recognised.
    let masked_args: Vec<String> = args.iter().map(|arg| run.secrets.mask_text(arg)).collect();
    format!("{} {}", console::get_program_name(), quote_words(&masked_args))
}
