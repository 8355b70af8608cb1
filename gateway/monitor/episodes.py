"""From findings to episodes: follows each condition from its onset, through its hold time, to its end."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from msgspec.structs import replace

from pulsegate.gateway.monitor.events import Episode
from pulsegate.gateway.monitor.feed import STEP_S
from pulsegate.gateway.protocol.messages import Level
from pulsegate.gateway.protocol.reasons import TABLE
from pulsegate.gateway.risk.finding import Finding, Sight
from pulsegate.gateway.risk.thresholds import UNSEEN_EPISODE_S

_Key = tuple[str, Level | None, float]


class Run(Struct):
    """One finding through time. The runs of a reason that overlap, once held, are one episode."""

    reason: str
    level: Level | None
    hold_s: float
    start_s: float
    seen_s: float
    due_s: float
    raised_s: float | None = None
    absent_s: float = 0.0
    unseen_s: float = 0.0


class Episodes:
    def __init__(self, sight: Callable[[str], Sight]) -> None:
        self._sight = sight
        self._runs: dict[_Key, Run] = {}
        self._so_far: dict[str, Episode] = {}
        self._ended_s: dict[str, float] = {}
        self.held: list[Run] = []
        """What has outlasted its hold time, and is still in sight."""

    def step(self, findings: list[Finding], time_s: float, now_s: float) -> list[Episode]:
        """Take what holds when the analysis has reached `time_s`, and return the episodes that have ended."""
        if not (findings or self._runs):
            return []
        missing, self.held, over = self._runs.copy(), [], []
        for finding in findings:
            key = finding.reason, finding.level, finding.hold_s
            run = missing.pop(key, None) or self._runs.get(key) or self._begin(key, finding)
            if finding.seen_s > run.seen_s:
                run.seen_s = finding.seen_s
            run.absent_s, run.unseen_s = 0.0, time_s - run.seen_s
            if run.raised_s is None and run.seen_s >= run.due_s:
                run.raised_s = now_s
            if run.raised_s is not None:
                self.held.append(run)
        for key, run in missing.items():
            sight = self._sight(run.reason)
            if sight >= Sight.ABSENT:
                run.absent_s += STEP_S
            else:
                run.unseen_s += STEP_S
            if run.unseen_s > UNSEEN_EPISODE_S or run.absent_s > TABLE[run.reason].bridge_s:
                over.append(self._runs.pop(key))
            elif sight and run.raised_s is not None:
                self.held.append(run)
        return self._end(over) if over else []

    def finish(self) -> list[Episode]:
        """Those that are still open. The runs stay, for `remember`."""
        episodes = dict(self._so_far)
        _join(episodes, self._runs.values())
        going_on = {run.reason for run in self._runs.values() if not run.absent_s}
        return [one._replace(end_s=None) if one.kind in going_on else one for one in episodes.values()]

    def holds(self, reason: str) -> bool:
        return any(run.reason == reason for run in self.held)

    def is_pending(self, reason: str) -> bool:
        return self.pending_s(reason) >= 0

    def pending_s(self, reason: str) -> float:
        """For how long it has shown without outlasting its hold time; negative if it does not show."""
        longest_s = -1.0
        for run in self._runs.values():
            if run.reason == reason and run.raised_s is None:
                longest_s = max(longest_s, run.seen_s - run.start_s)
        return longest_s

    def remember(self) -> tuple[list[Run], list[Episode]]:
        return [replace(run) for run in self._runs.values()], list(self._so_far.values())

    def recall(self, runs: list[Run], so_far: list[Episode], stopped_s: float, away_s: float) -> None:
        """Onsets keep their true times, while the time away counts towards no hold."""
        ago_s = stopped_s + away_s
        for run in runs:
            if run.reason in TABLE:
                start_s, seen_s, due_s = run.start_s - ago_s, run.seen_s - ago_s, run.due_s - stopped_s
                raised_s = None if run.raised_s is None else run.raised_s - ago_s
                moved = Run(run.reason, run.level, run.hold_s, start_s, seen_s, due_s, raised_s, run.absent_s)
                self._runs[run.reason, run.level, run.hold_s] = moved
        for kind, start_s, end_s, raised_s, level in so_far:
            self._so_far[kind] = Episode(kind, start_s - ago_s, (end_s or 0) - ago_s, raised_s - ago_s, level)

    def _begin(self, key: _Key, finding: Finding) -> Run:
        start_s = max(finding.start_s, self._ended_s.get(finding.reason, 0.0))
        self._runs[key] = Run(*key, start_s, start_s, start_s + finding.hold_s)
        return self._runs[key]

    def _end(self, over: list[Run]) -> list[Episode]:
        _join(self._so_far, over)
        going_on = {run.reason for run in self._runs.values() if run.raised_s is not None}
        ended = [self._so_far.pop(reason) for reason in sorted(self._so_far.keys() - going_on)]
        self._ended_s |= {episode.kind: episode.end_s or 0.0 for episode in ended}
        return ended


def _join(episodes: dict[str, Episode], runs: Iterable[Run]) -> None:
    for run in runs:
        if run.raised_s is not None:
            old = episodes.get(run.reason, Episode(run.reason, run.start_s, None, run.raised_s, run.level))
            episodes[run.reason] = Episode(
                run.reason,
                min(old.start_s, run.start_s),
                run.seen_s if old.end_s is None else max(old.end_s, run.seen_s),
                min(old.raised_s, run.raised_s),
                max(old.level, run.level, key=lambda level: level or 0),
            )
