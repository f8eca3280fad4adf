"""Servers whose limits, or whose standard error, a test chooses."""

import contextlib
import subprocess

from servers import FREE_PORTS, LANEWAY, Server, write_config


def serve_command(folder, config, *flags, ulimit=None):
    command = [LANEWAY, "serve", "--config", write_config(folder, config), *FREE_PORTS, *flags]
    return ["bash", "-c", f'ulimit {ulimit} && exec "$@"', "-", *command] if ulimit else command


class Launched(Server):
    """A Server around a process that is already running."""

    def __init__(self, folder, process):
        self.folder, self.process, self.admitted = folder, process, []
        self.log_path = folder / "server.log"


@contextlib.contextmanager
def launch(folder, command, **options):
    """Does not wait for the server to start, and kills it at the end."""
    with (folder / "server.log").open("w") as log:
        options = {"stdout": subprocess.PIPE, "stderr": log, "text": True, **options}
        with subprocess.Popen(command, **options) as process:
            try:
                yield Launched(folder, process)
            finally:
                process.kill()
