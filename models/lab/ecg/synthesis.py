"""Invented rhythms from real beat shapes and real beat intervals, for what the recordings hardly hold."""

from dataclasses import dataclass, replace

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.frames import BeatClass, Mark
from pulsegate.models.lab.ecg.corpus import BEATS_KNOWN, RATE_HZ, UNKNOWN, Track
from pulsegate.models.lab.ecg.shapes import BEFORE, Person, ShapeBank, warp

INTERLUDES = {
    "sinus": 0.42,
    "af": 0.14,
    "vt": 0.13,
    "vf": 0.06,
    "asystole": 0.11,
    "svt": 0.06,
    "block": 0.05,
    "flutter": 0.03,
}
LEAD_IN_S = 2.0


@dataclass(frozen=True)
class Synthesiser:
    shapes: ShapeBank
    sinus_intervals_s: Floats
    af_intervals_s: Floats

    def track(self, rng: np.random.Generator, seconds: float) -> Track:
        """Sinus rhythm or AF, with one interlude of another rhythm."""
        heart = _Heart(self, rng, seconds + LEAD_IN_S)
        interlude = rng.choice(list(INTERLUDES), p=list(INTERLUDES.values()))
        usual = heart.af if rng.random() < 0.13 else heart.sinus
        if rng.random() < 0.85:
            usual(rng.uniform(LEAD_IN_S, seconds - 2))
        getattr(heart, interlude)(heart.now_s + np.exp(rng.uniform(1.0, np.log(1.5 * seconds))))
        usual(np.inf)
        return heart.finish().cut(LEAD_IN_S, seconds)


