"""What a cheap front end and a moving person do to an ECG, applied at random to training tracks."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from pulsegate.common.arrays import Bools, Floats
from pulsegate.models.ecg.flagged import runs
from pulsegate.models.ecg.frames import Mark
from pulsegate.models.lab.ecg.shapes import between, oscillation
from pulsegate.models.lab.ecg.standstill import block_beats, can_block, fall_silent, pace_in_vain
from pulsegate.models.lab.ecg.track import BEATS_KNOWN, MARK_RATE_HZ, P_KNOWN, RATE_HZ, UNKNOWN, Track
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
        if track.verdict in ("", "N") and (chance := rng.random()) < 0.22:
            span_s = _span(rng, track, 3, 60)[:2] if rng.random() < 0.6 else (-9.0, 1e4)
            if can_block(track):
                track = replace(block_beats(rng, track, ecg, *span_s), verdict="")
            elif chance < 0.06:
                track = replace(fall_silent(rng, track, ecg, *span_s), verdict="")
        if track.name != "invented" and rng.random() < 0.2:
            _pace_through_fibrillation(rng, track, ecg)
        height = _height(rng, len(ecg))
        noise = self._noise(rng, len(ecg), rng.random() < noisy_share)
        if rng.random() < 0.5:  # Noise that the same electrodes pick up shrinks with the ECG.
            noise = noise * np.minimum(height, 1)
        elif height.min() < 0.3:
            noise = noise * rng.uniform(0.05, 0.5)
        rhythmic: Floats | float = 0.0
        if rng.random() < noisy_share / 4:
            rhythmic = _switch_on(rng, track, self._rhythmic(rng, len(ecg)))
        _mark_noise(track, noise / height + 0.25 * rhythmic)
        samples: Floats = (ecg + rhythmic + self._wander(rng, len(ecg))) * height + noise
        if track.verdict in ("", "N", "A") and rng.random() < 0.12:
            track = _go_flat(rng, track, samples)
        if rng.random() < 0.08:
            _jolt(rng, track, samples)
        samples = _amplify(rng, samples)
        faults = np.zeros(len(samples), np.uint8)
        if rng.random() < 0.12:
            _lose_samples(rng, track, samples, faults)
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
        kind = rng.choice(("em", "ma", "coloured", "tone"), p=(0.62, 0.15, 0.18, 0.05))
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

    def _rhythmic(self, rng: np.random.Generator, length: int) -> Floats:
        """Brushing teeth, scratching or tremor as a wave, or running as the same tug again and again."""
        if rng.random() < 0.75:
            wave = oscillation(rng, length, between(rng, 2.0, 7.5), rng.choice((0.02, 0.15, 0.35)))
            return wave * between(rng, 0.15, 1.15)
        tug = signal.detrend(self._recorded(rng, "em", RATE_HZ)[: RATE_HZ // 2]) * np.hanning(RATE_HZ // 2)
        steps = np.cumsum(RATE_HZ / between(rng, 1.6, 3.3) * rng.normal(1, 0.03, length // 50)).astype(int)
        strengths = np.bincount(steps, rng.normal(1, 0.25, len(steps)), length)[:length]
        tugs: Floats = signal.oaconvolve(strengths, tug / np.ptp(tug))[:length] * between(rng, 0.25, 1.6)
        return tugs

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
    bands += [(15, 60), (25, 95)]  # Tense muscles.
    return [signal.butter(1, band, "bandpass", fs=RATE_HZ, output="sos") for band in bands]


def _lead(rng: np.random.Generator, track: Track) -> Floats:
    """A limb lead or a mix of two leads, in either polarity, with a QRS about 1 from peak to peak."""
    leads = track.leads
    if leads.shape[1] > 2:
        first = int(rng.integers(2))
        leads = leads[:, [first, int(rng.choice((1 - first, 2, leads.shape[1] - 1)))]]
    angles = (0.0, np.pi / 2, rng.uniform(-np.pi / 2, np.pi / 2))
    angle = rng.choice(angles, p=(0.4, 0.12, 0.48)) if leads.shape[1] > 1 else 0.0
    ecg: Floats = leads @ np.array([np.cos(angle), np.sin(angle)])[: leads.shape[1]]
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


def _height(rng: np.random.Generator, length: int) -> Floats:
    """Mostly steady. A change of posture, or an electrode that slips, changes it up to 25-fold."""
    kind = rng.random()
    if kind < 0.08:
        return _steps(rng, length, np.exp(rng.uniform(-1.5, 1.5, 3) * (0, 1, 1)))
    if kind < 0.16:
        small = between(rng, 0.04, 0.3)
        return _steps(rng, length, np.array([1, small, rng.choice((1, small, small))]))
    return np.ones(length)


def _pace_through_fibrillation(rng: np.random.Generator, track: Track, ecg: Floats) -> None:
    """A pacemaker that has not noticed. Its spikes are no beats that go on through an artefact."""
    for first, last in runs(track.marks[:, Mark.VT_VF] == 1, 4 * MARK_RATE_HZ):
        pace_in_vain(rng, track, ecg, first / MARK_RATE_HZ, last / MARK_RATE_HZ)


def _switch_on(rng: np.random.Generator, track: Track, wave: Floats) -> Floats:
    """A rhythmic artefact for a while. It looks like VT, but the beats go on through it."""
    is_on = np.array([0, 1, rng.random() < 0.5]) if rng.random() < 0.35 else rng.random(3) < 0.8
    strength = _steps(rng, len(wave), is_on * 1.0)
    by_mark = np.resize(strength[:: RATE_HZ // MARK_RATE_HZ], len(track.marks))
    # With no beats to go on through it, nothing tells it from VF.
    hidden = (by_mark > 0.05) & _is_silent(track)
    for mark in (Mark.VT_VF, Mark.FIBRILLATION, Mark.STANDSTILL, Mark.NOISE):
        track.marks[hidden, mark] = UNKNOWN
    track.marks[np.ix_(by_mark > 0.05, np.array([Mark.BLOCKED_P, P_KNOWN]))] = UNKNOWN
    rhythmic: Floats = wave * strength
    return rhythmic


def _since_and_until_beat_s(track: Track) -> tuple[Floats, Floats]:
    times_s = np.arange(len(track.marks)) / MARK_RATE_HZ
    beats_s = np.concatenate([[-99], track.beat_times_s, [1e9]])
    after = np.searchsorted(beats_s, times_s)
    return times_s - beats_s[after - 1], beats_s[after] - times_s


def _is_silent(track: Track) -> Bools:
    since_s, until_s = _since_and_until_beat_s(track)
    listed = (track.marks[:, BEATS_KNOWN] == 1) & (track.marks[:, Mark.VT_VF] == 0)
    silent: Bools = listed & (since_s > 1.2) & (until_s > 1.2)
    return silent


def _mark_noise(track: Track, noise: Floats) -> None:
    """Noise is what hides beats, or what could hide them where there are none."""
    marks, silent, (since_s, _) = track.marks, _is_silent(track), _since_and_until_beat_s(track)
    power = _power_by_second(noise)
    by_mark = np.interp(np.arange(len(marks)) / MARK_RATE_HZ, np.arange(len(power)) + 0.5, power)
    snr_db = -10 * np.log10(by_mark / RMS_AT_0_DB**2 + 1e-9)
    # P waves or spikes with nothing after them show a standstill by themselves, long after the last beat.
    shows_itself = (marks[:, Mark.STANDSTILL] == 1) | (marks[:, Mark.BLOCKED_P] != 0)
    is_forgotten = silent & (since_s > FORGOTTEN_AFTER_S) & ~shows_itself
    is_doubtful = silent & (since_s > FORGOTTEN_AFTER_S - 3) & ~(shows_itself & (snr_db > 22))
    marks[~silent & (marks[:, Mark.STANDSTILL] == 1), Mark.STANDSTILL] = UNKNOWN
    marks[silent, Mark.STANDSTILL] = 1
    # Noise that comes as the beats go may be a loose lead. Noise that beats were seen through is not.
    last_beat_rows = np.arange(len(marks)) - np.round(since_s * MARK_RATE_HZ).astype(int)
    seen_through_db = ndimage.minimum_filter1d(snr_db, 41, origin=20)[last_beat_rows.clip(0)]
    is_new = silent & ((last_beat_rows < 2 * MARK_RATE_HZ) | (snr_db < seen_through_db - 8))
    is_unsure = snr_db < np.where(is_new, 8, np.where(silent, 0, 3))
    marks[is_unsure, Mark.NOISE] = UNKNOWN
    marks[np.ix_(is_doubtful | (silent & is_unsure), [Mark.NOISE, Mark.STANDSTILL])] = UNKNOWN
    is_hidden = (snr_db < np.where(is_new, 2, -4)) | is_forgotten
    marks[is_hidden, Mark.NOISE], marks[is_hidden & ~is_forgotten, Mark.STANDSTILL] = 1, 0
    marks[np.ix_((snr_db < -4) & (marks[:, Mark.VT_VF] == 1), [Mark.VT_VF, Mark.FIBRILLATION])] = UNKNOWN
    marks[np.ix_((snr_db < -4) | silent, [Mark.AF, Mark.SINUS])] = UNKNOWN
    marks[(snr_db < 12) & (marks[:, Mark.BLOCKED_P] == 1), Mark.BLOCKED_P] = UNKNOWN
    marks[snr_db < 12, P_KNOWN] = 0


def _go_flat(rng: np.random.Generator, track: Track, samples: Floats) -> Track:
    """The trace goes flat, and nothing but its beginning tells why.

    A jolt or a beat that fades shows that contact was lost. Without either, the heart has stopped.
    """
    start_s = rng.uniform(2, max(2.1, track.duration_s - 3))
    end_s, times_s = start_s + between(rng, 3, 40), np.arange(len(samples)) / RATE_HZ
    fading_s = track.beat_times_s[(track.beat_times_s < start_s - 0.1)][-1:]
    kind = rng.choice(("jolt", "fade", "stop"), p=(0.33, 0.17, 0.5))
    kind = "stop" if kind == "fade" and not (len(fading_s) and start_s - fading_s[0] < 1.2) else kind
    out_s, back_s = between(rng, 0.01, 0.25), between(rng, 0.02, 0.25 if kind == "stop" else 3)
    if kind == "fade":
        out_s = (start_s - fading_s[0]) / rng.uniform(0.1, 0.5)
    left = between(rng, 0.001, 0.02) * (kind != "stop" and rng.random() < 0.5)
    share = np.interp(times_s, [start_s - out_s, start_s, end_s, end_s + back_s], [1, left, left, 1])
    level = np.median(samples) + rng.normal(0, 0.15) * (rng.random() < 0.6)
    samples[:] = level + (samples - level) * share + rng.normal(0, between(rng, 0.0005, 0.02), len(samples))
    if kind == "jolt":
        after_s = np.maximum(times_s - start_s + out_s, 0)
        rise = 1 - np.exp(-after_s / between(rng, 0.004, 0.25))
        decay = np.exp(-after_s / between(rng, 0.8, 6)) * np.cos(after_s * rng.uniform(0, 0.9))
        samples += rng.choice((-1, 1)) * between(rng, 1.0, 10) * rise * decay
    track.mark_all(dict.fromkeys(range(track.marks.shape[1]), UNKNOWN), start_s - out_s * 0.7, end_s + back_s)
    track.mark_all({Mark.VT_VF: 0, BEATS_KNOWN: int(left == 0)}, start_s + 0.2, end_s)
    is_lost = int(kind != "stop")
    told = {Mark.DROPOUT: is_lost, Mark.NOISE: is_lost, Mark.STANDSTILL: 1 - is_lost}
    track.mark_all(told, start_s + (0.2 if is_lost else 0.8), min(end_s, start_s + FORGOTTEN_AFTER_S - 3))
    track.mark(Mark.NOISE, 1, start_s + FORGOTTEN_AFTER_S, end_s)
    return track.keep_beats((track.beat_times_s < start_s) | (track.beat_times_s > end_s))


def _jolt(rng: np.random.Generator, track: Track, samples: Floats) -> None:
    """Steps, spikes and stretches on a rail, up to 40 times the QRS."""
    for _ in range(rng.integers(1, 4)):
        start_s, end_s, span = _span(rng, track, 0.005, 8)
        height = rng.choice((-1, 1)) * np.exp(rng.uniform(0, 3.7))
        if rng.random() < 0.3 and end_s - start_s > 0.3:
            samples[span] = height
            track.marks[max(0, round(start_s * MARK_RATE_HZ)) : round(end_s * MARK_RATE_HZ)] = UNKNOWN
        else:
            track.mark(Mark.DROPOUT, UNKNOWN, start_s, start_s + 1)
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


def _lose_samples(rng: np.random.Generator, track: Track, samples: Floats, faults: NDArray[np.uint8]) -> None:
    for _ in range(rng.integers(1, 4)):
        start_s, end_s, span = _span(rng, track, 0.005, 15)
        faults[span] = 1
        if end_s - start_s > 0.05:
            samples[span.stop :] += rng.normal(0, 0.5) * samples.std()
            track.marks[max(0, int(start_s * MARK_RATE_HZ)) : int(end_s * MARK_RATE_HZ) + 2] = UNKNOWN
