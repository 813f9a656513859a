# Builds the archives, the wheels and the images. It publishes nothing: the files are artifacts of the run.
name: dist

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  programs:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        include:
          # The programs need the C library that they were built with, or a later one. The image's is older than the runner's.
          - { platform: linux-x86_64, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { platform: macos-aarch64, runner: macos-15 }
          - { platform: macos-x86_64, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Python's venv module
        if: runner.os == 'Linux'
        run: apt-get update && apt-get install --yes --no-install-recommends python3-venv
      - name: Install Rust
        if: runner.os == 'macOS'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make dist
      - name: Run a team from the wheels
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install dist/*.whl
          export PATH="$RUNNER_TEMP/venv/bin:$PATH"
          python3 -c 'import agent_reach'
          reach init "$RUNNER_TEMP/team"
          cd "$RUNNER_TEMP/team"
          reach up team.yaml --run graph.yaml
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: dist/
          if-no-files-found: error

  images:
    name: images-${{ matrix.architecture }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { architecture: amd64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # One job builds them all, since they share the stage that compiles.
      - name: Build the images
        run: |
          images=()
          for service in gateway registry protocol-tracker router scheduler daily-report; do
            docker build --file deploy/Dockerfile --target "reach-$service" --tag "reach-$service:dev" .
            images+=("reach-$service:dev")
          done
          docker save --output images.tar "${images[@]}"
      - uses: actions/upload-artifact@v6
        with:
          name: images-${{ matrix.architecture }}
          path: images.tar
          if-no-files-found: error
