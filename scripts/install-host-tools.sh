#!/usr/bin/env bash
# Installs what the gates for hosts need, on Debian 12: OpenSSH, QEMU with a kernel, virtme-ng,
# Slurm, and Rust toolchains that can type-check for macOS and for Linux on AArch64. It starts no
# daemon and enables none.
set -euo pipefail

readonly PREFIX=/opt/gatework-host-tools
readonly VIRTME_NG=1.42
# The newest versions for which conda-forge has each target's library. They are older than our
# `rust-version`.
readonly MACOS_RUST=1.96.0
readonly AARCH64_RUST=1.94.0

readonly PACKAGES=(
    openssh-client openssh-server iproute2 util-linux procps
    munge slurmctld slurmd slurm-client
    udev kmod file python3-venv
)
# Installing these would remove a newer qemu-utils, or give this machine a kernel to boot.
readonly UNPACKED=(qemu-system-x86 qemu-system-common qemu-system-data seabios ipxe-qemu busybox-static)
readonly DAEMONS=(ssh munge slurmctld slurmd)

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

missing_packages() {
    local package
    for package in "${PACKAGES[@]}"; do is_installed "$package" || echo "$package"; done
}

has_qemu() { [[ -e $PREFIX/qemu/complete && -e $PREFIX/qemu/vmlinuz ]]; }
has_virtme() { [[ -e $PREFIX/virtme-ng-$VIRTME_NG/complete ]]; }
has_rust() { [[ -e $PREFIX/rust-$1/complete ]]; }

install_packages() {
    local daemon unused=()
    for daemon in "${DAEMONS[@]}"; do
        [[ -e /lib/systemd/system/$daemon.service ]] || unused+=("$daemon.service")
    done
    # Debian starts a daemon when its package is installed, unless this file forbids it.
    if [[ ! -e /usr/sbin/policy-rc.d ]]; then
        touch "$work/own-policy"
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod +x /usr/sbin/policy-rc.d
    fi
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq \
        --no-install-recommends --no-remove "$@"
    for daemon in "${unused[@]}"; do deb_disable "$daemon"; done
}

deb_disable() {
    if [[ -e /lib/systemd/system/$1 ]] && command -v systemctl >/dev/null; then
        systemctl --quiet disable "$1"
    fi
}

install_qemu() {
    local root=$PREFIX/qemu libraries kernel archive
    mapfile -t libraries < <(
        apt-get --simulate install --no-install-recommends "${UNPACKED[@]}" |
            awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }'
    )
    if ((${#libraries[@]})); then install_packages "${libraries[@]}"; fi
    kernel=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
    (cd "$work" && apt-get -o APT::Sandbox::User=root download -qq "${UNPACKED[@]}" "$kernel")
    rm -rf "$root"
    mkdir -p "$root"
    for archive in "$work"/*.deb; do dpkg-deb -x "$archive" "$root"; done
    depmod -b "$root" "${kernel#linux-image-}"
    # virtme-ng looks for the modules in the directories above this link.
    ln -sf "boot/vmlinuz-${kernel#linux-image-}" "$root/vmlinuz"
    ln -sf "$root/bin/busybox" "$PREFIX/busybox"
    cat >"$PREFIX/bin/qemu-system-x86_64" <<WRAPPER
#!/bin/sh
export QEMU_MODULE_DIR=$root/usr/lib/x86_64-linux-gnu/qemu
exec $root/usr/bin/qemu-system-x86_64 -L $root/usr/share/qemu -L $root/usr/share/seabios \\
    -L $root/usr/lib/ipxe/qemu "\$@"
WRAPPER
    chmod +x "$PREFIX/bin/qemu-system-x86_64"
    touch "$root/complete"
}

install_virtme() {
    local root=$PREFIX/virtme-ng-$VIRTME_NG
    /usr/bin/python3 -m venv --clear "$root"
    "$root/bin/pip" install --quiet "virtme-ng==$VIRTME_NG"
    ln -sf "$root"/bin/{vng,virtme-run} "$PREFIX/bin/"
    touch "$root/complete"
}

install_rust() {
    local version=$1 target=$2 link=$PREFIX/$3 root=$PREFIX/rust-$1
    rm -rf "$root"
    mkdir -p "$root"
    if command -v micromamba >/dev/null; then
        rmdir "$root"
        micromamba create --quiet --yes --prefix "$root" --override-channels -c conda-forge \
            --no-deps "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version" "rust-std-$target=$version"
        ln -sfn "$root" "$link"
    elif command -v rustup >/dev/null; then
        RUSTUP_HOME=$root rustup toolchain install "$version" --profile minimal --target "$target" \
            --no-self-update
        ln -sfn "$root"/toolchains/* "$link"
    else
        echo "error: the toolchain for $target needs micromamba or rustup" >&2
        exit 1
    fi
    touch "$root/complete"
}

tidy_up() {
    if [[ -e $work/own-policy ]]; then rm -f /usr/sbin/policy-rc.d; fi
    rm -rf "$work"
}

mapfile -t missing < <(missing_packages)
if ((${#missing[@]} == 0)) && has_qemu && has_virtme && has_rust $MACOS_RUST && has_rust $AARCH64_RUST; then
    exit 0
fi
if ((EUID != 0)); then
    exec sudo --preserve-env env "PATH=$PATH" "$BASH" "$0"
fi

PATH=$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap tidy_up EXIT
mkdir -p "$PREFIX/bin"
if ((${#missing[@]})) || ! has_qemu; then
    # One source that cannot be reached must not stop us: a package that is lacking will.
    apt-get update -qq || true
fi
if ((${#missing[@]})); then install_packages "${missing[@]}"; fi
has_virtme || install_virtme
has_qemu || install_qemu
has_rust $MACOS_RUST || install_rust $MACOS_RUST aarch64-apple-darwin rust
has_rust $AARCH64_RUST || install_rust $AARCH64_RUST aarch64-unknown-linux-gnu rust-aarch64
