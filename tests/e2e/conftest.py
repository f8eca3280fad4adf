import contextlib

import pytest
from mps import Mps
from servers import Server, scripted_model


@pytest.fixture
def serve(tmp_path):
    """Starts a server that lasts until the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda config, *flags, **options: stack.enter_context(
            Server(tmp_path, config, *flags, **options)
        )


@pytest.fixture
def mps(tmp_path):
    """A stand-in for NVIDIA's MPS daemon, for processes that are given `mps.env`.

    Ask for it before `serve`, so that it outlasts the servers.
    """
    with Mps(tmp_path / "mps") as stand_in:
        yield stand_in


@pytest.fixture(params=["off", "on"], ids=["sleeping", "polling"])
def scripted(request, serve, tmp_path):
    """Starts a server with echo in the fast lane, and the scripted model in the bulk lane."""

    def start(queue=None, **keys):
        lanes = [{"name": "fast"}, {"name": "bulk", "queue": queue or {"timeout": "10min"}}]
        models = [{"name": "echo"}, scripted_model(tmp_path, lane="bulk", max_batch=4)]
        # Idle-priority threads would starve on a busy machine.
        fixed = {"device": "cpu", "isolation": "streams", "polling": request.param}
        return serve({**fixed, "lanes": lanes, "models": models, **keys})

    return start
