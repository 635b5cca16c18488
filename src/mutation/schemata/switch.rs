//! The run-time switch that selects the active mutant, and the generated code that reads it.

use std::fmt;

use crate::mutation::catalogue::spec::{MutantSpec, compute_digest};

/// The content of the switch file: the identifier of one mutant, or a reserved value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Switch(u64);

impl Switch {
    /// No mutant is active.
    pub const OFF: Switch = Switch(0);
    /// The build is running. Instrumented code that reads this value creates a marker file.
    pub const BUILDING: Switch = Switch(1);
    /// The initial value in the generated code, before it has read the switch file.
    const UNREAD: Switch = Switch(2);

    /// Derives the value from the content of `spec`, not from its index, so that it cannot activate
    /// a different mutant in a binary from an earlier build. The top bit excludes reserved values.
    pub fn from_spec(spec: &MutantSpec) -> Switch {
        let digest = compute_digest(spec);
        Switch(u64::from_le_bytes(std::array::from_fn(|index| digest.as_bytes()[index])) | 1 << 63)
    }

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Returns the path of the file that instrumented code of `package` creates if it runs during the
/// build.
pub fn get_marker_path(switch_path: &str, package: &str) -> String {
    format!("{switch_path}.ran-{package}")
}

/// Generates the module from which instrumented functions get the switch value.
///
/// The switch is a file at a fixed path, because a test may clear the environment of a child
/// process. A process that cannot read the file aborts. The code does not allocate, because the
/// mutated function may be an allocator, or a test may count allocations.
pub(super) fn generate_switch_module(switch_path: &str, package: &str) -> String {
    let (unread, building) = (Switch::UNREAD, Switch::BUILDING);
    let marker_path = get_marker_path(switch_path, package);
    format!(
        "mod gatework_switch {{
    pub(crate) fn get_value() -> u64 {{
        use ::std::{{fs::File, io::Read, sync::atomic::{{AtomicU64, Ordering}}}};
        static VALUE: AtomicU64 = AtomicU64::new({unread});
        let mut value = VALUE.load(Ordering::Relaxed);
        if value == {unread} {{
            let mut bytes = [0; 8];
            let read = File::open({switch_path:?}).and_then(|mut file| file.read_exact(&mut bytes));
            value = u64::from_le_bytes(bytes);
            if read.is_err() || value == {building} && File::create({marker_path:?}).is_err() {{
                ::std::process::abort();
            }}
            VALUE.store(value, Ordering::Relaxed);
        }}
        value
    }}
}}"
    )
}