class _Heart:
    """Draws one rhythm after another onto a trace."""

    def __init__(self, source: Synthesiser, rng: np.random.Generator, seconds: float) -> None:
        self._source, self._rng, self._seconds = source, rng, seconds
        self._person: Person = source.shapes.person(rng)
        self._trace = np.zeros(round((seconds + 12) * RATE_HZ))
        self._track = Track.unlabelled(
            "invented", self._trace[BEFORE : BEFORE + round(seconds * RATE_HZ), None]
        )
        self._track.marks[:] = (0, 0, 0, UNKNOWN, 1)
        self._beats: list[tuple[float, int]] = []
        self._warped: dict[tuple[int, float], Floats] = {}
        low, high = [(45, 125), (20, 48), (125, 250)][rng.choice(3, p=(0.74, 0.13, 0.13))]
        first_bpm = self._between(low, high)
        last_bpm = np.clip(first_bpm * self._between(0.6, 1.7), 20, 250) if rng.random() < 0.2 else first_bpm
        self._intervals_s = (60 / first_bpm, 60 / last_bpm)
        self._breath = (rng.uniform(0, 0.15), rng.uniform(0.9, 2.5))
        self._v_share, self._s_share = (self._between(0.02, 0.7) * (rng.random() < 0.4) for _ in range(2))
        self._pause_share = self._between(0.02, 0.3) * (rng.random() < 0.15)
        self.now_s = 0.0

    def sinus(self, until_s: float) -> None:
        rng, swings = self._rng, self._swings(self._source.sinus_intervals_s)
        depth = rng.uniform(0.0, 1.5) * min(1.0, self._usual_s() / 0.6) ** 2
        v_coupling, s_coupling = rng.uniform(0.48, 0.88), rng.uniform(0.5, 0.84)
        s_repeat, s_recovery = rng.choice((0, 0, 0.3, 0.75)), 1 + 0.6 * rng.random() ** 2
        s_jitter, reset = rng.choice((0.02, 0.05, 0.12)), 1.0
        sway = rng.uniform(0.05, 0.22) * min(1.0, self._usual_s() / 0.8) ** 3 * (rng.random() < 0.15)
        aberrant = warp(self._person.normal, 1.25, 1) if rng.random() < 0.12 else None
        for swing in swings:
            if self.now_s >= min(until_s, self._seconds):
                return
            usual_s = self._usual_s()
            step_s, reach_s = usual_s * swing**depth * reset, min(usual_s, 1.0 + 0.2 * (usual_s - 1))
            step_s *= 1 + sway * np.sin(0.7 * self._breath[1] * self.now_s)  # Sinus arrhythmia.
            chance, reset = rng.random() * (1 if usual_s > 0.4 else np.inf), 1.0
            if chance < self._v_share:
                early_s = self._ventricular_run(max(0.27, reach_s * v_coupling * rng.normal(1, 0.04)))
                interpolated = early_s < 0.55 * step_s and step_s > 0.85 and rng.random() < 0.4
                step_s = 1.08 * step_s - early_s if interpolated else max(2 * step_s - early_s, step_s)
            elif chance < self._v_share + self._s_share:
                for _ in range(rng.geometric(1 - s_repeat)):
                    early_s = min(max(0.27, reach_s * s_coupling * rng.normal(1, s_jitter)), 0.87 * step_s)
                    p_wave = self._person.ectopic_p_wave * rng.normal(1, 5 * s_jitter)
                    self._beat(early_s, BeatClass.S, p_wave, aberrant)
                reset = 1.03
                step_s *= s_recovery * rng.normal(1, 0.04)
            elif rng.random() < self._pause_share:
                if rng.random() < 0.6:
                    self._add(self.now_s + step_s, self._person.p_wave)  # A P wave that is not conducted.
                step_s = min(step_s * rng.choice((2.0, rng.uniform(1.4, 4))), 6.0)
            self._beat(step_s, BeatClass.N, self._person.p_wave)

    def af(self, until_s: float) -> None:
        rng, start_s, usual_s = self._rng, self.now_s, self._between(0.34, 1.25)
        for swing in self._swings(self._source.af_intervals_s):
            if self.now_s >= min(until_s, self._seconds):
                break
            if rng.random() < self._v_share / 2:
                self._ventricular_run(max(0.3, min(usual_s * rng.uniform(0.55, 0.9), 0.65)))
                swing *= 1.25
            self._beat(max(0.26, usual_s * swing), BeatClass.N, usual_s=usual_s)
        self._oscillate(start_s, rng.uniform(4.5, 8.5), self._between(0.004, 0.07), disorder=1.0)
        self._track.mark(Mark.AF, 1, start_s, self.now_s)

    def flutter(self, until_s: float) -> None:
        rng, start_s, cycle_s = self._rng, self.now_s, self._rng.uniform(0.19, 0.26)
        ratios = [(2,), (4,), (3,), (2, 3, 4)][rng.integers(4)]
        while self.now_s < min(until_s, self._seconds):
            self._beat(cycle_s * rng.choice(ratios) * rng.normal(1, 0.01), BeatClass.N, usual_s=3 * cycle_s)
        self._oscillate(start_s, 1 / cycle_s, self._between(0.03, 0.14), disorder=0.0)
        self._track.mark(Mark.AF, UNKNOWN if len(ratios) > 1 else 0, start_s, self.now_s)

    def svt(self, until_s: float) -> None:
        start_s, step_s = self.now_s, max(0.25, min(self._between(0.26, 0.55), 0.72 * self._usual_s()))
        while self.now_s < min(until_s, self._seconds):
            seen_to_start = start_s > LEAD_IN_S + 2 and step_s < 0.8 * self._usual_s()
            label = BeatClass.S if seen_to_start else UNKNOWN
            self._beat(
                step_s * self._rng.normal(1, 0.015), label, self._person.ectopic_p_wave, usual_s=step_s
            )

    def vt(self, until_s: float) -> None:
        rng, start_s, step_s = self._rng, self.now_s, self._between(0.24, 0.56)
        jitter, twist = rng.uniform(0.005, 0.07), rng.choice((0, 0, 0, 0.9))
        while self.now_s < min(until_s, self._seconds):
            angle = twist * self.now_s
            shape = np.cos(angle) * self._person.ventricular[0] + np.sin(angle) * self._person.ventricular[1]
            self._beat(step_s * rng.normal(1, jitter), BeatClass.V, None, shape, usual_s=step_s * 1.2)
        self._track.mark(Mark.VT_VF, 1, start_s + 0.3, self.now_s + 0.2)
        self._pace_in_vain(start_s)

    def vf(self, until_s: float) -> None:
        rng, start_s = self._rng, self.now_s + 0.2
        self.now_s = max(start_s, min(until_s, self._seconds))
        self._oscillate(start_s, rng.uniform(2.6, 7), self._between(0.1, 0.9), rng.uniform(0.1, 1.2))
        self._track.mark(Mark.VT_VF, 1, start_s, self.now_s)
        self._track.mark(BEATS_KNOWN, 0, start_s, self.now_s)
        self._pace_in_vain(start_s)

    def asystole(self, until_s: float) -> None:
        start_s, self.now_s = self.now_s, max(self.now_s, min(until_s, self._seconds))
        if self._rng.random() < 0.55:
            self._atria_alone(start_s)

    def block(self, until_s: float) -> None:
        """Complete heart block: a slow escape rhythm, and P waves at their own pace."""
        start_s, step_s = self.now_s, self._between(1.3, 3.0)
        shape = self._person.ventricular[0] if self._rng.random() < 0.4 else None
        while self.now_s < min(until_s, self._seconds):
            self._beat(
                step_s * self._rng.normal(1, 0.02), BeatClass.N if shape is None else UNKNOWN, None, shape
            )
        self._atria_alone(start_s)

    def finish(self) -> Track:
        times_s, classes = np.array([*self._beats, (np.inf, 0)])[:-1].T
        return replace(self._track, beat_times_s=times_s, beat_classes=classes.astype(int))

    def _ventricular_run(self, early_s: float) -> float:
        rng, start_s = self._rng, self.now_s
        length = rng.choice((1, 2, 3, 4, 5, 7), p=(0.85, 0.08, 0.025, 0.015, 0.015, 0.015))
        for count in range(length):
            shape = self._person.ventricular[int(rng.random() < 0.15)]
            self._beat(early_s * rng.uniform(0.8, 1.1) if count else early_s, BeatClass.V, None, shape)
        if length > 3:
            self._track.mark(Mark.VT_VF, UNKNOWN, start_s, self.now_s + 0.4)
        return self.now_s - start_s

    def _beat(
        self,
        step_s: float,
        label: int,
        p_wave: Floats | None = None,
        shape: Floats | None = None,
        usual_s: float = 0.0,
    ) -> None:
        self.now_s = round((self.now_s + max(step_s, 0.22)) * RATE_HZ) / RATE_HZ
        pace = round(min(1.25, ((usual_s or self._usual_s()) / 0.85) ** 0.6), 1)
        if shape is None:
            if (0, pace) not in self._warped:
                self._warped[0, pace] = warp(self._person.normal, 1, pace)
            shape = self._warped[0, pace]
        else:
            shape = warp(shape, 1, pace)
        depth, radians_per_s = self._breath
        height = 1 + depth * np.sin(radians_per_s * self.now_s) + self._rng.normal(0, 0.03)
        self._add(self.now_s, shape * height)
        if p_wave is not None:
            self._add(self.now_s + 0.06 * max(0, 1 - pace), p_wave)
        self._beats.append((self.now_s, label))

    def _add(self, time_s: float, shape: Floats) -> None:
        place = self._trace[round(time_s * RATE_HZ) :][: len(shape)]
        place += shape[: len(place)]

    def _atria_alone(self, start_s: float) -> None:
        step_s, p_wave = self._between(0.5, 1.2), self._person.p_wave * self._between(1, 2)
        for time_s in np.arange(start_s + step_s, self.now_s, step_s):
            self._add(time_s, p_wave)

    def _pace_in_vain(self, start_s: float) -> None:
        """Now and then, the spikes of a pacemaker that has not noticed the arrhythmia."""
        if self._rng.random() < 0.1:
            spike = np.pad([1.0, 0.4, -0.3, -0.2], BEFORE) * self._rng.normal(0, 2)
            for time_s in np.arange(start_s + 0.5, self.now_s, self._between(0.7, 1.2)):
                self._add(time_s, spike * (self._rng.random() < 0.8))

    def _oscillate(self, start_s: float, rate_hz: float, height: float, disorder: float) -> None:
        """Fibrillation or flutter waves from `start_s` until now."""
        place = self._trace[BEFORE + round(start_s * RATE_HZ) : BEFORE + round(self.now_s * RATE_HZ)]
        times_s = np.arange(len(place)) / RATE_HZ

        def drift(every_s: float) -> Floats:
            knots = np.arange(len(place) / RATE_HZ / every_s + 2)
            return np.interp(times_s / every_s, knots, self._rng.normal(0, disorder, len(knots)))

        phase = 2 * np.pi * np.cumsum(rate_hz * np.exp(0.2 * drift(0.25))) / RATE_HZ
        overtone = self._rng.uniform(0, 0.45) * np.sin(2 * phase + self._rng.uniform(0, 6) + drift(0.5))
        place += height * np.exp(0.35 * drift(0.4)) * (np.sin(phase) + overtone)

    def _usual_s(self) -> float:
        first_s, last_s = self._intervals_s
        return float(first_s + (last_s - first_s) * min(1.0, self.now_s / self._seconds))

    def _swings(self, intervals_s: Floats) -> list[float]:
        """Enough real intervals for the whole trace, each as a share of their median."""
        count = round(self._seconds * 5)
        stretch = intervals_s[self._rng.integers(len(intervals_s) - count) :][:count]
        swings: list[float] = (stretch / np.median(stretch[: count // 3])).tolist()
        return swings

    def _between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self._rng.random())
