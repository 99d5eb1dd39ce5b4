name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        steps: [test slow conformance, lint, features, wasm, firmware, fuzz, package]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ matrix.steps }}
