# This workflow has never run. .ci/run is the check that every change has passed.
name: Tests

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
        os: [ubuntu-latest, windows-latest, macos-latest]
        blender:
          - { bpy: "5.3", python: "3.13" }
          - { bpy: "4.5", python: "3.11" }
    name: ${{ matrix.os }}, Blender ${{ matrix.blender.bpy }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      PIP_CONSTRAINT: ${{ github.workspace }}/constraints.txt
      NERFLAB_TEST_WHEELS: ${{ github.workspace }}/out/wheels
    steps:
      - run: git config --global core.autocrlf false # the stored runs have checksums
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.blender.python }}
      - name: Fetch Blender's libraries and PyTorch's CPU build
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y libx11-6 libxrender1 libxxf86vm1 libxfixes3 libxi6 \
            libxkbcommon0 libsm6 libgl1 libgomp1
          python -m pip download --no-deps --dest out/wheels torch \
            --index-url https://download.pytorch.org/whl/cpu
      - name: Fill the wheel folder that the test of Set Up uses
        run: python -m pip download --find-links out/wheels --dest out/wheels ".[photos]"
      - name: Install
        run: >
          python -m pip install --find-links out/wheels pip "bpy==${{ matrix.blender.bpy }}.*"
          --editable ".[cuda,dev]"
      - run: pytest
