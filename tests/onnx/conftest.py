import os

import pytest
from protocol import BUILD

# Before any test imports ONNX Runtime.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytest.register_assert_rewrite("onnx_host")


@pytest.fixture(scope="session", autouse=True)
def handler():
    if not (BUILD / "lib/laneway/onnx-handler.so").exists():
        pytest.skip("this build has no onnx handler")


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    from onnx_host import Host

    with Host(tmp_path_factory.mktemp("host")) as running:
        yield running
