#!/usr/bin/env bash
# Builds the libFuzzer targets in $ONLY, or all, and gives each $FUZZ_SECONDS in turn.
set -euo pipefail
cd "$(dirname "$0")/.."

build=${BUILD:-build}/fuzz
read -ra targets <<<"${ONLY:-$(basename -s _target.cc tests/fuzz/*_target.cc | xargs)}"
seconds=${FUZZ_SECONDS:-600}

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DLANEWAY_SANITIZE=fuzz -DLANEWAY_TESTS=ON \
  -DLANEWAY_CUDA=OFF -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1 \
  -DCMAKE_C_COMPILER="clang-${LLVM:-22}" -DCMAKE_CXX_COMPILER="clang++-${LLVM:-22}"
ninja -C "$build" -j "$(scripts/jobs.sh)" "${targets[@]/#/fuzz_}"

for target in "${targets[@]}"; do
  # The corpus grows from run to run. An input that finds a fault lands where the tests replay it.
  corpus=$build/corpus/$target found=tests/fuzz/found/$target log=$build/$target.log
  mkdir -p "$corpus" "$found"
  echo "Fuzzing $target for $seconds s; the log is $log."
  if ! FUZZ_CORPUS=$corpus "$build/bin/fuzz_$target" -max_len=4096 -max_total_time="$seconds" \
    -timeout=60 -report_slow_units=60 -print_funcs=0 -print_final_stats=1 \
    -artifact_prefix="$found/" "$corpus" "$found" 2>&1 | grep -v '^\[libprotobuf' >"$log"; then
    grep -v '^#[0-9]' "$log" | tail -n 80 >&2
    exit 1
  fi
  echo "  No fault in $(awk '/number_of_executed_units/ { print $2 }' "$log") inputs."
done
