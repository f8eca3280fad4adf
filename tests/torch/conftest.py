import importlib.util

import pytest
from protocol import BUILD

pytest.register_assert_rewrite("checks", "networks")


def pytest_pycollect_makemodule():
    if importlib.util.find_spec("torch") is None:
        pytest.skip("this Python has no PyTorch")


@pytest.fixture(scope="session", autouse=True)
def handler():
    if not (BUILD / "lib/laneway/torch-handler.so").exists():
        pytest.skip("the torch handler is not built: `make torch` builds it")
