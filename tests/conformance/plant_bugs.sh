#!/usr/bin/env bash
# Shows that the conformance suite, on the harness, catches bugs planted in a copy of the kernels.
# Usage: plant_bugs.sh [BUILD_FOLDER], configured with DAGMILL_TESTS=ON.
set -euo pipefail

kernels=$(dirname "$0")/../../kernels/cuda
build=${1:-build}
copy=$build/tests/conformance/planted/kernels/cuda
tests='*RandomNetworks/cuda*128_float32:*AnyBatchSize/cuda*128_float32:*RandomNetworks/cuda_row*32'
tests+=':EveryPanelKernel*cuda_shared_tile*'
tests+=':*StagesMatch*/cuda*128_float32'

# Whether the suite passes after the sed script $2 has changed the file $1, if there is one.
passes_with() {
  rm -rf "$copy"
  mkdir -p "$copy"
  cp "$kernels"/*.cuh "$kernels"/{float32,stages}.cu "$copy"
  rm "$copy/platform.cuh"
  if [[ $# -gt 0 ]]; then
    sed -i -z -E "$2" "$copy/$1"
    if cmp -s "$kernels/$1" "$copy/$1"; then
      echo "$1 no longer has the code that '$2' changes" >&2
      exit 1
    fi
  fi
  cmake --build "$build" --target planted_tests >"$copy/log" 2>&1 || { cat "$copy/log" >&2; exit 1; }
  "$build/tests/conformance/planted_tests" --gtest_fail_fast --gtest_brief=1 \
    "--gtest_filter=$tests" >"$copy/log" 2>&1
}

expect_caught() {
  if passes_with "$2" "$3"; then
    echo "missed: $1" >&2
    exit 1
  fi
  echo "caught: $1"
}

passes_with || { cat "$copy/log" >&2; exit 1; }
echo "passes: the kernels as they are"
expect_caught "no barrier between waves" kernels.cuh 's/__syncthreads\(\);//'
expect_caught "one row too many in a partial tile" tile.cuh 's/row \+ i >= rows/row + i > rows/'
expect_caught "the row kernel skips a column" waves.cuh 's/column = rank.thread;/column = rank.thread + 1;/'
expect_caught "bf16x3 leaves out a term" strips.cuh 's/pair = 2 \* kTerms - 2/pair = kTerms - 1/'
expect_caught "an infinity crosses a panel's zeros" strips.cuh 's/half == 0 && /half < 0 \&\& /'
expect_caught "a stage takes a path's first number for padding" stages.cuh 's/offset < 0/offset <= 0/'
