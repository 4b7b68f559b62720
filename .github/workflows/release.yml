# Builds the binary and the add-on's packages for each platform. It publishes nothing: see docs/reference/code-map.md.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - run: rustup default 1.95.0
      # Static, so that one package serves glibc and musl alike.
      - if: runner.os == 'Linux'
        run: packaging/build-static sessionwarden
      - if: runner.os == 'macOS'
        run: cargo build --release --locked && cp target/release/sessionwarden .
      - run: ./sessionwarden demo
      - if: github.ref_type == 'tag'
        name: The tag is the version
        run: test "$(./sessionwarden --version)" = "sessionwarden ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: |
          mkdir -p packages/tarballs packages/registry
          packaging/npm/build --platform "$PLATFORM" ./sessionwarden packages/tarballs
          packaging/npm/build --platform "$PLATFORM" --registry ./sessionwarden packages/registry
      - if: matrix.platform == 'linux-x64'
        name: Pack the main package, which is the same for all
        run: packaging/npm/build --registry-main packages/registry
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: packages
          if-no-files-found: error
