name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-latest, name: x86_64-linux }
          - { runner: ubuntu-24.04-arm, name: aarch64-linux }
          - { runner: macos-latest, name: aarch64-macos }
          - { runner: windows-latest, name: x86_64-windows }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - run: cargo +stable xtask dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: target/archives

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          sha256sum tracehost-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes tracehost-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
