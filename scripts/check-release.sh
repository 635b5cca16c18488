#!/usr/bin/env bash
# Checks that the manifest, the lock file, the changelog and the tags agree on the version.
# It reports every error before it fails.
set -euo pipefail

errors=0
report_error() {
    echo "error: $*" >&2
    errors=$((errors + 1))
}

version=$(tr -d '\r' <Cargo.toml | sed -n '/^\[package\]/,/^\[/s/^version *= *"\(.*\)".*/\1/p')
if [[ -z $version ]]; then
    report_error "Cargo.toml gives no version under [package]"
    exit 1
fi

cargo update --workspace --locked --quiet || report_error "Cargo.lock does not match the manifests"

changelog=$(tr -d '\r' <CHANGELOG.md)
sections=$(sed -En 's/^## \[?v?([0-9][^] ]*).*/\1/p' <<<"$changelog")
latest=${sections%%$'\n'*}
[[ $latest == "$version" ]] || report_error "Cargo.toml says $version, but CHANGELOG.md starts at ${latest:-no version}"
pending=$(awk '/^## / { inside = /^## \[?Unreleased/; next } inside && NF' <<<"$changelog")
[[ -z $pending ]] || report_error "CHANGELOG.md still has entries under Unreleased"

if [[ $(git rev-parse --is-shallow-repository) == true ]]; then
    report_error "a shallow clone may lack tags; run \`git fetch --unshallow --tags\`"
fi
for tag in $(git tag --list 'v[0-9]*'); do
    tagged=${tag#v}
    grep -qxF "$tagged" <<<"$sections" || report_error "CHANGELOG.md has no section for $tag"
    if [[ $tagged == "$version" ]]; then
        [[ $(git rev-parse "$tag^{commit}") == "$(git rev-parse HEAD)" ]] ||
            report_error "$tag is on another commit; raise the version"
    elif git tag --points-at HEAD | grep -qxF "$tag"; then
        report_error "this commit is tagged $tag, but Cargo.toml says $version"
    # `sort -V` puts `~` before the end of a version, where a pre-release belongs.
    elif ! printf '%s\n' "$tagged" "$version" | tr - '~' | sort -VC; then
        report_error "$tag is later than the version in Cargo.toml, $version"
    fi
done

((errors == 0)) || exit 1
echo "$version is ready for release"
