"""Follows each condition from its onset, through its hold time, to its end."""

from typing import NamedTuple

from pulsegate.gateway.monitor.events import Episode

UNSEEN_LIMIT_S = 12.0
"""An episode ends when the signal has shown nothing either way for this long."""


class Timing(NamedTuple):
    hold_s: float
    """How long a condition must last before it counts."""
    bridge_s: float
    """A break shorter than this does not end it."""


TIMINGS = {
    "asystole": Timing(0, 0),
    "vt_vf": Timing(0, 2),
    "bradycardia": Timing(0, 3),
    "tachycardia": Timing(0, 3),
    "af": Timing(26, 5),
    "frequent_ectopy": Timing(0, 20),
    "irregular_pulse": Timing(0, 15),
    "pause": Timing(0, 0),
    "unusable": Timing(0, 0),
}


class _Run:
    __slots__ = ("absent_s", "raised_s", "seen_s", "start_s")

    def __init__(self, start_s: float) -> None:
        self.start_s = self.seen_s = start_s
        self.raised_s: float | None = None
        self.absent_s = 0.0


class Episodes:
    def __init__(self) -> None:
        self.runs: dict[str, _Run] = {}
        self._ended_s: dict[str, float] = {}
        self.open: dict[str, float] = {}
        """The onset of each episode that has outlasted its hold time."""

    def step(
        self, present: dict[str, tuple[float, float]], watched_s: float, time_s: float, now_s: float
    ) -> list[Episode]:
        """Take the span of each condition that holds at `time_s`, and return the episodes that have ended.

        `watched_s` is how much usable signal this step adds.
        """
        for kind, (start_s, seen_s) in present.items():
            if kind not in self.runs:
                self.runs[kind] = _Run(max(start_s, self._ended_s.get(kind, 0.0)))
            run = self.runs[kind]
            run.seen_s, run.absent_s = max(run.seen_s, seen_s), 0.0
            if run.raised_s is None and run.seen_s - run.start_s >= TIMINGS[kind].hold_s:
                run.raised_s, self.open[kind] = now_s, run.start_s
        ended = []
        for kind in sorted(self.runs.keys() - present.keys()):
            run = self.runs[kind]
            run.absent_s += watched_s
            if run.absent_s > TIMINGS[kind].bridge_s or time_s - run.seen_s - run.absent_s > UNSEEN_LIMIT_S:
                del self.runs[kind]
                if run.raised_s is not None:
                    del self.open[kind]
                    self._ended_s[kind] = run.seen_s
                    ended.append(Episode(kind, run.start_s, run.seen_s, run.raised_s))
        return ended

    def finish(self) -> list[Episode]:
        return [
            Episode(kind, run.start_s, run.seen_s if run.absent_s else None, run.raised_s)
            for kind, run in self.runs.items()
            if run.raised_s is not None
        ]
