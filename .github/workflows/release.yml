# A tag such as v0.1.0 drafts a release with one archive for each system.
name: Release
"on":
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        # A Linux binary needs the C library of the system that built it, or a later one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-14]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)"
      - run: python3 scripts/release.py
      - run: scripts/try-binary target/archives/*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/archives

  draft:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: archives
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes archives/*
