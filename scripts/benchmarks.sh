#!/usr/bin/env bash
# Installs the benchmarks' packages and peers under $BUILD, and runs tools.publish. The first
# argument is the Python that the torch handler was built for. Nothing is installed into it.
set -euo pipefail
cd "$(dirname "$0")/.."

base=${1:?usage: $0 PYTHON [ARGUMENT...]}
shift
build=$(realpath -m "${BUILD:-build}")
home=$build/benchmarks/packages

site_of() { "$1" -c 'import site; print(*site.getsitepackages(), sep="\n")'; }
install() { "$1/bin/python" -m pip install -q --disable-pip-version-check "${@:2}"; }

# Lets an environment see the packages of the other Pythons that are named, after its own.
layer() {
  local own below
  own=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  for below in "${@:2}"; do site_of "$below"; done >"$own/below.pth"
}

if [[ ! -f $home/installed ]]; then
  echo "Installing the benchmarks' packages, Triton and MLServer into $home."
  "$base" -m venv "$home/main"
  layer "$home/main" "$base"
  torch=$("$base" -c 'from importlib.metadata import version; print(version("torch"))')
  install "$home/main" "torch==$torch" -r tools/publish/requirements.txt
  install "$home/main" --no-deps --upgrade --target "$home/triton" nvidia-pytriton==0.7.0
  # MLServer needs other releases of FastAPI and more than the other packages do.
  "$base" -m venv --clear "$home/mlserver"
  # Its pool of workers does not start with a later uvloop.
  # Left to itself, an older pip finds no releases of OpenTelemetry's packages that agree.
  install "$home/mlserver" mlserver==1.7.0 opentelemetry-instrumentation-{fastapi,grpc}==0.67b1 \
    opentelemetry-{sdk,exporter-otlp-proto-grpc}==1.46.1 "uvloop<0.22"
  layer "$home/mlserver" "$home/main/bin/python" "$base"
  touch "$home/installed"
fi
exec "$home/main/bin/python" -m tools.publish --build "$build" \
  --triton "$home/triton/pytriton/tritonserver" --mlserver "$home/mlserver/bin/mlserver" "$@"
