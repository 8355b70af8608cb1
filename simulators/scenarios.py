"""What happens to the virtual patient, and when."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pulsegate.common.errors import InputError

Rhythm = Literal["sinus", "af", "vt", "vf", "asystole"]
TURN_S = 16.0


@dataclass(frozen=True, slots=True)
class Phase:
    """The person's state from `start_s` until the next phase."""

    start_s: float = 0.0
    rhythm: Rhythm = "sinus"
    rate_bpm: float = 72.0
    ramp_s: float = 0.0
    """How long the rate takes to get here from that of the phase before."""
    pvc_share: float = 0.0
    """The share of beats that are premature and ventricular; 0.5 is bigeminy."""
    pac_share: float = 0.0
    pause_s: float = 0.0
    """The length of one beat interval at the start of the phase; 0 for no pause."""
    leads_off: bool = False
    motion_mv: float = 0.0
    """Roughly the RMS of motion noise. Movement also shakes the pulse and the distance."""
    muscle_mv: float = 0.0
    """The RMS of steady muscle noise, as in shivering."""
    mains_mv: float = 0.0
    mains_hz: float = 50.0
    finger_on: bool = True
    present: bool = True
    systolic_mmhg: float = 116.0
    diastolic_mmhg: float = 74.0
    spo2_percent: float = 98.0

    def __post_init__(self) -> None:
        if not 20 <= self.rate_bpm <= 300:
            raise ValueError(f"rate_bpm is {self.rate_bpm}; use 20 to 300, or the rhythm 'asystole'")

    @property
    def has_beats(self) -> bool:
        return self.rhythm not in ("vf", "asystole")


@dataclass(frozen=True)
class Scenario:
    """Phases in order, the first from 0 s. The last one stays, unless all repeat after `repeat_s`."""

    phases: tuple[Phase, ...]
    repeat_s: float = math.inf

    def __post_init__(self) -> None:
        if self._edges_s[0] != 0 or self._edges_s != sorted(set(self._edges_s)):
            raise ValueError("Phases must start at 0 s, rise in time and lie before repeat_s")

    @cached_property
    def _edges_s(self) -> list[float]:
        return [*(phase.start_s for phase in self.phases), self.repeat_s]

    def _index(self, time_s: float) -> int:
        return bisect_right(self._edges_s, time_s % self.repeat_s) - 1

    def at(self, time_s: float) -> Phase:
        return self.phases[self._index(time_s)]

    def next_change_s(self, time_s: float) -> float:
        """When the phase in force at `time_s` ends; infinite if it never does."""
        left_s = self._edges_s[self._index(time_s) + 1] - time_s % self.repeat_s
        return time_s + max(left_s, 1e-6)  # Rounding must not hold a caller on the edge.

    def rate_bpm(self, time_s: float) -> float:
        index = self._index(time_s)
        phase = self.phases[index]
        elapsed_s = time_s % self.repeat_s - phase.start_s
        if index == 0 or elapsed_s >= phase.ramp_s:
            return phase.rate_bpm
        before_bpm = self.phases[index - 1].rate_bpm
        return before_bpm + (phase.rate_bpm - before_bpm) * elapsed_s / phase.ramp_s


_TURNS = {
    "af": Phase(rhythm="af", rate_bpm=92),
    "pvc": Phase(pvc_share=0.3),
    "vt": Phase(rhythm="vt", rate_bpm=175),
    "vf": Phase(rhythm="vf"),
    "asystole": Phase(rhythm="asystole"),
    "bradycardia": Phase(rate_bpm=26, ramp_s=3),
    "tachycardia": Phase(rate_bpm=235, ramp_s=4),
    "leads-off": Phase(leads_off=True),
    "noisy": Phase(motion_mv=2.2, muscle_mv=1.3),
}
_TOUR_S = (
    ("normal", 25),
    ("pvc", 50),
    ("normal", 50),
    ("af", 70),
    ("normal", 55),
    ("leads-off", 15),
    ("normal", 25),
    ("vt", 15),
    ("normal", 45),
    ("noisy", 20),
    ("normal", 25),
    ("asystole", 12),
    ("normal", 25),
)


def _tour() -> Scenario:
    phases, start_s = [], 0.0
    for name, duration_s in _TOUR_S:
        phases.append(replace(_TURNS.get(name, Phase()), start_s=start_s))
        start_s += duration_s
    return Scenario(tuple(phases), repeat_s=start_s)


SCENARIOS = {
    "tour": _tour(),
    "normal": Scenario((Phase(),)),
    **{name: Scenario((Phase(), replace(turn, start_s=TURN_S))) for name, turn in _TURNS.items()},
}


def find_scenario(scenario: str | Phase | Scenario) -> Scenario:
    """A scenario by its name, or one that stays in a single phase."""
    if isinstance(scenario, Scenario):
        return scenario
    if isinstance(scenario, Phase):
        return Scenario((scenario,))
    name = scenario.strip().lower().replace("_", "-")
    if name not in SCENARIOS:
        raise InputError(f"There is no scenario {scenario!r}. Choose one of: {', '.join(SCENARIOS)}.")
    return SCENARIOS[name]
