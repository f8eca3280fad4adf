#!/usr/bin/env bash
# Installs what is missing to build, test or lint Laneway on Debian or Ubuntu. It never installs CUDA.
set -euo pipefail
cd "$(dirname "$0")/.."

# The last row is what the CMake packages of gRPC and prometheus-cpp go looking for.
build_packages=(
  g++ cmake ninja-build pkgconf
  libabsl-dev libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  prometheus-cpp-dev libyaml-cpp-dev libcli11-dev libspdlog-dev nlohmann-json3-dev libopenblas-dev
  libgoogle-perftools-dev libboost-dev libsimdjson-dev
  libc-ares-dev libre2-dev libssl-dev zlib1g-dev libcurl4-openssl-dev libcivetweb-dev
)
package_packages=(make dpkg-dev file)
wheel_packages=(git python3-pip python3-venv ca-certificates)
deploy_packages=(haproxy)
image_packages=(buildah debootstrap git)
test_packages=(libgtest-dev libgmock-dev python3 python3-venv ca-certificates openssl curl)
lint_packages=(git clang-format-19 "clang-${LLVM:-22}" "clang-tidy-${LLVM:-22}")
# The second has the program that turns a sanitizer's addresses into lines.
sanitizer_packages=("clang-${LLVM:-22}" "llvm-${LLVM:-22}" "libclang-rt-${LLVM:-22}-dev")

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt, so nothing is installed. Laneway needs the equivalents of: $*"
    return
  fi
  local missing=() package
  for package in "$@"; do
    if ! dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0

  echo "Laneway needs these packages: ${missing[*]}"
  local as_root=()
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null || ! sudo true; then
      echo "Installing them takes root, and sudo is not available. Run this as root, then try again:"
      echo "  apt-get update && apt-get install -y --no-install-recommends ${missing[*]}"
      exit 1
    fi >&2
    as_root=(sudo)
  fi
  echo "Installing them with apt-get."
  # One broken third-party source fails the update, though these packages do not come from it.
  "${as_root[@]}" apt-get update -q || echo "Some package lists did not update; trying with the rest."
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -q -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_python_tools() {
  local installed=.venv/installed-requirements.txt
  if [[ -x .venv/bin/python ]] && cmp -s requirements-dev.txt $installed; then return; fi
  echo "Installing the Python tools of requirements-dev.txt into .venv."
  python3 -m venv .venv
  .venv/bin/python -m pip install -q --disable-pip-version-check --only-binary :all: \
    -r requirements-dev.txt
  cp requirements-dev.txt $installed
}

# Unpacked, because installing Prometheus would start it as a service on every address. Debian 12
# has promtool in the same package.
unpack_prometheus() {
  if [[ -x .venv/prometheus/usr/bin/promtool ]] || ! command -v apt-get >/dev/null; then return; fi
  echo "Unpacking the distribution's Prometheus into .venv."
  mkdir -p .venv/prometheus
  (
    cd .venv/prometheus
    apt-get download -q '?exact-name(prometheus) | ?exact-name(promtool)'
    for deb in *.deb; do dpkg-deb -x "$deb" . && rm "$deb"; done
  )
}

install_cluster_tools() {
  if [[ -x .venv/cluster/bin/kubectl ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    echo "There is no micromamba, so the tests of Compose and Kubernetes use the tools on PATH."
    return
  fi
  micromamba create -q -y -p "$PWD/.venv/cluster" -c conda-forge \
    docker-compose kubernetes-client kubernetes-server etcd
}

# Apart from the other tools, since KServe holds many packages to older releases.
install_http_peers() {
  if [[ -x .venv/http-peers/bin/schemathesis ]]; then return; fi
  echo "Installing KServe's client and schemathesis into .venv/http-peers."
  python3 -m venv .venv/http-peers
  .venv/http-peers/bin/python -m pip install -q --disable-pip-version-check --only-binary :all: \
    kserve==0.21.0 schemathesis==4.32.5
}

case ${1:-} in
  build) install_packages "${build_packages[@]}" ;;
  package) install_packages "${build_packages[@]}" "${package_packages[@]}" ;;
  speech) install_packages espeak-ng ;;
  wheel) install_packages "${build_packages[@]}" "${wheel_packages[@]}" ;;
  test)
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    install_python_tools
    scripts/clients.sh grpcurl
    ;;
  deploy)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${package_packages[@]}" \
      "${deploy_packages[@]}"
    install_python_tools
    unpack_prometheus
    install_cluster_tools
    ;;
  http-peers)
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    install_python_tools
    install_http_peers
    ;;
  image) install_packages "${image_packages[@]}" ;;
  lint)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
    install_python_tools
    ;;
  sanitize)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitizer_packages[@]}"
    install_python_tools
    ;;
  *)
    echo "usage: $0 build|package|speech|wheel|test|deploy|http-peers|image|lint|sanitize" >&2
    exit 2
    ;;
esac
