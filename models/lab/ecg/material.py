"""Draws random training captures from the recordings and the synthesiser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.frames import Mark
from pulsegate.models.lab.ecg import corpus
from pulsegate.models.lab.ecg.corpus import MARK_RATE_HZ, Track
from pulsegate.models.lab.ecg.front_end import Capture, FrontEnd
from pulsegate.models.lab.ecg.shapes import ShapeBank
from pulsegate.models.lab.ecg.synthesis import Synthesiser

VERDICT_SHARES = {"N": 0.38, "A": 0.18, "O": 0.38, "~": 0.06}


@dataclass(frozen=True)
class Material:
    """The tracks of one split."""

    arrhythmia: Sequence[Track]
    strips: Sequence[Track]
    malignant: Sequence[Track]
    alarms: Sequence[Track]
    noise: dict[str, Floats]
    intervals_s: tuple[Floats, Floats]

    @classmethod
    def for_training(cls, data: Path) -> "Material":
        return cls(
            [corpus.arrhythmia_track(data, number) for number in corpus.MITDB_TRAINING + corpus.MITDB_PACED],
            corpus.strip_tracks(data, corpus.STRIP_TRAINING_DIGITS),
            [corpus.malignant_track(record) for record in corpus.headers(data / "vfdb")],
            corpus.alarm_tracks(data),
            corpus.training_noise(data),
            corpus.interval_series(data),
        )

    def for_validation(self, data: Path) -> "Material":
        """Other people, with the same noise and intervals."""
        arrhythmia = [corpus.arrhythmia_track(data, number) for number in corpus.MITDB_VALIDATION]
        strips = corpus.strip_tracks(data, corpus.STRIP_VALIDATION_DIGITS)
        return replace(self, arrhythmia=arrhythmia, strips=strips, malignant=[], alarms=[])

    def without_fold(self, fold: int) -> "Material":
        return replace(
            self,
            malignant=[track for track in self.malignant if corpus.fold_of(track.name) != fold],
            alarms=[track for track in self.alarms if corpus.fold_of(track.name) != fold],
        )

    def draw(
        self, rng: np.random.Generator, shares: Mapping[str, float], seconds: float, noisy_share: float = 0.6
    ) -> Capture:
        """A capture of at most about `seconds`, from one of the kinds in `shares`."""
        kind = rng.choice(list(shares), p=list(shares.values()))
        if kind == "invented":
            track = self._synthesiser.track(rng, seconds)
        elif kind == "arrhythmia":
            track = self._around_ectopy(rng, seconds)
        elif kind == "malignant":
            track = _pick(rng, self.malignant)
            column = track.marks[:, Mark.VT_VF]
            times_s = np.flatnonzero(column == int(rng.random() < 0.4)) / MARK_RATE_HZ
            track = _cut_around(rng, track, rng.choice(times_s), seconds)
        else:
            verdict = rng.choice(list(VERDICT_SHARES), p=list(VERDICT_SHARES.values()))
            track = _pick(rng, self._strips_by_verdict[verdict] if kind == "strips" else self.alarms)
            track = _cut_around(rng, track, rng.uniform(0, track.duration_s), 0.8 * seconds)
            noisy_share *= 0.6  # These bring noise of their own.
        return FrontEnd(self.noise).capture(rng, track, noisy_share)

    def _around_ectopy(self, rng: np.random.Generator, seconds: float) -> Track:
        track = _pick(rng, self.arrhythmia)
        rare_s = track.beat_times_s[track.beat_classes == rng.integers(1, 3)]
        centre_s = (
            rng.choice(rare_s)
            if rng.random() * 60 < min(len(rare_s), 40)
            else rng.uniform(0, track.duration_s)
        )
        return _cut_around(rng, track, centre_s, seconds)

    @cached_property
    def _synthesiser(self) -> Synthesiser:
        unpaced = [track for track in self.arrhythmia if int(track.name) not in corpus.MITDB_PACED]
        return Synthesiser(ShapeBank(unpaced, self.strips), *self.intervals_s)

    @cached_property
    def _strips_by_verdict(self) -> dict[str, list[Track]]:
        return {
            verdict: [track for track in self.strips if track.verdict == verdict]
            for verdict in VERDICT_SHARES
        }


def _pick(rng: np.random.Generator, tracks: Sequence[Track]) -> Track:
    return tracks[int(rng.integers(len(tracks)))]


def _cut_around(rng: np.random.Generator, track: Track, time_s: float, seconds: float) -> Track:
    return track.cut(
        max(0.0, min(time_s - rng.uniform(0.1, 0.8) * seconds, track.duration_s - seconds)), seconds
    )
