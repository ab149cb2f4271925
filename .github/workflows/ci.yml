name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian 12 fixes the versions of the formatters, and has PostgreSQL 15 with its TAP modules.
    container:
      image: debian:12
      options: --init
    timeout-minutes: 90
    steps:
      - name: Install what the actions need
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          # The test of the upgrade builds the last release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - name: Lint, test on PostgreSQL 15 to 18, and check the package
        run: micromamba --version && bash .ci/run
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: results
          path: results/
