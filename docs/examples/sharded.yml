# For .github/workflows/: the suite `ci` in four shards, with one verdict.
# Make `verdict` the required check. It fails if a shard is red, is missing, or checked other code.
name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        index: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
      - name: Run one shard
        env:
          INDEX: ${{ matrix.index }}
        run: cargo xtask ci --shard "$INDEX/4" --report "target/reports/$INDEX.json"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: report-${{ matrix.index }}
          path: target/reports/
          overwrite: true

  verdict:
    needs: shard
    # GitHub counts a skipped job as a pass, so this one must run whatever the shards did.
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          pattern: report-*
          path: target/reports
          merge-multiple: true
      - name: Merge the reports
        run: cargo xtask merge target/reports/*.json --require ci --html target/ci.html
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: page
          path: target/ci.html
          overwrite: true
