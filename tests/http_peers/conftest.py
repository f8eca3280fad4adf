from pathlib import Path

import pytest
from http_calls import HTTP
from http_models import text_config
from servers import Server, echo_of


@pytest.fixture(scope="session")
def peers():
    """The programs that `scripts/setup.sh http-peers` installs."""
    folder = Path(__file__).parents[2] / ".venv/http-peers/bin"
    if not (folder / "schemathesis").exists():
        pytest.skip("KServe's client and schemathesis are not installed")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared memory is off, so that no made-up request can name an object of this machine's."""
    folder = tmp_path_factory.mktemp("peers")
    config = text_config(folder, "chat", "embed")
    config["models"] += [
        {"name": "echo", "lane": "fast"},
        {"name": "score", "lane": "fast"},
        echo_of("pair", ("FP32", [-1, 2]), ("BYTES", [-1])),
    ]
    with Server(folder, config, *HTTP) as started:
        yield started
