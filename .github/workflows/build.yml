# Builds a wheel and a binary for each system, and the source distribution, and keeps them as artifacts. It publishes nothing.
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
          # These images have glibc 2.28, as RHEL 8 does, so what they build loads there and on anything newer.
          - { os: ubuntu-latest, image: quay.io/pypa/manylinux_2_28_x86_64, features: cuda }
          - { os: ubuntu-24.04-arm, image: quay.io/pypa/manylinux_2_28_aarch64, features: "" }
          - { os: macos-latest, features: "" }
          - { os: windows-latest, features: "" }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.image }}
    defaults:
      run:
        shell: bash
    env:
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v5
      - if: ${{ !matrix.image }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: matrix.image
        run: echo /opt/python/cp312-cp312/bin >>"$GITHUB_PATH"
      - uses: dtolnay/rust-toolchain@stable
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
      - if: matrix.image
        run: auditwheel show dist/*.whl | tr '\n' ' ' | grep '"manylinux_2_28_'
      - if: matrix.features == 'cuda'
        run: maturin sdist --manifest-path python/Cargo.toml --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          deepar forecast --config configs/us_employment.toml
          python -c "import deepar; data = 'datasets/us_employment.csv'; print(deepar.DeepAR(12).fit(data).predict(data))"
      - uses: actions/upload-artifact@v4
        with:
          name: deepar-${{ matrix.os }}
          path: |
            dist/*
            target/release/deepar
            target/release/deepar.exe
