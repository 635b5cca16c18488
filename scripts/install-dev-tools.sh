#!/usr/bin/env bash
# Installs what this repository's gates need, on Debian. It does nothing for a tool that is there.
#
#   (no flag)  what `cargo xtask ci` uses
#   --all      also the slow tools of `integration` and `preflight`
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
    "" | --all) ;;
    *) echo "usage: $0 [--all]" >&2; exit 2 ;;
esac

cargo_bin=${CARGO_HOME:-$HOME/.cargo}/bin
tools=${XDG_DATA_HOME:-$HOME/.local/share}/gatework-dev
PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_version() {
    [[ $("${@:2}" --version 2>/dev/null) == *"$1"* ]]
}

# Debian's release pins these. Each argument is PROGRAM=PACKAGE.
debian() {
    local pair missing=()
    for pair in "$@"; do
        command -v "${pair%=*}" >/dev/null || missing+=("${pair#*=}")
    done
    [ ${#missing[@]} = 0 ] && return
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

conda_forge() {
    local name=$1 version=$2 program=${3:-$1}
    has_version "$version" "$program" && return
    if ! command -v micromamba >/dev/null; then
        echo "install micromamba, or $name $version by other means" >&2
        exit 1
    fi
    micromamba create -q -y -p "$tools/$name" -c conda-forge "$name=$version"
    ln -sf "$tools/$name/bin/$program" "$cargo_bin/$program"
}

crate() {
    local name=$1 version=$2
    has_version "$version" cargo "${name#cargo-}" || cargo install --locked --debug "$name@$version"
}

debian ip=iproute2 shellcheck=shellcheck
conda_forge actionlint 1.7.12

[ "${1:-}" = --all ] || exit 0

debian redis-server=redis-server sudo=sudo setpriv=util-linux tmux=tmux
debian gcc=build-essential make=make gdb=gdb /usr/bin/python3=python3
if ! has_version v26. node; then
    conda_forge nodejs 26.10.0 node
    ln -sf "$tools/nodejs/bin/npm" "$cargo_bin/npm"
fi
conda_forge sccache 0.11.0
conda_forge cargo-deny 0.19.0
crate cargo-nextest 0.9.143
crate cargo-fuzz 0.13.2
crate cargo-mutants 27.1.0
rustup which --toolchain nightly rustc >/dev/null || rustup toolchain install nightly --profile minimal
scripts/install-host-tools.sh
