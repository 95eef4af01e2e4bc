name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The API check reads earlier listings.
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install # The one in rust-toolchain.toml.
      - run: .ci/run
