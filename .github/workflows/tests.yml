name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.12"]
        resolution: [highest]
        include:
          - {os: ubuntu-latest, python: "3.11", resolution: lowest-direct}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
          activate-environment: true
      - run: uv pip install --resolution ${{ matrix.resolution }} --editable ".[heif,onnx]"
      # What is installed stays, so this adds only the tools of the tests.
      - run: uv pip install --editable ".[dev]"
      - run: pba doctor
      - run: pytest -q -n 2 --dist loadfile --no-loadscope-reorder
