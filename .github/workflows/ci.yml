name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/run expects root on Debian 12, with Go.
    container:
      image: golang:1.26-bookworm
      # The tests apply Docker's filter themselves, and need to compare with a
      # host without it. They also make cgroups and network namespaces.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and Go asks git for the version.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
