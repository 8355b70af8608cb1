"""The exercise test in the state folder: a mark that exists while one runs, and the latest result."""

import time
from contextlib import suppress
from pathlib import Path

from pulsegate.common.errors import InputError
from pulsegate.common.state_file import read_state, write_state
from pulsegate.gateway.risk.exercise import ExerciseResult

ANSWER_WITHIN_S = 5.0


class ExerciseStore:
    """A user makes and removes `wanted`; the daemon answers by making and removing `running`."""

    def __init__(self, state_dir: Path) -> None:
        self.wanted = state_dir / "exercise.wanted"
        self.running = state_dir / "exercise.running"
        self.result_file = state_dir / "exercise.json"

    def read(self) -> ExerciseResult:
        try:
            return read_state(self.result_file, ExerciseResult)
        except (OSError, ValueError) as error:
            return ExerciseResult(problem=f"The stored result cannot be read: {error}")

    def write(self, result: ExerciseResult) -> None:
        write_state(self.result_file, result)

    def ask(self, *, to_run: bool, within_s: float = ANSWER_WITHIN_S) -> None:
        """Start or stop a test, and wait until the daemon has."""
        try:
            if to_run:
                self.wanted.touch()
            else:
                self.wanted.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot write to {self.wanted.parent}: {error.strerror}. "
                "Start `pulsegate run` first, and run this as the same user, or with sudo"
            ) from error
        deadline_s = time.monotonic() + within_s
        while self.running.exists() != to_run:
            if time.monotonic() > deadline_s:
                self.clear_marks()
                raise InputError("the daemon does not answer. Start `pulsegate run` with the same config")
            time.sleep(0.05)

    def clear_marks(self) -> None:
        for mark in self.wanted, self.running:
            with suppress(OSError):  # A read-only card refuses this even where there is no mark.
                mark.unlink()
