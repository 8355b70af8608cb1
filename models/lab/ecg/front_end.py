"""What a cheap front end and a moving person do to an ECG, applied at random to training tracks."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.frames import Mark
from pulsegate.models.lab.ecg.corpus import BEATS_KNOWN, MARK_RATE_HZ, RATE_HZ, UNKNOWN, Track
from pulsegate.simulators.ad8232 import through_ad8232

RMS_AT_0_DB = 1 / np.sqrt(8)
"""Noise as a share of the QRS from peak to peak, as the noise stress test defines it."""
FORGOTTEN_AFTER_S = 10.5
"""With no beat for this long, the gain control has nothing left to tell silence from noise by."""


@dataclass(frozen=True)
class Capture:
    """A track as a source would deliver it. The truth in `track` is `stretch` times as long here."""

    track: Track
    samples: Floats
    faults: NDArray[np.uint8]
    rate_hz: float
    stretch: float = 1.0

    @classmethod
    def untouched(cls, track: Track, lead: int = 0) -> "Capture":
        return cls(track, track.leads[:, lead], np.zeros(len(track.leads), np.uint8), RATE_HZ)


@dataclass(frozen=True)
class FrontEnd:
    recorded_noise: dict[str, Floats]

    def capture(self, rng: np.random.Generator, track: Track, noisy_share: float = 0.6) -> Capture:
        """Edits the marks of `track`, which must be a cut of its own."""
        ecg = _lead(rng, track)
        if not track.verdict and rng.random() < 0.08:
            track = _fall_silent(rng, track, ecg)
        if rng.random() < 0.12:
            ecg *= _steps(rng, len(ecg), np.exp(rng.uniform(-1.5, 1.5, 3) * (0, 1, 1)))
        noise = self._noise(rng, len(ecg), rng.random() < noisy_share)
        _mark_noise(track, noise)
        samples: Floats = ecg + noise + self._wander(rng, len(ecg))
        if rng.random() < 0.1:
            _jolt(rng, track, samples)
        samples = _amplify(rng, samples)
        faults = np.zeros(len(samples), np.uint8)
        if rng.random() < 0.15:
            _drop_out(rng, track, samples, faults)
        # A strip's verdict depends on its heart rate, so strips are hardly stretched.
        reach = 2 if track.verdict else 9
        rate_hz = RATE_HZ + 5 * rng.integers(-reach, reach + 1)
        keep_every = rng.choice((1, 2, 3, 4), p=(0.88, 0.06, 0.02, 0.04))
        return Capture(
            track, samples[::keep_every], faults[::keep_every], rate_hz / keep_every, RATE_HZ / rate_hz
        )

    def _noise(self, rng: np.random.Generator, length: int, loud: bool) -> Floats:
        noise: Floats = (
            rng.standard_normal(length, np.float32) * _at_db(rng.uniform(24, 60)) * (rng.random() < 0.7)
        )
        if not loud:
            return noise
        kind = rng.choice(("em", "ma", "coloured", "tone"), p=(0.66, 0.14, 0.14, 0.06))
        burst: Floats
        if kind == "tone":  # Mains hum that a slow sampler has folded into the band.
            burst = np.sin(np.arange(length) * rng.uniform(12, 48) * 2 * np.pi / RATE_HZ) * 1.4
        elif kind == "coloured":
            burst = signal.sosfilt(_colours()[rng.integers(len(_colours()))], rng.standard_normal(length))
            burst /= burst.std()
        else:
            burst = self._recorded(rng, kind, length)
        if rng.random() < 0.4:
            return noise + burst * _steps(
                rng, length, _at_db(rng.uniform(-14, 14, 4)) * (rng.random(4) < 0.5)
            )
        return noise + burst * _at_db(rng.triangular(-3, 5, 20))

    def _wander(self, rng: np.random.Generator, length: int) -> Floats | float:
        return self._recorded(rng, "bw", length) * _at_db(rng.uniform(3, 30)) if rng.random() < 0.4 else 0.0

    def _recorded(self, rng: np.random.Generator, name: str, length: int) -> Floats:
        """A stretch of recorded noise at a random pace and direction, of unit power within each second."""
        record, pace = self.recorded_noise[name], np.exp(rng.uniform(-0.3, 0.3))
        needed = int(length * pace) + 2
        stretch = record[rng.integers(len(record) - needed) :][:needed]
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
        mixed = (stretch @ np.array([np.cos(angle), np.sin(angle)]))[:: rng.choice((1, 1, 1, -1))]
        noise = np.interp(np.arange(length) * pace, np.arange(needed), mixed)
        scaled: Floats = noise / np.sqrt(_power_by_second(noise).mean() + 1e-12)
        return scaled


def _at_db(snr_db: Floats | float) -> Floats:
    rms: Floats = RMS_AT_0_DB * 10 ** (-np.asarray(snr_db) / 20)
    return rms


def _power_by_second(samples: Floats) -> Floats:
    power: Floats = samples[: len(samples) // RATE_HZ * RATE_HZ].reshape(-1, RATE_HZ).var(axis=1)
    return power


@lru_cache
def _colours() -> list[Floats]:
    bands = [(0.3, 3), (0.3, 8), (1, 15), (3, 30), (5, 15), (10, 90), (0.5, 40), (0.1, 95), (0.1, 1)]
    return [signal.butter(1, band, "bandpass", fs=RATE_HZ, output="sos") for band in bands]


def _lead(rng: np.random.Generator, track: Track) -> Floats:
    """The first lead or a mix of two, in either polarity, with a QRS about 1 from peak to peak."""
    angle = rng.uniform(-np.pi / 2, np.pi / 2) if track.leads.shape[1] > 1 and rng.random() < 0.6 else 0.0
    ecg: Floats = track.leads @ np.array([np.cos(angle), np.sin(angle)])[: track.leads.shape[1]]
    if track.name != "invented":
        tenths = ecg[: len(ecg) // 300 * 300].reshape(-1, 10, 30)
        ecg /= np.median(np.ptp(tenths, axis=2).max(axis=1)) + 1e-4
    ecg *= rng.choice((-1, 1))
    return ecg


def _steps(rng: np.random.Generator, length: int, levels: Floats) -> Floats:
    """Each level in turn, changing at random moments over a fraction of a second."""
    changes = np.sort(rng.integers(0, length, len(levels) - 1))
    ramp = rng.integers(4, 100)
    edges = np.maximum.accumulate(np.stack([changes, changes + ramp], axis=1).ravel())
    return np.interp(np.arange(length), edges, np.repeat(levels, 2)[1:-1])


def _span(
    rng: np.random.Generator, track: Track, shortest_s: float, longest_s: float
) -> tuple[float, float, slice]:
    seconds = shortest_s * (longest_s / shortest_s) ** rng.random()
    start_s = rng.uniform(-seconds / 3, track.duration_s - 0.1)
    return (
        start_s,
        start_s + seconds,
        slice(max(0, round(start_s * RATE_HZ)), round((start_s + seconds) * RATE_HZ)),
    )


def _fall_silent(rng: np.random.Generator, track: Track, ecg: Floats) -> Track:
    start_s, end_s, span = _span(rng, track, 3, 60) if rng.random() < 0.6 else (-1.0, 1e4, slice(None))
    ecg[span] = np.median(ecg)
    for column, value in ((Mark.VT_VF, 0), (Mark.AF, UNKNOWN), (BEATS_KNOWN, 1)):
        track.mark(column, value, start_s, end_s)
    for edge_s in (start_s, end_s):
        track.mark(BEATS_KNOWN, 0, edge_s - 0.15, edge_s + 0.15)
    kept = (track.beat_times_s < start_s) | (track.beat_times_s > end_s)
    return replace(track, beat_times_s=track.beat_times_s[kept], beat_classes=track.beat_classes[kept])


def _mark_noise(track: Track, noise: Floats) -> None:
    """Noise is what hides beats, or what could hide them where there are none."""
    marks = track.marks
    times_s = np.arange(len(marks)) / MARK_RATE_HZ
    power = _power_by_second(noise)
    snr_db = -10 * np.log10(np.interp(times_s, np.arange(len(power)) + 0.5, power) / RMS_AT_0_DB**2 + 1e-9)
    beats_s = np.concatenate([[-99], track.beat_times_s, [1e9]])
    after = np.searchsorted(beats_s, times_s)
    since_s, until_s = times_s - beats_s[after - 1], beats_s[after] - times_s
    known = (marks[:, BEATS_KNOWN] == 1) & (marks[:, Mark.VT_VF] != 1)
    silent = known & (since_s > 1.5) & (until_s > 1.5)
    marks[snr_db < np.where(silent, 15, 3), Mark.NOISE] = UNKNOWN
    marks[snr_db < np.where(silent, 8, -4), Mark.NOISE] = 1
    marks[silent & (since_s > FORGOTTEN_AFTER_S - 3) & (marks[:, Mark.NOISE] == 0), Mark.NOISE] = UNKNOWN
    marks[silent & (since_s > FORGOTTEN_AFTER_S), Mark.NOISE] = 1
    marks[(snr_db < -4) & (marks[:, Mark.VT_VF] == 1), Mark.VT_VF] = UNKNOWN
    marks[(snr_db < -4) | silent, Mark.AF] = UNKNOWN


def _jolt(rng: np.random.Generator, track: Track, samples: Floats) -> None:
    """Steps, spikes and stretches on a rail, up to 40 times the QRS."""
    for _ in range(rng.integers(1, 4)):
        start_s, end_s, span = _span(rng, track, 0.005, 8)
        height = rng.choice((-1, 1)) * np.exp(rng.uniform(0, 3.7))
        if rng.random() < 0.3 and end_s - start_s > 0.3:
            samples[span] = height
            track.marks[max(0, round(start_s * MARK_RATE_HZ)) : round(end_s * MARK_RATE_HZ)] = UNKNOWN
        else:
            part = samples[span]
            part += height * np.exp(-np.arange(len(part)) / RATE_HZ * rng.choice((0, 0, 4)))


def _amplify(rng: np.random.Generator, samples: Floats) -> Floats:
    """The AD8232 with its clipping and steps, or the filters of some other device."""
    kind = rng.random()
    if kind < 0.25:
        return through_ad8232(samples * np.exp(rng.uniform(-1.8, 1.0)), RATE_HZ, bits=10)
    if kind < 0.4:
        filtered: Floats = signal.sosfilt(
            _device_filters()[rng.integers(len(_device_filters()))], samples - samples[0]
        )
        return filtered
    return samples


@lru_cache
def _device_filters() -> list[Floats]:
    bands = [(0.5, 25), (1, 30), (2, 40), (3, 25), (0.05, 20), (7, 24), (1.5, 90)]
    return [signal.butter(1, band, "bandpass", fs=RATE_HZ, output="sos") for band in bands]


def _drop_out(rng: np.random.Generator, track: Track, samples: Floats, faults: NDArray[np.uint8]) -> None:
    for _ in range(rng.integers(1, 4)):
        start_s, end_s, span = _span(rng, track, 0.005, 15)
        faults[span] = 1
        if end_s - start_s > 0.05:
            samples[span.stop :] += rng.normal(0, 0.5) * samples.std()
            track.marks[max(0, int(start_s * MARK_RATE_HZ)) : int(end_s * MARK_RATE_HZ) + 2] = UNKNOWN
