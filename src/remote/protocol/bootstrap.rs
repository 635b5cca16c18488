//! The bootstrap script, which makes an `sh` on the host install and `exec` the server.
//!
//! The script is sent on stdin, so the remote command line is only `sh`. It therefore does not
//! matter whether the transport passes arguments verbatim (`docker exec`) or through a shell
//! (`ssh`).

use super::frame::FRAME_PREFIX;
use super::message::VERSION;
use crate::config::predicate::Platform;
use crate::text::template;

/// The hidden subcommand that runs the server on a host.
pub const SERVER_SUBCOMMAND: &str = "__serve";
/// The argument with which that subcommand only prints its version.
pub const VERSION_ARGUMENT: &str = "identify";

/// The running executable, which is uploaded to hosts of the same platform.
pub struct RunnerBinary {
    pub platform: Platform,
    /// Differs between builds. It is the file name of the copy that the host caches.
    pub build_id: String,
    /// The file size in bytes.
    pub length: u64,
}

/// The body of one compound command that always ends in `exec` or `exit`, so that the shell never
/// interprets the subsequent bytes on its stdin as commands.
const SCRIPT_BODY: &str = r#"
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
runners_dir=${XDG_CACHE_HOME:-$HOME/.cache}/gatework/runners
cached_runner=$runners_dir/$build_id
try_exec() {
    version_output=$("$1" $subcommand $version_argument 2>&1 </dev/null)
    [ "$version_output" != "$version" ] || exec "$1" $subcommand
}
if [ ! -x "$cached_runner" ]; then
    case "$(uname -sm)" in "$system $arch" | "$system $arch_alias")
        mkdir -p "$runners_dir" && temp_file=$(mktemp "$runners_dir/upload.XXXXXX") || exit 1
        find "$runners_dir" -type f -mtime +7 -exec rm -f {} +
        printf '\n%s0 "SendRunner"\n' "$frame_prefix"
        head -c "$length" >"$temp_file" && [ $(wc -c <"$temp_file") -eq "$length" ] &&
            chmod 755 "$temp_file" && mv -f "$temp_file" "$cached_runner" || { rm -f "$temp_file"; exit 1; }
    esac
fi
upload_error="it is for $system $arch"
if [ -x "$cached_runner" ]; then
    touch -c "$cached_runner"
    try_exec "$cached_runner"
    upload_error=$version_output
fi
installed_error="none is installed"
if command -v gatework >/dev/null; then
    try_exec gatework
    installed_error="the installed one reports: $version_output"
fi
echo "this program cannot run on $(uname -sm) ($upload_error), and $installed_error" >&2
echo "install gatework $version there with \`cargo install\`, or put a build of it on PATH" >&2
exit 1
"#;

/// Returns the script that starts `runner` on a host. It exports the variables in `exports` to the
/// server and its gates.
pub fn build_script(runner: &RunnerBinary, exports: &[(String, String)]) -> String {
    let system = match runner.platform.os.as_str() {
        "linux" => "Linux",
        "macos" => "Darwin",
        "freebsd" => "FreeBSD",
        other => other,
    };
    let arch = runner.platform.arch.as_str();
    let arch_alias = match arch {
        "aarch64" => "arm64",
        "x86_64" => "amd64",
        other => other,
    };
    let length = runner.length.to_string();
    let parameters = [
        ("system", system),
        ("arch", arch),
        ("arch_alias", arch_alias),
        ("build_id", &runner.build_id),
        ("length", &length),
        ("version", VERSION),
        ("frame_prefix", FRAME_PREFIX),
        ("subcommand", SERVER_SUBCOMMAND),
        ("version_argument", VERSION_ARGUMENT),
    ];
    let format_assignment =
        |name: &str, value: &str| format!("{name}={}\n", template::quote_words(&[value]));
    let export_lines =
        exports.iter().map(|(name, value)| format!("export {}", format_assignment(name, value)));
    let assignments: String = export_lines
        .chain(parameters.map(|(name, value)| format_assignment(name, value)))
        .collect();
    format!("{{\n{assignments}{SCRIPT_BODY}}}\n")
}
