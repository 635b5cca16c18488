//! The resources that a running gate holds, and which of them conflict.

use camino::Utf8PathBuf;

/// Something that a gate must acquire before it starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resource {
    /// A mutex named in `locks`. It also excludes other runs in the same checkout.
    Lock(String),
    /// The whole machine, for an `exclusive` gate.
    Machine,
    /// The directory that contains cargo's `.cargo-lock`, such as `target/debug`. A gate releases
    /// it when its build finishes.
    BuildDir(Utf8PathBuf),
    /// The executables in a build directory, which the gate may rebuild or run.
    Binaries {
        dir: Utf8PathBuf,
        /// `None` means every package.
        packages: Option<Vec<String>>,
        /// Builds with equal configurations produce identical executables, so they do not conflict.
        build_config: String,
    },
    /// One permit of a counting semaphore.
    Semaphore { name: String, permits: usize },
}

impl Resource {
    /// Returns true if this resource can be acquired while those in `held` are in use.
    pub fn is_available<'a>(&self, mut held: impl Iterator<Item = &'a Resource>) -> bool {
        match self {
            Resource::Semaphore { permits, .. } => {
                held.filter(|other| *other == self).count() < *permits
            }
            _ => !held.any(|other| self.conflicts_with(other)),
        }
    }

    fn conflicts_with(&self, other: &Resource) -> bool {
        let (
            Resource::Binaries { dir, packages, build_config },
            Resource::Binaries {
                dir: other_dir,
                packages: other_packages,
                build_config: other_build_config,
            },
        ) = (self, other)
        else {
            return self == other;
        };
        let packages_overlap = match (packages, other_packages) {
            (Some(packages), Some(other_packages)) => {
                packages.iter().any(|name| other_packages.contains(name))
            }
            _ => true,
        };
        dir == other_dir && build_config != other_build_config && packages_overlap
    }
}

/// Everything that a gate must acquire, all at once, before it starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ResourceRequest {
    /// The gate occupies one of this machine's `-j` slots. A gate on a remote host does not.
    pub needs_slot: bool,
    pub resources: Vec<Resource>,
}

impl ResourceRequest {
    /// Requests `resources` and a slot on this machine.
    pub fn with_slot(resources: Vec<Resource>) -> Self {
        ResourceRequest { needs_slot: true, resources }
    }

    pub fn is_exclusive(&self) -> bool {
        self.resources.contains(&Resource::Machine)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_binaries(dir: &str, package: Option<&str>, build_config: &str) -> Resource {
        let packages = package.map(|name| vec![name.to_owned()]);
        Resource::Binaries { dir: dir.into(), packages, build_config: build_config.to_owned() }
    }

    #[test]
    fn binaries_conflict_only_if_a_build_could_replace_them() {
        let held = [make_binaries("debug", Some("a"), "plain")];
        assert!(!make_binaries("debug", Some("a"), "features").is_available(held.iter()));
        assert!(!make_binaries("debug", None, "features").is_available(held.iter()));
        assert!(make_binaries("debug", Some("a"), "plain").is_available(held.iter()));
        assert!(make_binaries("debug", Some("b"), "features").is_available(held.iter()));
        assert!(make_binaries("release", Some("a"), "features").is_available(held.iter()));
    }

    #[test]
    fn a_semaphore_is_available_until_all_permits_are_held() {
        let semaphore = Resource::Semaphore { name: "cluster".into(), permits: 2 };
        assert!(semaphore.is_available([&semaphore, &Resource::Machine].into_iter()));
        assert!(!semaphore.is_available([&semaphore, &semaphore].into_iter()));
    }
}
