#!/usr/bin/env bash
# Builds the stand-in driver into OUT: build.sh OUT KERNELS_FOLDER [address|thread]
# Without a sanitizer it also gets the kernels of candle's that the reference engine calls.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)" out="$1" kernels="$2" sanitizer="${3:-}"
mkdir -p "$out/objects"
common=(-std=c++17 -fPIC -ffp-contract=off -fno-strict-aliasing -g1 -O2)

# Compiles a .cu file as it is, followed by a line that registers each of its kernels.
compile() {
    local source="$1" unit="$out/objects/$(basename "$1" .cu)"
    shift
    local flags=("${common[@]}" -include "$here/device.h" -x c++ "$@")
    {
        echo "#include \"$source\""
        g++ "${flags[@]}" -E "$source" | tr '\n' ' ' | sed -E 's/# [0-9]+ "[^"]*"[ 0-9]*//g' |
            grep -oP '__attribute__\(\(used\)\)\s+void\s+\K\w+' | sed 's/.*/STAND_IN_KERNEL(&)/'
    } >"$unit.cpp"
    g++ "${flags[@]}" -c "$unit.cpp" -o "$unit.o"
}

if [ -z "$sanitizer" ] && [ ! -e "$out/objects/candle-is-built" ]; then
    manifest="$(cargo metadata --format-version 1 --features cuda | grep -oP '"manifest_path":"\K[^"]*/candle-kernels-[^"]*')"
    candle="$out/objects/candle"
    mkdir -p "$candle/cuda/std"
    cp "${manifest%/*}"/src/*.{cu,cuh} "$candle"
    # These headers bring the half-precision types, which no capability of 0 uses.
    for header in compatibility.cuh cuda.h cuda_fp16.h cuda/std/limits; do : >"$candle/$header"; done
    for name in affine binary cast fill indexing reduce ternary unary; do
        compile "$candle/$name.cu" -DSTAND_IN_CANDLE -D__CUDA_ARCH__=0 -I"$candle" -O1 -w
    done
    touch "$out/objects/candle-is-built"
fi
compile "$(cd "$kernels" && pwd)/all.cu" ${sanitizer:+"-fsanitize=$sanitizer"}
# Each of candle's files has its own copy of the same helpers.
g++ "${common[@]}" -shared -Wl,--allow-multiple-definition,-Bsymbolic \
    "$here/driver.cpp" "$here/threads.cpp" "$out"/objects/*.o -o "$out/libcuda.so.1"
for name in libcublas.so.12 libcublas.so.13 libnvidia-ml.so.1; do ln -sf libcuda.so.1 "$out/$name"; done
