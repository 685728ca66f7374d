"""A server that a script starts and stops."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


class ServerError(SystemExit):
    """Ends a script with the server's last words, unless it is caught."""


@contextmanager
def running(binary: Path, arguments: list[str], variables: Mapping[str, str]) -> Iterator[str]:
    """Starts `headway run` on a free port of loopback, and gives its URL as soon as it is ready."""
    command = [str(binary.resolve()), "run", *arguments, "--port", "0"]
    with tempfile.NamedTemporaryFile("r", errors="replace") as log, Path(log.name).open("a") as sink:
        process = subprocess.Popen(command, stderr=sink, env=variables)
        try:
            while not (ready := re.search(r"ready at (\S+)\n", Path(log.name).read_text())) and process.poll() is None:
                time.sleep(0.05)
            if ready:
                yield ready[1]
        finally:
            process.terminate()
            if process.wait() != 0:
                raise ServerError(f"{log.read()[-2000:]}the server ended with status {process.returncode}")
