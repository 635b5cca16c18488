//! Generates the scripts of traced gates.
//!
//! Each operation sets `$value`, which is appended to the script's observation and selects later
//! branches. A script is idempotent, because each operation that writes has an output path that no
//! other operation accesses.

use fastrand::Rng;

/// The directories with input files: tracked, partly untracked, ignored, and two outside the root.
/// A script finds the last one by its absolute path.
pub const INPUT_DIRECTORIES: [&str; 5] = ["a", "b", "ignored", "../sibling", "$OUTSIDE"];
/// The paths in each input directory. Initially, `sub` is a directory and `new` is missing.
pub const INPUT_NAMES: [&str; 6] = ["x", "y", "new", "sub", "sub/x", "sub/new"];
/// The directories that scripts write in: not ignored, ignored, and outside the root.
pub const OUTPUT_DIRECTORIES: [&str; 3] = ["out", "ignored-out", "../out"];

const PROLOGUE: &str = r#"exec 2> /dev/null
observation="${SETTING-unset} ${IS_SHADOWED-}" value=0 one_count=0
record_value() {
    observation="$observation [$value]"
    [ "$value" != 1 ] || one_count=$((one_count + 1))
}
read_file() { read -r value < "$1" || value=unreadable; }
list_directory() { value=; for entry in "$1"/*; do value="$value ${entry##*/}"; done; }
"#;

const EPILOGUE: &str = r#"echo "$observation" > "$OBSERVATIONS/$1"
[ $((one_count % 4)) != 2 ]
"#;

/// Operations that use only builtins. `INPUT` is any input path, and `DIRECTORY` an input directory.
const READ_OPERATIONS: [&str; 12] = [
    "read_file INPUT",
    "read_file INPUT",
    "read_file DIRECTORY/sub/../x",
    "list_directory DIRECTORY",
    "list_directory DIRECTORY/sub",
    "[ -e INPUT ]; value=$?",
    "[ -d INPUT ]; value=$?",
    "[ -L INPUT ]; value=$?",
    "[ -x INPUT ]; value=$?",
    "[ -f INPUT ] && [ -s INPUT ]; value=$?",
    "for file in DIRECTORY/*/x; do read_file \"$file\"; record_value; done",
    "root=$PWD; cd -P DIRECTORY/sub && read_file ../y; cd \"$root\"",
];

/// Operations that start a process.
const EXECUTE_OPERATIONS: [&str; 5] = [
    "value=$(./tool)",
    "value=$(ignored/tool)",
    "value=$(helper)",
    "value=$(cat /dev/stdin < INPUT)",
    "value=$(readlink INPUT); value=${value#\"$PWD\"}",
];

/// Operations whose `OUTPUT` is a file.
const FILE_OPERATIONS: [&str; 8] = [
    "echo \"$value\" > OUTPUT; read_file OUTPUT",
    "echo \"$value\" >> OUTPUT; value=$?",
    "[ -f OUTPUT ] || echo \"$value\" > OUTPUT; read_file OUTPUT",
    "echo \"$value\" > OUTPUT.tmp && mv -fT OUTPUT.tmp OUTPUT; read_file OUTPUT",
    "cp -T INPUT OUTPUT; read_file OUTPUT",
    "ln -fT INPUT OUTPUT; read_file OUTPUT",
    "ln -sfT \"$PWD\"/a/x OUTPUT; read_file OUTPUT",
    "[ -f DIRECTORY/x ] && mv -T DIRECTORY/x OUTPUT && { read_file OUTPUT; mv -T OUTPUT DIRECTORY/x; }",
];

/// Operations whose `OUTPUT` is a directory.
const DIRECTORY_OPERATIONS: [&str; 4] = [
    "mkdir OUTPUT; echo 0 > OUTPUT/x; list_directory OUTPUT",
    "mkdir OUTPUT; read_file OUTPUT/y",
    "rm -rf OUTPUT; cp -R DIRECTORY/sub OUTPUT; read_file OUTPUT/x",
    "rm -rf OUTPUT; mkdir OUTPUT.tmp; echo \"$value\" > OUTPUT.tmp/x; mv -T OUTPUT.tmp OUTPUT; read_file OUTPUT/x",
];

pub struct OutputPath {
    pub path: String,
    pub is_directory: bool,
}

#[derive(Default)]
pub struct Script {
    pub text: String,
    pub outputs: Vec<OutputPath>,
}

pub fn choose_item<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

impl Script {
    /// The script writes its observation to `$OBSERVATIONS/$1`.
    pub fn generate(rng: &mut Rng) -> Self {
        let mut script = Script { text: PROLOGUE.to_owned(), outputs: Vec::new() };
        script.append_block(rng, 2);
        script.text += EPILOGUE;
        script
    }

    /// Appends operations, and a branch if `depth` is positive.
    fn append_block(&mut self, rng: &mut Rng, depth: usize) {
        for _ in 0..rng.usize(1..=2) {
            self.append_operation(rng);
        }
        if depth > 0 {
            self.text += "if [ \"$value\" = 0 ]; then\n";
            self.append_block(rng, depth - 1);
            self.text += "else\n";
            self.append_block(rng, depth - 1);
            self.text += "fi\n";
        }
    }

    fn append_operation(&mut self, rng: &mut Rng) {
        let (operations, is_directory): (&[&str], _) = match rng.u8(..20) {
            0..13 => (&READ_OPERATIONS, false),
            13..15 => (&EXECUTE_OPERATIONS, false),
            15..19 => (&FILE_OPERATIONS, false),
            _ => (&DIRECTORY_OPERATIONS, true),
        };
        let operation = choose_item(rng, operations);
        let directory = format!("\"{}\"", choose_item(rng, &INPUT_DIRECTORIES));
        let input = format!("{directory}/{}", choose_item(rng, &INPUT_NAMES));
        let path = format!("{}/{:x}", choose_item(rng, &OUTPUT_DIRECTORIES), rng.u64(..));
        self.text += &operation
            .replace("INPUT", &input)
            .replace("DIRECTORY", &directory)
            .replace("OUTPUT", &path);
        self.text += "; record_value\n";
        if operation.contains("OUTPUT") {
            self.outputs.push(OutputPath { path, is_directory });
        }
    }
}
