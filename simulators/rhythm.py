"""When the virtual heart beats, and from where."""

import math
from collections.abc import Iterator
from random import Random
from typing import Literal, NamedTuple

from pulsegate.simulators.scenarios import Rhythm, Scenario
from pulsegate.simulators.traits import Traits


class TrueBeat(NamedTuple):
    time_s: float
    """The peak of the QRS."""
    label: Literal["N", "S", "V"]
    rhythm: Rhythm
    usual_interval_s: float
    """The interval at the present heart rate."""
    interval_s: float
    """The time since the beat before."""


def heartbeats(scenario: Scenario, traits: Traits, random: Random) -> Iterator[TrueBeat]:
    """Every beat in order. It ends only if the heart stops for good."""
    if not any(phase.has_beats for phase in scenario.phases):
        return
    last_s, due_s = -0.4, 0.4
    drift, paused_until_s = 0.0, 0.0
    label: Literal["N", "S", "V"] = "N"
    while math.isfinite(due_s):
        phase = scenario.at(due_s)
        if not phase.has_beats:
            due_s, label = scenario.next_change_s(due_s) + 0.3, "N"
            continue
        if phase.pause_s and due_s >= paused_until_s:
            paused_until_s = scenario.next_change_s(due_s)
            due_s, label = max(due_s, last_s + phase.pause_s), "N"
            continue
        usual_s = 60 / scenario.rate_bpm(due_s)
        beat = TrueBeat(due_s, "V" if phase.rhythm == "vt" else label, phase.rhythm, usual_s, due_s - last_s)
        yield beat

        drift = 0.9 * drift + random.gauss(0, 0.25)
        swing = traits.breath(due_s) + 0.5 * math.sin(0.6 * due_s) + drift
        step_s = usual_s * (1 + traits.variability * swing * min(1.0, usual_s / 0.8) ** 2)
        if phase.rhythm == "af":
            # The node's refractory time, then a skewed random wait for the next impulse to get through.
            step_s = usual_s * (0.55 + random.gammavariate(3.5, 0.45 / 3.5))
        elif phase.rhythm == "vt":
            step_s = usual_s * random.gauss(1, 0.012)

        chance = random.random() * max(1 - phase.pvc_share - phase.pac_share, 0.0)
        early_s = max(0.2, traits.coupling * usual_s * min(1.0, usual_s**-0.5) * random.gauss(1, 0.025))
        if phase.rhythm == "vt":
            label = "N"
        elif label == "V":
            # The sinus node keeps its time, so the pause makes up for the early beat.
            step_s, label = max(2 * step_s - beat.interval_s, step_s), "N"
        elif label == "S":
            step_s, label = 1.08 * step_s, "N"
        elif chance < phase.pvc_share:
            step_s, label = early_s, "V"
        elif chance < phase.pvc_share + phase.pac_share and phase.rhythm == "sinus":
            step_s, label = 1.08 * early_s, "S"
        last_s, due_s = due_s, due_s + step_s
