import importlib.util
import sys
from pathlib import Path

import pytest
import yaml
from servers import Server

EXAMPLE = Path(__file__).parents[2] / "examples/service"
PACKAGES = ["PIL", "sentence_transformers", "soundfile", "soxr", "timm", "torch", "transformers"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Serves the example's own configuration, with the interpreter that runs the tests."""
    if missing := [name for name in PACKAGES if importlib.util.find_spec(name) is None]:
        pytest.skip(f"this Python lacks {', '.join(missing)}")
    config = yaml.safe_load((EXAMPLE / "laneway.yaml").read_text())
    for model in config["models"]:
        model["file"] = str(EXAMPLE / model["file"])
    # Idle-priority threads and a short queue timeout would fail on a busy machine.
    lanes = [{"name": name, "queue": {"timeout": "10min"}} for name in ["fast", "bulk"]]
    config |= {"python": sys.executable, "isolation": "streams", "lanes": lanes}
    with Server(tmp_path_factory.mktemp("service"), config, "--http", "127.0.0.1:0") as running:
        yield running


@pytest.fixture(scope="session")
def device(server):
    """Where the server runs its models, so that the libraries' own results come from there too."""
    return "cpu" if "serving on the CPU" in server.banner else "cuda:0"
