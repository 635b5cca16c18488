//! Generates a crate that takes seconds to rebuild, with a mutation catalogue over it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

const MODULE_COUNT: usize = 20;
/// The number of types in each module that exist only to increase compile time.
const PADDING_TYPE_COUNT: usize = 60;
/// One row in this many mutates a constant, and so needs its own build. Real catalogues have a
/// similar ratio.
const CONSTANT_ROW_INTERVAL: usize = 10;

/// Writes the package `guarded` into `dir`, with `row_count` bounds checks, a test for each, and a
/// `mutations.toml` in which every mutant is caught. Nothing is committed.
pub fn generate_package(dir: &Path, row_count: usize) {
    let write_file = |path: &str, text: &str| {
        fs::write(dir.join(path), text).expect("cannot write the generated package")
    };
    fs::create_dir_all(dir.join("src")).expect("cannot write the generated package");
    write_file("Cargo.toml", "[package]\nname = \"guarded\"\nedition = \"2021\"\n\n[workspace]\n");
    write_file(
        "Cargo.lock",
        "version = 4\n\n[[package]]\nname = \"guarded\"\nversion = \"0.0.0\"\n",
    );
    write_file(".gitignore", "/target\n");
    write_file(
        "src/lib.rs",
        &String::from_iter((0..MODULE_COUNT).map(|module| format!("pub mod m{module};\n"))),
    );

    let mut modules = vec![generate_padding(); MODULE_COUNT];
    let mut catalogue = String::new();
    for row in 0..row_count {
        let (module, limit) = (row % MODULE_COUNT, 1000 + row);
        let _ = writeln!(
            modules[module],
            "const LIMIT_{row}: usize = {limit};
pub fn admits_{row}(size: usize) -> bool {{
    size < LIMIT_{row} && padding(size) > 0
}}
#[test]
fn refuses_{row}() {{
    assert!(admits_{row}({limit} - 1) && !admits_{row}({limit}));
}}"
        );
        let (old, new) = match (row + 1) % CONSTANT_ROW_INTERVAL {
            0 => (format!("usize = {limit};"), format!("usize = {limit} + 1;")),
            _ => (format!("size < LIMIT_{row} "), format!("size <= LIMIT_{row} ")),
        };
        let _ = writeln!(
            catalogue,
            "[[control]]
id = \"limit-{row}\"
guards = \"a size at limit {row} is refused\"
file = \"src/m{module}.rs\"
old = \"{old}\"
new = \"{new}\"
test_file = \"src/m{module}.rs\"
runner = \"cargo\"
package = \"guarded\"
target = \"--lib\"
select = \"expected\"
expect_red = [\"m{module}::refuses_{row}\"]
"
        );
    }
    modules
        .iter()
        .enumerate()
        .for_each(|(module, text)| write_file(&format!("src/m{module}.rs"), text));
    write_file("mutations.toml", &catalogue);
}

fn generate_padding() -> String {
    let mut text = String::new();
    for index in 0..PADDING_TYPE_COUNT {
        let _ = writeln!(
            text,
            "#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Record{index} {{ size: usize, name: String, parts: Vec<u8> }}
fn measure_{index}(size: usize) -> usize {{
    format!(\"{{:?}}\", vec![Record{index} {{ size, ..Default::default() }}; 2].iter().max()).len()
}}"
        );
    }
    let calls =
        Vec::from_iter((0..PADDING_TYPE_COUNT).map(|index| format!("measure_{index}(size)")));
    text + &format!("pub fn padding(size: usize) -> usize {{\n    {}\n}}\n", calls.join(" + "))
}
