#!/usr/bin/env bash
# Compiles Laneway, without optimisation, with tools from conda-forge in place of this machine's:
#   current  The latest GCC, CMake, gRPC, protobuf and other libraries. Then checks its replies.
#   12.9     That CUDA Toolkit, or another 12.x, for the GTX 1080 and the V100.
set -euo pipefail
cd "$(dirname "$0")/.."

choice=${1:?usage: $0 current|12.9}
if ! command -v micromamba >/dev/null; then
  echo "Skipped the build with the $choice toolchain: there is no micromamba."
  exit
fi
build=$(realpath -m "${BUILD:-build}/toolchain-$choice")
tools=$build/tools

install() { [[ -d $tools ]] || micromamba create -q -y -p "$tools" -c conda-forge "$@"; }
flags=(-S . -B "$build" -G Ninja --log-level=NOTICE -DCMAKE_BUILD_TYPE=None)

if [[ $choice == current ]]; then
  install gxx cmake pkg-config libgrpc libprotobuf prometheus-cpp yaml-cpp cli11 spdlog \
    nlohmann_json openblas gperftools zlib libboost-devel simdjson
  # Without NDEBUG, Abseil's headers call a function that its release libraries do not have.
  micromamba run -p "$tools" cmake "${flags[@]}" -DLANEWAY_CUDA=OFF -DCMAKE_PREFIX_PATH="$tools" \
    -DCMAKE_CXX_FLAGS=-DNDEBUG
  ninja -C "$build" -j "$(scripts/jobs.sh)"
  "$build/bin/laneway" bench --quick --isolation streams --heavy nbody
else
  install "cuda-version=$choice" cuda-nvcc-impl cuda-cudart-static libcublas-dev cuda-nvtx-dev cuda-cupti-dev
  CUDACXX=$tools/bin/nvcc cmake "${flags[@]}" -DLANEWAY_CUDA_ARCH=61,70
  ninja -C "$build" -j "$(scripts/jobs.sh)" gpu/all
fi
