//! Removes the variables that `cargo run` and rustup inject into gatework's own environment.
//!
//! Gates must not inherit them: they would pin the toolchain, make build scripts rerun, and give
//! `cargo xtask` different cache keys from the installed binary.

use std::env::{join_paths, split_paths};
use std::path::{Path, PathBuf};

use camino::Utf8PathBuf;

use super::invocation::CargoInvocation;
use super::layout::BUILD_SCRIPT_OUTPUT;
use super::state::Cargo;
use super::syntax::dep_info;
use crate::env::Env;

const LIBRARY_PATH_VARIABLE: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// The directories in which cargo probes for certificates, in its order. It exports the first match.
const CERTIFICATE_DIRS: &str = "/var/ssl /usr/share/ssl /usr/local/ssl /usr/local/openssl /usr/local/etc/openssl \
    /usr/local/share /usr/lib/ssl /usr/ssl /etc/openssl /etc/pki/ca-trust/extracted/pem /etc/pki/tls /etc/ssl /etc/certs";
const CERTIFICATE_FILES: &str = "cert.pem certs.pem ca-bundle.pem cacert.pem ca-certificates.crt \
    certs/ca-certificates.crt certs/ca-root-nss.crt certs/ca-bundle.crt CARootCertificates.pem tls-ca-bundle.pem";

/// Restores `env` to what the user's shell passed to cargo. Every command calls it once, at
/// start-up.
pub fn remove_injected_variables(env: &mut Env) {
    if env.get("CARGO").is_some() && env.get("CARGO_MANIFEST_DIR").is_some() {
        remove_config_variables(env);
        remove_build_script_variables(env);
        restore_library_path(env);
        remove_certificate_variables(env);
        env.remove("CARGO");
    }
    env.retain(|name| {
        !name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        })
    });

    // If rustup selected the toolchain by directory, it must select again in each gate's directory.
    if env.get_str("RUSTUP_TOOLCHAIN_SOURCE").is_some_and(|source| !matches!(source, "cli" | "env"))
    {
        env.remove("RUSTUP_TOOLCHAIN");
    }
    env.remove("RUSTUP_TOOLCHAIN_SOURCE");
    env.remove("RUST_RECURSION_COUNT");
    // Rustup exports both variables even if the user did not. A default value has no effect.
    for (name, default_dir) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let default_value = env.get("HOME").map(|home| Path::new(home).join(default_dir));
        remove_if_equal(env, name, default_value);
    }
}

/// Removes the variables that come from the `[env]` table of cargo's configuration.
fn remove_config_variables(env: &mut Env) {
    let Some(dir) = std::env::current_dir().ok().and_then(|dir| Utf8PathBuf::try_from(dir).ok())
    else {
        return;
    };
    let invocation = CargoInvocation::new_default_build(&Cargo::default(), &dir, env);
    for (name, value) in invocation.get_config().list_exported_variables() {
        remove_if_equal(env, &name, Some(value.into()));
    }
}

/// Removes `OUT_DIR` and the `rustc-env` variables of the package's build script, which `cargo run`
/// also passes to the program.
fn remove_build_script_variables(env: &mut Env) {
    let path = env.get("OUT_DIR").map(|dir| Path::new(dir).with_file_name(BUILD_SCRIPT_OUTPUT));
    let Some(output) = path.and_then(|path| std::fs::read_to_string(path).ok()) else { return };
    env.remove("OUT_DIR");
    let assignments = dep_info::find_instructions(&output, "rustc-env=");
    for (name, value) in assignments.filter_map(|assignment| assignment.split_once('=')) {
        remove_if_equal(env, name, Some(value.into()));
    }
}

/// Removes the directories that were prepended to the library search path. Cargo's come first and
/// end with `SYSROOT/lib/rustlib/TRIPLE/lib`; rustup's `SYSROOT/lib` follows.
fn restore_library_path(env: &mut Env) {
    let dirs: Vec<PathBuf> =
        env.get(LIBRARY_PATH_VARIABLE).map(split_paths).into_iter().flatten().collect();
    let is_std_dir = |dir: &PathBuf| {
        dir.ends_with("lib")
            && dir.ancestors().nth(2).is_some_and(|ancestor| ancestor.ends_with("rustlib"))
    };
    let Some(std_index) = dirs.iter().position(is_std_dir) else { return };
    let mut user_dirs = &dirs[std_index + 1..];
    if env.get("RUST_RECURSION_COUNT").is_some()
        && user_dirs.first().map(PathBuf::as_path) == dirs[std_index].ancestors().nth(3)
    {
        user_dirs = &user_dirs[1..];
    }
    // On macOS, setting the variable overrides its default value, so both tools append that value.
    let default_dirs = env
        .get("HOME")
        .map(|home| [Path::new(home).join("lib"), "/usr/local/lib".into(), "/usr/lib".into()]);
    let is_default =
        cfg!(target_os = "macos") && default_dirs.is_some_and(|default| user_dirs == default);
    match join_paths(user_dirs) {
        Ok(value) if !user_dirs.is_empty() && !is_default => env.set(LIBRARY_PATH_VARIABLE, value),
        _ => env.remove(LIBRARY_PATH_VARIABLE),
    }
}

/// Removes `SSL_CERT_FILE` and `SSL_CERT_DIR` if they have the values that cargo's probe finds.
fn remove_certificate_variables(env: &mut Env) {
    for (name, files) in [("SSL_CERT_FILE", CERTIFICATE_FILES), ("SSL_CERT_DIR", "certs")] {
        let dirs = CERTIFICATE_DIRS.split_whitespace().map(Path::new).filter(|dir| dir.exists());
        let mut candidates =
            dirs.flat_map(|dir| files.split_whitespace().map(|file| dir.join(file)));
        remove_if_equal(env, name, candidates.find(|path| path.exists()));
    }
}

fn remove_if_equal(env: &mut Env, name: &str, injected_value: Option<PathBuf>) {
    if env.get(name).map(Path::new) == injected_value.as_deref() {
        env.remove(name);
    }
}
