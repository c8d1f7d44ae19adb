name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo install --locked cargo-deny
      - run: cargo deny --locked --workspace check advisories licenses
      - run: cargo test --locked

  build:
    needs: check
    # The oldest runners, so that the binaries need only glibc 2.35.
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo build --release --locked
      - run: target/release/liop demo
      - run: |
          name="liop-$GITHUB_REF_NAME-$(uname -m)-linux"
          mkdir -p "$name/completions"
          cp -r target/release/liop README.md LICENSE docs bootstrap "$name"
          for shell in bash zsh fish; do target/release/liop completions "$shell" >"$name/completions/liop.$shell"; done
          tar czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: "*.tar.gz"

  # Without the feature `node` the program is a client, which needs nothing of Linux.
  client:
    needs: check
    strategy:
      matrix:
        include:
          - { runner: macos-15, target: aarch64-apple-darwin, program: liop }
          - { runner: macos-15-intel, target: x86_64-apple-darwin, program: liop }
          - { runner: windows-2022, target: x86_64-pc-windows-msvc, program: liop.exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      # A receipt's bytes are signed, so no line ending may change.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo build --release --locked --no-default-features
      - run: |
          target/release/liop id
          target/release/liop verify tests/fixtures/v1/receipt.json
      - run: |
          name="liop-$GITHUB_REF_NAME-${{ matrix.target }}"
          mkdir "$name"
          cp -r "target/release/${{ matrix.program }}" README.md LICENSE docs "$name"
          tar czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: "*.tar.gz"

  # One abi3 wheel for each platform serves every Python from 3.10 on.
  wheel:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: cp LICENSE python/
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --manifest-path python/Cargo.toml --out dist
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - if: runner.os == 'Linux'
        uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.runner }}
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y gnuplot-nox
          tar xzf liop-*.tar.gz
          .ci/python liop-*/liop dist/*.whl
      # Nodes need Linux, so elsewhere only the tests that need none are run.
      - if: runner.os != 'Linux'
        run: |
          pip install dist/*.whl pytest
          pytest python/tests/test_offline.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl

  publish:
    needs: [build, client, wheel]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum ./*.tar.gz ./*.whl >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./*.tar.gz ./*.whl SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
