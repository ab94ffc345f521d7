name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  full:
    name: Lint, types and tests with every peer
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      PIP_NO_CACHE_DIR: "1" # a second copy of the torch and CUDA wheels could fill the disk
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  test:
    name: ${{ matrix.os }}, ${{ matrix.dependencies }} dependencies
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        dependencies: [oldest, newest]
        include:
          # The lower bounds in pyproject.toml.
          - dependencies: oldest
            python: "3.11"
            pins: numpy==2.1.0 numba==0.61.0 array-api-compat==1.12
          # Not "3.x": Numba's wheels come some time after a new Python.
          - dependencies: newest
            python: "3.14"
            pins: ""
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[test]" ${{ matrix.pins }}
      - run: python -m pytest
