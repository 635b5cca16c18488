//! Builds specs from TOML fragments, for the unit tests of all mutation modules.

use super::load::parse_catalogue;
use super::spec::MutantSpec;

pub const CARGO_RUNNER: &str = "runner = 'cargo'\npackage = 'demo'\nexpect_red = ['guard']\n";
pub const COMMAND_RUNNER: &str = "runner = 'command'\ncommand = ['t', '{test}']\ntest_count_pattern = 'Ran {count} test'\nexpect_red = ['guard']\n";
pub const OUTPUT_RUNNER: &str =
    "runner = 'command'\ncommand = ['t']\ncatch_on = 'output_differs'\nexpect_red = []\n";
pub const SIMPLE_EDIT: &str = "file = 'src/lib.rs'\nold = 'a'\nnew = 'b'\n";

/// Formats a `[[control]]` table. `fields` are TOML fragments that follow the required keys.
pub fn format_spec(id: &str, fields: &[&str]) -> String {
    format!(
        "[[control]]\nid = '{id}'\nguards = 'it'\ntest_file = 'tests/it.rs'\n{}\n",
        fields.concat()
    )
}

/// Parses one spec from the TOML fragments in `fields`, which must be valid.
pub fn parse_spec(fields: &[&str]) -> MutantSpec {
    let (mut catalogue, diagnostics) = parse_catalogue(&format_spec("row", fields));
    assert_eq!(diagnostics, []);
    catalogue.specs.remove(0)
}
