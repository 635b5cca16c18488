name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - suite: ci
          - suite: integration
            install: --all
    env:
      SUITE: ${{ matrix.suite }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 --profile default && rustup default 1.100
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that the tests make
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the tools
        env:
          INSTALL: ${{ matrix.install }}
        run: scripts/install-dev-tools.sh "$INSTALL"
      - name: Run the suite, with no skip allowed
        run: cargo xtask "$SUITE" --require "$SUITE" --junit target/reports/junit.xml --html target/reports/run.html
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: reports-${{ matrix.suite }}
          path: target/reports/
          overwrite: true

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 --profile default && rustup default 1.100
      - run: cargo xtask gate fmt clippy
