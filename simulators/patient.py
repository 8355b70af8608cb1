"""A seeded virtual patient whose ECG and pulse come from the same heartbeats."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from heapq import merge
from itertools import islice, takewhile
from random import Random

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Bools, Floats
from pulsegate.simulators.rhythm import TrueBeat, heartbeats
from pulsegate.simulators.scenarios import Phase, Scenario, find_scenario
from pulsegate.simulators.traits import Traits
from pulsegate.simulators.waves import PAGE_SAMPLES, Group, draw, page_times_s


@dataclass(frozen=True, slots=True)
class Take:
    """A stretch of a virtual patient, with the truth about it."""

    rate_hz: float
    ecg_mv: Floats
    """At the skin, before any amplifier; it goes on while the leads are off."""
    ppg: Floats
    """Blood volume in the finger: a normal pulse rises by about 1."""
    leads_off: Bools
    beat_times_s: Floats
    beat_labels: NDArray[np.str_]


def first_samples(pages: Iterator[Floats], length: int) -> Floats:
    return np.concatenate(list(islice(pages, length // PAGE_SAMPLES + 1)))[:length]


class VirtualPatient:
    """Every stream starts at 0 s, never ends, and is the same for the same arguments.

    `traits` replace fields of the `Traits` that the seed gives, as in `t_ratio=1.2`.
    """

    def __init__(self, scenario: str | Phase | Scenario = "normal", seed: int = 0, **traits: float) -> None:
        self.scenario = find_scenario(scenario)
        self.traits = replace(Traits.from_seed(seed), **traits)
        self.seed = seed

    def take(self, seconds: float, rate_hz: float = 250.0) -> Take:
        """The first `seconds` as arrays."""
        length = round(seconds * rate_hz)
        beats = list(takewhile(lambda beat: beat.time_s < seconds, self.beats()))
        return Take(
            rate_hz,
            first_samples(self.ecg_pages(rate_hz), length),
            first_samples(self.ppg_pages(rate_hz), length),
            self.levels(np.arange(length) / rate_hz, lambda phase: phase.leads_off) > 0,
            np.array([beat.time_s for beat in beats]),
            np.array([beat.label for beat in beats], dtype=np.str_),
        )

    def random(self, purpose: str) -> Random:
        """A generator of its own for each purpose, so that no stream disturbs another."""
        return Random(f"{purpose} {self.seed}")

    def beats(self) -> Iterator[TrueBeat]:
        return heartbeats(self.scenario, self.traits, self.random("beats"))

    def levels(self, times_s: Floats, pick: Callable[[Phase], float]) -> Floats:
        """One value of the scenario's phases at each of some rising times."""
        values, start = np.empty(len(times_s)), 0
        while start < len(times_s):
            time_s = float(times_s[start])
            end = int(np.searchsorted(times_s, self.scenario.next_change_s(time_s)))
            values[start:end] = pick(self.scenario.at(time_s))
            start = end
        return values

    def ecg_pages(self, rate_hz: float) -> Iterator[Floats]:
        """Millivolts at the skin."""
        noise = np.random.default_rng(self.random("ecg noise").getrandbits(64))
        traits = self.traits
        groups = merge(
            self._complexes(),
            self._while(lambda phase: phase.rhythm in ("af", "vf"), self._fibrillation()),
            self._while(lambda phase: phase.motion_mv > 0, self._jolts(shortest_s=0.012)),
        )
        for times_s, page in zip(page_times_s(rate_hz), draw(groups, rate_hz), strict=False):
            bursts = np.sin(1.3 * times_s + 2 * np.sin(0.47 * times_s)).clip(0.3)
            muscle_mv = 0.2 * self.levels(times_s, lambda phase: phase.motion_mv) * bursts
            muscle_mv += self.levels(times_s, lambda phase: phase.muscle_mv)
            mains_hz = self.levels(times_s, lambda phase: phase.mains_hz)
            page += self.levels(times_s, lambda phase: phase.mains_mv) * np.sin(math.tau * mains_hz * times_s)
            page += traits.wander_mv * self._sway(times_s)
            # The same noise power below 125 Hz at any rate.
            page += (traits.noise_mv + muscle_mv) * noise.normal(0, math.sqrt(rate_hz / 250), PAGE_SAMPLES)
            yield page

    def arterial_pages(self, rate_hz: float) -> Iterator[Floats]:
        """The pulse in the artery, free of what a sensor adds."""
        return draw(self._pulses(), rate_hz)

    def ppg_pages(self, rate_hz: float) -> Iterator[Floats]:
        """The pulse as an optical sensor sees it; only noise while no finger is on."""
        noise = np.random.default_rng(self.random("ppg noise").getrandbits(64))
        jolts = draw(self._while(lambda phase: phase.motion_mv > 0, self._jolts(shortest_s=0.06)), rate_hz)
        for times_s, pulse, jolt in zip(
            page_times_s(rate_hz), self.arterial_pages(rate_hz), jolts, strict=False
        ):
            finger_on = self.levels(times_s, lambda phase: phase.finger_on)
            yield finger_on * (pulse + jolt + 0.06 * self._sway(times_s)) + noise.normal(
                0, 0.004, PAGE_SAMPLES
            )

    def _sway(self, times_s: Floats) -> Floats:
        breathing = np.sin(
            math.tau * self.traits.breaths_per_min / 60 * times_s + 1.5 * np.sin(0.11 * times_s)
        )
        sway: Floats = 0.6 * breathing + 0.6 * np.sin(0.37 * times_s + self.seed % 7)
        return sway

    def _complexes(self) -> Iterator[Group]:
        traits, random = self.traits, self.random("heights")
        for time_s, label, rhythm, usual_s, interval_s in self.beats():
            r_mv = traits.r_mv * (1 + 0.05 * traits.breath(time_s) + random.gauss(0, 0.015))
            if label == "V":
                yield Group(time_s, traits.wide_complex(time_s, usual_s, r_mv))
                continue
            waves = traits.narrow_complex(time_s, 0.8 * usual_s + 0.2 * min(interval_s, 2 * usual_s), r_mv)
            if rhythm == "sinus":
                waves += traits.p_wave(time_s, usual_s, ectopic=label == "S")
            yield Group(time_s, waves)

    def _pulses(self) -> Iterator[Group]:
        for time_s, label, rhythm, usual_s, interval_s in self.beats():
            # An early beat has had less time to fill, and a ventricular one pumps badly.
            filling = min(1.25, interval_s / usual_s) * min(1.0, usual_s / 0.6) ** 0.5
            strength = 0.25 if rhythm == "vt" else 0.55 if label == "V" else 1.0
            height = filling * strength * (1 + 0.06 * self.traits.breath(time_s))
            yield Group(time_s, self.traits.pulse_waves(time_s, usual_s, height))

    def _while(
        self, active: Callable[[Phase], bool], step: Callable[[float, Phase], tuple[Group, float]]
    ) -> Iterator[Group]:
        """Chain `step`, which gives a group and the time to the next, through the phases that are active."""
        time_s = 0.0 if any(map(active, self.scenario.phases)) else math.inf
        while math.isfinite(time_s):
            phase = self.scenario.at(time_s)
            if active(phase):
                group, wait_s = step(time_s, phase)
                yield group
                time_s += wait_s
            else:
                time_s = self.scenario.next_change_s(time_s)

    def _fibrillation(self) -> Callable[[float, Phase], tuple[Group, float]]:
        random = self.random("fibrillation")
        atrial_s, ventricular_s = random.uniform(0.13, 0.18), random.uniform(0.17, 0.24)

        def step(time_s: float, phase: Phase) -> tuple[Group, float]:
            atrial = phase.rhythm == "af"
            cycle_s = (atrial_s if atrial else ventricular_s) * random.lognormvariate(0, 0.16)
            swell = 1 + 0.35 * math.sin(2.1 * time_s + 2 * math.sin(0.7 * time_s))
            height_mv = swell * (self.traits.f_wave_mv * 0.6 if atrial else 0.45 * self.traits.r_mv)
            up_mv, down_mv = (height_mv * random.uniform(0.6, 1.3) for _ in range(2))
            waves = [
                (time_s, up_mv, 0.21 * cycle_s, 0.15 * cycle_s),
                (time_s + 0.45 * cycle_s, -down_mv, 0.15 * cycle_s, 0.21 * cycle_s),
            ]
            return Group(time_s, waves), cycle_s

        return step

    def _jolts(self, shortest_s: float) -> Callable[[float, Phase], tuple[Group, float]]:
        """Tugs on an electrode: each rises fast and dies away, and some are as sharp as a QRS."""
        random = self.random("motion")

        def step(time_s: float, phase: Phase) -> tuple[Group, float]:
            rise_s = shortest_s * (0.2 / shortest_s) ** (random.random() ** 1.5)
            wave = (time_s, random.gauss(0, 0.6 * phase.motion_mv), rise_s, rise_s * random.uniform(1, 3.5))
            return Group(time_s, [wave]), random.expovariate(14.0)

        return step
