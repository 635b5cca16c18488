//! The identities of the components of a cache key, and their descriptions for `why`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Identifies one component of a key. It is stored in plain text, so it must contain no secret and
/// no variable's value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ComponentId {
    GateName,
    /// A field of the gate, as written in `gates.ron`.
    Field(String),
    /// The gate's directory, argv, inputs, outputs and package after variable expansion.
    Expansion,
    Service(String),
    Variable(String),
    Prerequisite(String),
    Platform,
    GateworkVersion,
    RustcVersion,
    Program(String),
    /// The names and sizes of all programs on `PATH`.
    InstalledPrograms,
    /// A configuration file of cargo, rustup, a cargo subcommand or a version manager.
    ConfigFile(String),
    /// The files of `carry`, and the path dependencies outside the repository.
    ExternalFiles,
    /// The files of the whole repository, for a root that is a subdirectory of it.
    RepositoryFiles,
    /// Whether the gate is traced, and whether its outputs are.
    Tracing,
}

impl ComponentId {
    /// Returns the bytes that represent this identity in a digest. No name contains a NUL byte, so
    /// no encoding is a prefix of another.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let (tag, name): (u8, &str) = match self {
            Self::GateName => (0, ""),
            Self::Field(name) => (1, name),
            Self::Expansion => (2, ""),
            Self::Service(name) => (3, name),
            Self::Variable(name) => (4, name),
            Self::Prerequisite(name) => (5, name),
            Self::Platform => (6, ""),
            Self::GateworkVersion => (7, ""),
            Self::RustcVersion => (8, ""),
            Self::Program(name) => (9, name),
            Self::InstalledPrograms => (10, ""),
            Self::ConfigFile(name) => (11, name),
            Self::ExternalFiles => (12, ""),
            Self::RepositoryFiles => (13, ""),
            Self::Tracing => (14, ""),
        };
        [&[tag], name.as_bytes(), b"\0"].concat()
    }
}

impl fmt::Display for ComponentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GateName => f.write_str("the gate's name"),
            Self::Field(name) => write!(f, "field `{name}`"),
            Self::Expansion => f.write_str("the expanded value of a field"),
            Self::Service(name) => write!(f, "service {name}"),
            Self::Variable(name) => write!(f, "variable {name}"),
            Self::Prerequisite(name) => write!(f, "prerequisite {name}"),
            Self::Platform => f.write_str("the platform"),
            Self::GateworkVersion => f.write_str("the version of gatework"),
            Self::RustcVersion => f.write_str("the version of rustc"),
            Self::Program(program) => write!(f, "program {program}"),
            Self::InstalledPrograms => f.write_str("a program on PATH"),
            Self::ConfigFile(name) => write!(f, "configuration file {name}"),
            Self::ExternalFiles => f.write_str("a file outside the tree"),
            Self::RepositoryFiles => f.write_str("a file of the repository"),
            Self::Tracing => f.write_str("what is traced"),
        }
    }
}
