"""Attaches the virtual patient, or a recording, to the emulated sensors."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.common.errors import InputError
from pulsegate.sensors.chunks import SignalKind, Source, Waveform
from pulsegate.simulators.ad8232 import Ad8232Board
from pulsegate.simulators.board import Subject
from pulsegate.simulators.chips.serial import Lines, cuff_line
from pulsegate.simulators.patient import VirtualPatient
from pulsegate.simulators.scenarios import Phase
from pulsegate.simulators.waves import PAGE_SAMPLES

_ECG_HZ, _PULSE_HZ = 500.0, 200.0
_FLOATING_V = 3.28
"""Where the AD8232's output goes when an electrode is off."""
_PERFUSION = 0.015
_FIRST_CUFF_S, _CUFF_EVERY_S = 4.0, 120.0
_PUMP_S, _DEFLATE_MMHG_PER_S = 6.0, 3.0
_SCALE_S = 10.0


class Track:
    """Reads pages of samples at any time, forwards only, holding one page."""

    def __init__(self, pages: Iterator[Floats], rate_hz: float) -> None:
        self.ended = False
        self._pages, self._rate_hz = pages, rate_hz
        self._first = 0
        self._samples: list[float] = []

    def at(self, time_s: float) -> float:
        """NaN after the last page."""
        position = max(time_s * self._rate_hz - self._first, 0.0)
        while position >= len(self._samples) - 1:
            if (page := next(self._pages, None)) is None:
                self.ended = True
                return math.nan
            passed = max(len(self._samples) - 1, 0)
            self._samples = self._samples[passed:] + page.tolist()
            self._first, position = self._first + passed, position - passed
        index = int(position)
        before = self._samples[index]
        return before + (self._samples[index + 1] - before) * (position - index)


class PatientSubject(Subject):
    def __init__(self, patient: VirtualPatient) -> None:
        self._patient, self._scenario = patient, patient.scenario
        self._ecg = Track(map(Ad8232Board(_ECG_HZ).amplify, patient.ecg_pages(_ECG_HZ)), _ECG_HZ)
        self._skin = Track(patient.ecg_pages(_ECG_HZ), _ECG_HZ)
        self._ppg = Track(patient.ppg_pages(_PULSE_HZ), _PULSE_HZ)
        self._finger = Track(patient.arterial_pages(_PULSE_HZ), _PULSE_HZ)
        self._arm = Track(patient.arterial_pages(_PULSE_HZ), _PULSE_HZ)
        self._random = patient.random("sensors")
        self._phase, self._phase_ends_s = self._scenario.at(0), 0.0

    def _phase_at(self, time_s: float) -> Phase:
        if time_s >= self._phase_ends_s:
            self._phase, self._phase_ends_s = self._scenario.at(time_s), self._scenario.next_change_s(time_s)
        return self._phase

    def ecg_v(self, time_s: float) -> float:
        return _FLOATING_V if self.leads_off(time_s) else self._ecg.at(time_s)

    def skin_mv(self, time_s: float) -> float:
        return self._skin.at(time_s)

    def beat_times_s(self) -> Iterator[float]:
        return (beat.time_s for beat in self._patient.beats())

    def leads_off(self, time_s: float) -> bool:
        return self._phase_at(time_s).leads_off

    def pulse_v(self, time_s: float) -> float:
        return min(max(1.35 + 0.9 * self._ppg.at(time_s), 0.0), 3.3)

    def light(self, time_s: float) -> tuple[float, float]:
        phase, noise = self._phase_at(time_s), self._random.gauss(0, 8)
        if not phase.finger_on:
            return 600 + noise, 800 + noise
        # Only arterial blood tells the colours apart; movement changes both alike.
        ratio = (
            30.354 + math.sqrt(30.354**2 + 4 * 45.060 * (94.845 - min(phase.spo2_percent, 99.9)))
        ) / 90.12
        volume, arterial = self._ppg.at(time_s), self._finger.at(time_s)
        red = 90_000 * (1 - _PERFUSION * (volume + (ratio - 1) * arterial))
        return red + noise, 120_000 * (1 - _PERFUSION * volume)

    def cuff_mmhg(self, time_s: float) -> float:
        """Pumped by hand to 45 mmHg over the systolic pressure, let down slowly, then opened."""
        phase = self._phase_at(time_s)
        systolic, diastolic = phase.systolic_mmhg, phase.diastolic_mmhg
        since_s, top_mmhg = (time_s - _FIRST_CUFF_S) % _CUFF_EVERY_S, systolic + 45
        if time_s < _FIRST_CUFF_S:
            return 0.0
        if since_s < _PUMP_S:
            return top_mmhg * (since_s - math.sin(math.tau * since_s) / math.tau) / _PUMP_S
        opened_s = _PUMP_S + (top_mmhg - diastolic / 2) / _DEFLATE_MMHG_PER_S
        if since_s > opened_s:
            return diastolic / 2 * math.exp(2 * (opened_s - since_s))
        cuff = top_mmhg - _DEFLATE_MMHG_PER_S * (since_s - _PUMP_S)
        mean = diastolic + 0.4 * (systolic - diastolic)
        # The swing peaks at the mean pressure, and is 0.55 and 0.75 of that at the other two.
        edge, share = (systolic, 0.55) if cuff > mean else (diastolic, 0.75)
        swing_mmhg = 2.5 * math.pow(share, ((cuff - mean) / (edge - mean)) ** 2)
        return cuff + swing_mmhg * (self._arm.at(time_s) - 0.4)

    def cuff_lines(self) -> Lines:
        random = self._patient.random("cuff")
        for time_s in count(_FIRST_CUFF_S, _CUFF_EVERY_S):
            phase = self._scenario.at(time_s)
            values = phase.systolic_mmhg, phase.diastolic_mmhg, self._scenario.rate_bpm(time_s)
            measurable = phase.has_beats and phase.rhythm != "vt"
            yield (
                time_s,
                cuff_line(*(value + random.uniform(-2, 2) for value in values)) if measurable else b"",
            )

    def distance_m(self, time_s: float) -> float | None:
        phase = self._phase_at(time_s)
        if not phase.present:
            return None
        moved_m = min(phase.motion_mv, 2.0) * (0.1 * math.sin(2.3 * time_s) + self._random.gauss(0, 0.03))
        return 0.8 + 0.004 * self._patient.traits.breath(time_s) + self._random.gauss(0, 0.001) + moved_m


