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
          - { runner: ubuntu-22.04, name: x86_64-linux }
          - { runner: ubuntu-22.04-arm, name: aarch64-linux }
          - { runner: macos-latest, name: aarch64-macos }
          - { runner: windows-latest, name: x86_64-windows }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      NAME: tracehost-${{ github.ref_name }}-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - run: cargo +stable build --release --locked -p tracehost
      - run: target/release/tracehost run report + html -i examples/capture
      - name: Pack
        run: |
          mkdir "$NAME" archives
          cp -r README.md DEVELOPERS.md LICENSE-* docs "$NAME"
          if [ "$RUNNER_OS" = Windows ]; then
            cp target/release/tracehost.exe "$NAME"
            7z a "archives/$NAME.zip" "$NAME"
          else
            cp target/release/tracehost "$NAME"
            tar -czf "archives/$NAME.tar.gz" "$NAME"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: archives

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
