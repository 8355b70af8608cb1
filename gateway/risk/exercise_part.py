"""Runs the exercise tests that a user marks, and hands their results to the Monitor."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pulsegate.gateway.daemon import Daemon
from pulsegate.gateway.monitor import Beat, Event
from pulsegate.gateway.part import Part
from pulsegate.gateway.risk.exercise import ExerciseTest
from pulsegate.gateway.risk.exercise_store import ExerciseStore
from pulsegate.sensors.chunks import Chunk, Waveform

LOOK_EVERY_S = 1.0
LONGEST_TEST_S = 2400.0


class ExercisePart(Part):
    def __init__(self, state_dir: Path) -> None:
        self._store = ExerciseStore(state_dir)
        self._test: ExerciseTest | None = None
        self._started_s = self._next_look_s = 0.0

    def start(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._store.clear_marks()  # A test that a restart cut short has lost its resting ECG.
        daemon.monitor.use_exercise(self._store.read())

    def on_events(self, events: Sequence[Event]) -> None:
        if self._test:
            for event in events:
                if isinstance(event.body, Beat):
                    self._test.add_beat(event.time_s, event.body.label)

    def on_chunk(self, chunk: Chunk) -> None:
        if self._test and isinstance(chunk, Waveform) and chunk.kind == "ecg":
            self._test.add_ecg(chunk)
        now_s = self._daemon.signal_s
        if now_s < self._next_look_s:
            return
        self._next_look_s = now_s + LOOK_EVERY_S
        is_wanted = self._store.wanted.exists()
        if self._test is None and is_wanted:
            self._test, self._started_s = ExerciseTest(now_s), now_s
            self._store.running.touch()
        elif self._test and (not is_wanted or now_s - self._started_s > LONGEST_TEST_S):
            self._end(self._test)

    def _end(self, test: ExerciseTest) -> None:
        self._test = None
        result = replace(test.result(), time=self._daemon.time_of(self._daemon.signal_s))
        if result.max_heart_rate_bpm is None:  # A failed test must not erase a good one.
            result = replace(self._store.read(), problem=f"The latest test gave no result. {result.problem}")
        self._daemon.monitor.use_exercise(result)
        self._store.write(result)
        self._store.clear_marks()
