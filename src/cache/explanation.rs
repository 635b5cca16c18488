//! Explains a miss by comparing a gate with its latest pass in this checkout.

use super::context::KeyContext;
use super::lookup::{CacheInputs, Observation, ResolvedKey};
use super::outputs::Outputs;
use super::store::{LatestPass, Store};
use crate::files::paths::entry;

/// Stores the details with which `why` explains a later miss. Errors are ignored, because only that
/// explanation depends on them.
pub(super) fn record_latest_pass(
    store: &Store,
    inputs: &CacheInputs,
    key: &ResolvedKey,
    outputs: Option<&Outputs>,
) {
    let write_record = || {
        let output_files = outputs.map_or(Ok(Vec::new()), Outputs::read_entries)?;
        let latest = LatestPass {
            components: inputs.components.clone(),
            observation: key.observation.to_stored(),
            files_digest: key.files_digest,
            input_chunks: store.write_file_list(&inputs.read_entries(&key.observation)?)?,
            output_chunks: store.write_file_list(&output_files)?,
        };
        store.write_latest_pass(&inputs.job_name, key.digest, &latest)
    };
    let _ = write_record();
}

/// Describes how `inputs`, and the paths that the gate's latest pass observed, differ from that pass.
pub(super) fn describe_differences(context: &KeyContext, inputs: &CacheInputs) -> Vec<String> {
    let store = &context.store;
    let refusal = store.read_refusal(&inputs.job_name);
    let mut differences =
        Vec::from_iter(refusal.map(|reason| format!("its latest pass was not stored: {reason}")));
    let Some(latest) = store.read_latest_pass(&inputs.job_name) else {
        return if differences.is_empty() {
            vec!["no pass is on record".into()]
        } else {
            differences
        };
    };
    differences.extend(inputs.components.describe_differences(&latest.components));
    let observation = Observation::load(context, inputs, latest.observation);
    let current = observation.and_then(|observation| inputs.read_entries(&observation).ok());
    match (store.read_file_list(&latest.input_chunks), current) {
        (Some(previous), Some(current)) => {
            differences.extend(entry::describe_differences(&previous, &current));
        }
        _ => differences.push("its input files may have changed".to_owned()),
    }
    if differences.is_empty() {
        differences
            .push("the cache entry of its latest pass has expired or was removed".to_owned());
    }
    differences
}

/// If variables are all that differs from the gate's latest pass, returns a phrase that names them.
pub(super) fn describe_variable_changes(
    context: &KeyContext,
    inputs: &CacheInputs,
) -> Option<String> {
    let latest = context.store.read_latest_pass(&inputs.job_name)?;
    if !inputs.components.differs_only_in_variables(&latest.components) {
        return None;
    }
    let key = inputs.resolve_key(Observation::load(context, inputs, latest.observation)?).ok()?;
    (key.files_digest == latest.files_digest)
        .then(|| summarize_reasons(&inputs.components.describe_differences(&latest.components)))?
}

/// Returns the first of `reasons` and the number of others.
pub fn summarize_reasons(reasons: &[String]) -> Option<String> {
    match reasons {
        [] => None,
        [only] => Some(only.clone()),
        [first, rest @ ..] => Some(format!("{first}, and {} more", rest.len())),
    }
}
