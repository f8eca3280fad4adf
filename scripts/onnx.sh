#!/usr/bin/env bash
# Tests the onnx handler of the server in $BUILD, with an ONNX Runtime that it installs there.
set -euo pipefail
cd "$(dirname "$0")/.."

goal=${1:?usage: $0 test|test-full}
build=$(realpath -m "${BUILD:-build}")
python=$build/onnx-venv/bin/python

if [[ ! -f $build/lib/laneway/onnx-handler.so ]]; then
  echo "This build has no onnx handler to test. docs/onnx.md says how to build it." >&2
  exit 1
fi

runtime=onnxruntime
if nvidia-smi -L >/dev/null 2>&1; then runtime='onnxruntime-gpu[cuda,cudnn]'; fi
[[ -x $python ]] || python3 -m venv "$build/onnx-venv"
"$python" -m pip install -q --disable-pip-version-check --no-compile --only-binary :all: \
  -c requirements-dev.txt "$runtime==1.32.0" onnx==1.19.1 grpcio prometheus_client pytest PyYAML

export LANEWAY_BUILD_DIR=$build LANEWAY_ONNX_PYTHON=$python ORT_DISABLE_TELEMETRY=1
tests=(tests/onnx --ignore tests/onnx/test_onnx_minilm.py)
case $goal in
  test) "$python" -m pytest "${tests[@]}" --ignore tests/onnx/test_onnx_conformance.py ;;
  test-full)
    "$python" -m pytest "${tests[@]}"
    # `scripts/torch.sh test-full` has installed sentence-transformers there.
    "${PYTHON:-.venv-torch/bin/python}" -m pytest tests/onnx/test_onnx_minilm.py
    ;;
esac
