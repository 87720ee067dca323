# Builds a wheel and a binary for each system, and keeps them as artifacts. It publishes nothing.
name: build

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest runner gives the wheel that most systems can load.
          - { os: ubuntu-22.04, features: cuda }
          - { os: macos-latest, features: "" }
          - { os: windows-latest, features: "" }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup default stable && rustup update stable --no-self-update
      - if: matrix.features == 'cuda'
        uses: mamba-org/setup-micromamba@v2
      - if: matrix.features == 'cuda'
        name: Install nvcc
        run: |
          . .ci/cuda-env
          printf 'CUDA_HOME=%s\nNVCC=%s\nCUDA_COMPUTE_CAP=75\n' "$CUDA_HOME" "$CUDA_HOME/bin/nvcc" >>"$GITHUB_ENV"
          echo "$CUDA_HOME/bin" >>"$GITHUB_PATH"
      - run: cargo build --release --locked --features "$FEATURES"
      - run: python -m pip install maturin pandas
      - run: maturin build --release --manifest-path python/Cargo.toml --features "$FEATURES" --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          deepar forecast --config configs/us_employment.toml
          python -c "import deepar; data = 'datasets/us_employment.csv'; print(deepar.DeepAR(12).fit(data).predict(data))"
      - uses: actions/upload-artifact@v4
        with:
          name: deepar-${{ matrix.os }}
          path: |
            dist/*.whl
            target/release/deepar
            target/release/deepar.exe
