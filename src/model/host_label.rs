//! The remote host that a gate ran on or for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The prefix of a serialized `HostLabel::LocalFor`.
const LOCAL_FOR_PREFIX: &str = "local for ";

/// The `host` of a gate's record. A report stores it as its `Display` text.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum HostLabel {
    /// The gate ran on this host.
    On(String),
    /// The gate ran on the local machine, to produce outputs for this host.
    LocalFor(String),
}

impl HostLabel {
    /// The name of the host that the gate ran on or for.
    pub fn name(&self) -> &str {
        let (HostLabel::On(name) | HostLabel::LocalFor(name)) = self;
        name
    }

    pub fn name_mut(&mut self) -> &mut String {
        let (HostLabel::On(name) | HostLabel::LocalFor(name)) = self;
        name
    }
}

impl fmt::Display for HostLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostLabel::On(name) => f.write_str(name),
            HostLabel::LocalFor(name) => write!(f, "{LOCAL_FOR_PREFIX}{name}"),
        }
    }
}

impl From<String> for HostLabel {
    fn from(text: String) -> Self {
        match text.strip_prefix(LOCAL_FOR_PREFIX) {
            Some(name) => HostLabel::LocalFor(name.to_owned()),
            None => HostLabel::On(text),
        }
    }
}

impl From<HostLabel> for String {
    fn from(label: HostLabel) -> Self {
        label.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_serialized_as_in_report_format_1() {
        for (json, label) in [
            (r#""arm""#, HostLabel::On("arm".into())),
            (r#""local for arm""#, HostLabel::LocalFor("arm".into())),
        ] {
            assert_eq!(serde_json::to_string(&label).unwrap(), json);
            assert_eq!(serde_json::from_str::<HostLabel>(json).unwrap(), label);
        }
    }
}
