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
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    # The tests on real components need Debian, root and namespaces of their own.
    container:
      image: node:${{ matrix.node }}-bookworm
      options: --privileged --cgroupns=host
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/poolscale
          key: components-${{ hashFiles('scripts/install-components.sh') }}
      - run: .ci/run
