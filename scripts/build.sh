#!/usr/bin/env bash
# Configures $BUILD and builds what one of the Makefile's goals needs.
set -euo pipefail
cd "$(dirname "$0")/.."

goal=${1:?usage: $0 product|run|test|lint}
build=${BUILD:-build}

if ! command -v cmake >/dev/null || ! command -v ninja >/dev/null; then
  echo "Building takes cmake and ninja. 'make setup' installs them, and the libraries." >&2
  exit 1
fi

flags=()
[[ -f $build/CMakeCache.txt ]] || flags+=(-G Ninja)
# What `make` builds may be shipped to a machine with a card; what `make run` or `make test` builds
# stays here. A folder never goes back to one architecture, so alternating does not recompile.
if [[ $goal == product ]]; then
  flags+=(-DLANEWAY_CUDA_PORTABLE=ON)
elif [[ ! -f $build/CMakeCache.txt ]]; then
  flags+=(-DLANEWAY_CUDA_PORTABLE=OFF)
fi
# Nor are the tests turned off again, since Ninja would then forget that it had built them.
if [[ $goal == test || $goal == lint ]]; then flags+=(-DLANEWAY_TESTS=ON); fi
if [[ -n ${CUDA_ARCH:-} ]]; then flags+=("-DLANEWAY_CUDA_ARCH=$CUDA_ARCH"); fi
read -ra extra_flags <<<"${CMAKE_FLAGS:-}"

# Configuring every time is what notices a new toolkit or card.
if ! cmake -S . -B "$build" --log-level=NOTICE "${flags[@]}" "${extra_flags[@]}"; then
  echo "If a compiler or a library is missing, 'make setup' installs it." >&2
  exit 1
fi

case $goal in
  test) targets=(all) ;;
  lint)
    targets=()
    for proto in proto/*.proto; do targets+=("generated/${proto%.proto}.pb.h"); done
    ;;
  *)
    mapfile -t targets < <(ninja -C "$build" -t targets all | grep -oP '^(?!tests/)\w+/all(?=:)')
    targets+=(laneway)
    ;;
esac
ninja -C "$build" -j "$(scripts/jobs.sh)" "${targets[@]}"
