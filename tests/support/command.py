"""The `pulsegate` command as a real process."""

import os
import subprocess
import sys
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "pulsegate.cli"]


@contextmanager
def started(folder, *arguments, command=COMMAND, env=None, **options):
    """Its default state lies in `folder`, and `process.output()` is all that it has printed so far."""
    environment = os.environ | {"XDG_STATE_HOME": str(folder / "default-state")} | (env or {})
    log = folder / f"output-{len(list(folder.glob('output-*')))}"
    with log.open("w") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
        process = subprocess.Popen([*command, *map(str, arguments)], env=environment, **options)
    process.output = log.read_text
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def finished(folder, *arguments, **options):
    """The exit status and the output."""
    with started(folder, *arguments, **options) as process:
        return process.wait(170), process.output()