class RecordedSubject(Subject):
    """Gaps and faults in the recording become electrodes that are off."""

    def __init__(self, recording: Source) -> None:
        self._chunks = iter(recording)
        self._waiting: dict[SignalKind, deque[Waveform]] = {kind: deque() for kind in recording.signals}
        self._tracks = {kind: self._track(kind) for kind in sorted(recording.signals)}

    @property
    def ended(self) -> bool:
        return all(track.ended for track in self._tracks.values())

    def ecg_v(self, time_s: float) -> float:
        volts = self._tracks["ecg"].at(time_s)
        return _FLOATING_V if math.isnan(volts) else volts

    def leads_off(self, time_s: float) -> bool:
        return math.isnan(self._tracks["ecg"].at(time_s))

    def pulse_v(self, time_s: float) -> float:
        swing = self._tracks["ppg"].at(time_s)
        return 1.65 if math.isnan(swing) else min(max(1.65 + swing, 0.0), 3.3)

    def cuff_mmhg(self, time_s: float) -> float:
        mmhg = self._tracks["cuff"].at(time_s)
        return 0.0 if math.isnan(mmhg) else mmhg

    def _waveforms(self, kind: SignalKind) -> Iterator[Waveform]:
        while True:
            while self._waiting[kind]:
                yield self._waiting[kind].popleft()
            if (chunk := next(self._chunks, None)) is None:
                return
            if isinstance(chunk, Waveform) and len(chunk.samples):
                self._waiting[chunk.kind].append(chunk)

    def _track(self, kind: SignalKind) -> Track:
        waveforms, opening = self._waveforms(kind), list[Waveform]()
        for waveform in waveforms:
            opening.append(waveform)
            if waveform.end_s - opening[0].start_s >= _SCALE_S and np.isfinite(waveform.samples).any():
                break
        samples = np.concatenate([[], *(waveform.samples for waveform in opening)])
        if not np.isfinite(samples).any():
            raise InputError(f"The recording holds no {kind} samples.")
        rate_hz, pages = opening[0].rate_hz, _pages(chain(opening, waveforms))
        if kind == "cuff":
            return Track(pages, rate_hz)
        low, middle, high = np.percentile(samples[np.isfinite(samples)], [0.5, 50, 99.5])
        scale = opening[0].mv_per_unit or 1.1 / ((high - low) or 1.0)
        pages = ((page - middle) * scale for page in pages)
        return Track(_amplified(pages, rate_hz) if kind == "ecg" else pages, rate_hz)


def _pages(waveforms: Iterator[Waveform]) -> Iterator[Floats]:
    """The samples end to end, with NaN for what is missing or faulty."""
    done = 0
    for waveform in waveforms:
        while (missing := round(waveform.start_s * waveform.rate_hz) - done) > 0:
            done += min(missing, PAGE_SAMPLES)
            yield np.full(min(missing, PAGE_SAMPLES), np.nan)
        usable = np.isfinite(waveform.samples)
        if waveform.faults is not None:
            usable &= waveform.faults == 0
        done += len(usable)
        yield np.where(usable, waveform.samples, np.nan)


def _amplified(pages: Iterator[Floats], rate_hz: float) -> Iterator[Floats]:
    board = Ad8232Board(rate_hz)
    for page in pages:
        yield np.where(np.isnan(page), np.nan, board.amplify(np.nan_to_num(page)))
