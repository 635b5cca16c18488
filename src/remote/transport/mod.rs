//! The commands that reach hosts, with one module per tool. Each command starts `sh` on the host,
//! connected to the command's own stdin and stdout.

mod arguments;
mod lima;
mod slurm;
mod ssh;
mod virtme;

use std::ffi::OsString;

use anyhow::Result;
use camino::Utf8Path;
use xshell::Cmd;

pub use self::arguments::validate_machine_name;
pub use self::slurm::SlurmJob;
use crate::config::{Host, SpannedString};
use crate::env::Env;
use crate::shell::{create_shell, extract_argv};
use crate::text::template;

/// The variables that a login would set. A virtme-ng guest or a Slurm node has no login session,
/// but it shares the local file system, so the local values are valid there.
const LOGIN_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "CARGO_HOME", "RUSTUP_HOME", "XDG_CACHE_HOME"];

/// How one connection reaches its host.
#[derive(Default)]
pub struct Transport {
    /// The command that starts `sh` on the host.
    pub argv: Vec<OsString>,
    /// The variables that the bootstrap script exports on the host.
    pub exports: Vec<(String, String)>,
    /// The job that the command submits, if the host is a cluster.
    pub slurm_job: Option<SlurmJob>,
    /// Whether the command may wait in a queue indefinitely, so that no start-up timeout applies.
    pub may_queue: bool,
}

/// The parameters that differ between connections to the same host.
pub struct ConnectionOptions<'a> {
    /// The local working directory of the transport's commands.
    pub working_dir: &'a Utf8Path,
    /// For Slurm: a name that is unique among the user's jobs.
    pub job_name: String,
    /// For Slurm: whether the job needs a node of its own.
    pub is_exclusive: bool,
    /// For virtme-ng: a local directory in which the guest's files persist between runs.
    pub guest_cache_dir: &'a str,
}

impl Transport {
    /// Builds the transport for `host`, and expands the variables in its definition from `env`.
    pub fn new(host: &Host, options: ConnectionOptions, env: &Env) -> Result<Transport> {
        let expand_word =
            |word: &SpannedString| template::expand_variables(word, &|name| env.lookup_utf8(name));
        let expand_words =
            |words: &[SpannedString]| words.iter().map(expand_word).collect::<Result<Vec<_>, _>>();
        let shell = create_shell(options.working_dir)?;
        Ok(match host {
            Host::Via(prefix) => Transport {
                argv: expand_words(prefix)?
                    .into_iter()
                    .map(Into::into)
                    .chain(["sh".into()])
                    .collect(),
                may_queue: true,
                ..Transport::default()
            },
            Host::Ssh(destination) => {
                Transport::from_command(ssh::build_command(&shell, &expand_word(destination)?)?)
            }
            Host::Lima(instance) => {
                Transport::from_command(lima::build_command(&shell, &expand_word(instance)?)?)
            }
            Host::Virtme(args) => {
                let cache_dir = options.guest_cache_dir;
                let command = virtme::build_command(&shell, &expand_words(args)?, cache_dir)?;
                let mut exports = collect_login_variables(env);
                exports.push(("XDG_CACHE_HOME".to_owned(), cache_dir.to_owned()));
                Transport { exports, ..Transport::from_command(command) }
            }
            Host::Slurm(args) => {
                let job =
                    SlurmJob { name: options.job_name, working_dir: options.working_dir.into() };
                let command = job.build_command(&shell, &expand_words(args)?, options.is_exclusive);
                Transport {
                    exports: collect_login_variables(env),
                    slurm_job: Some(job),
                    may_queue: true,
                    ..Transport::from_command(command)
                }
            }
        })
    }

    /// Keeps only the argv of `command`: a transport is long-lived, so the process supervisor runs
    /// it.
    fn from_command(command: Cmd) -> Transport {
        Transport { argv: extract_argv(command), ..Transport::default() }
    }
}

fn collect_login_variables(env: &Env) -> Vec<(String, String)> {
    let get_variable = |name: &str| Some((name.to_owned(), env.get_str(name)?.to_owned()));
    LOGIN_VARIABLES.into_iter().filter_map(get_variable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_argv(host: Host, guest_cache_dir: &str) -> Result<Vec<OsString>> {
        let options = ConnectionOptions {
            working_dir: "/".into(),
            job_name: "job".into(),
            is_exclusive: true,
            guest_cache_dir,
        };
        let env = [("TO", "ci@box"), ("OPTION", "-oProxyCommand=x")].into_iter().collect();
        Ok(Transport::new(&host, options, &env)?.argv)
    }

    #[test]
    fn each_kind_of_host_builds_a_command_that_starts_a_shell() {
        let split_words = |text: &str| text.split(' ').map(SpannedString::from).collect::<Vec<_>>();
        for (host, expected) in [
            (Host::Via(split_words("docker exec -i dev")), "docker exec -i dev sh"),
            (
                Host::Ssh("${TO}".into()),
                "ssh -T -o BatchMode=yes -o RemoteCommand=none -- ci@box sh",
            ),
            (Host::Lima("default".into()), "limactl shell --workdir / default sh"),
            (
                Host::Virtme(split_words("--run k")),
                "vng --verbose --cwd / --rwdir /c --run k --exec sh",
            ),
            (
                Host::Slurm(split_words("-p ci")),
                "srun --export=NONE --chdir=/ -p ci --exclusive --nodes=1 --ntasks=1 --job-name=job /bin/sh",
            ),
        ] {
            assert_eq!(build_argv(host, "/c").unwrap(), expected.split(' ').collect::<Vec<_>>());
        }
    }

    #[test]
    fn values_that_could_be_options_or_shell_syntax_are_rejected() {
        for name in ["", "-v", "me@-v", "a b", "a;b", "$(a)", "`a`", "a\nb", "me@", "${OPTION}"] {
            assert!(build_argv(Host::Ssh(name.into()), "").is_err(), "{name:?}");
            assert!(build_argv(Host::Lima(name.into()), "").is_err(), "{name:?}");
        }
        assert!(build_argv(Host::Virtme(vec!["a;b".into()]), "/c").is_err());
        assert!(build_argv(Host::Virtme(Vec::new()), "/a b").is_err());
        for name in ["box", "ssh://me@box:2222", "me@corp@box", "me@fe80::1%eth0"] {
            assert!(build_argv(Host::Ssh(name.into()), "").unwrap().contains(&name.into()));
        }
    }
}
