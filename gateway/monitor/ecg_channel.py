"""Runs the ECG models, and hands their results over one 0.4 s step at a time."""

import logging
import math
from collections import deque
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.gateway.monitor.false_traces import FalseTraces
from pulsegate.gateway.monitor.feed import STEP_S, Feed
from pulsegate.gateway.monitor.setup import Models
from pulsegate.gateway.protocol.reasons import SATURATED, Unreadable
from pulsegate.models.ecg import window_model
from pulsegate.models.ecg.analyzer import EcgAnalyzer, EcgModel, Scan
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.frames import BLOCK_DELAY, Mark, sigmoid
from pulsegate.models.ecg.runs import RunThresholds, VentricularRuns
from pulsegate.models.ecg.window import Statistics, WindowStatistics
from pulsegate.models.signal import conditioning
from pulsegate.sensors.chunks import Waveform

log = logging.getLogger(__name__)

FIRST_WINDOW_STEP, STEPS_PER_WINDOW = 14, 25
"""Windows end 6 s after the start, and then every 10 s."""
TRACE_KEPT_S = 40.0
RETRY_AFTER_S = 5.0
"""Long enough for `model_failed` to be said, so that a rolled-out model is rolled back."""
NO_MODEL = 255
"""In place of a `Fault`."""
REPORTED = (
    *("sdnn_ms", "rmssd_ms", "pnn50_percent", "ectopic_percent", "breathing_rate_per_min"),
    *("quality", "span_s", "read_s", "af_recent", "vt_vf_recent"),
)


class EcgBlock(Struct, frozen=True, gc=False):
    """The first six fields describe the newest samples; the rest, the time `LOOK_AHEAD_S` before."""

    fault: int = 0
    level: float = 0
    swing: float = 0
    band_swing: float = 0
    hum: float = 0
    false_trace: Unreadable | None = None
    vt_vf: float = 0
    noise: float = 0
    fibrillation: float = 0
    standstill: float = 0
    dropout: float = 0
    blocked_p: float = 0


_MARKS = [Mark[name.upper()] for name in EcgBlock.__struct_fields__[6:]]
_ONLY_NOISE = dict.fromkeys(EcgBlock.__struct_fields__[6:], 0.0) | {"noise": 1.0}


class Window(NamedTuple):
    values: dict[str, float]
    """The `REPORTED` statistics that could be measured."""
    names: dict[str, float] | None
    rhythms: list[float] | None


class EcgChannel(Feed):
    def __init__(self, models: Models, batch_steps: int) -> None:
        super().__init__(batch_steps)
        self.models = models
        self._blocks: deque[EcgBlock] = deque()
        self._beats: deque[EcgBeat] = deque()
        self._windows: dict[int, Window] = {}
        self.steps_made = 0
        self._final_step, self._misled_steps = -1, 0
        self._failed_s = -math.inf
        self._trace: deque[tuple[float, float, Floats]] = deque()
        self._analyzer: EcgAnalyzer | None = None
        self._earlier_qrs: list[float] = []
        self.restart()

    @property
    def usual_qrs(self) -> list[float]:
        """It outlasts a restart, or a QRS that was always wide would read as VT if it is fast by then."""
        return self._analyzer.usual_qrs if self._analyzer else self._earlier_qrs

    def recall(self, usual_qrs: list[float]) -> None:
        self._analyzer, self._earlier_qrs = None, usual_qrs
        self.restart()

    def add(self, chunk: Waveform) -> None:
        if self.models.ecg and not self._analyzer and self.end_s >= self._failed_s + RETRY_AFTER_S:
            self.restart()
        super().add(chunk)

    def next(self, until_s: float) -> tuple[EcgBlock, list[EcgBeat]]:
        """The next step, and the beats before this time."""
        beats, coming, block = [], self._beats, self._blocks.popleft()
        while coming and coming[0].time_s < until_s:
            beats.append(coming.popleft())
        if not (block.false_trace or self._misled_steps):
            return block, beats
        # A false wave began about a look-ahead before it was known, and the model reads it for as long after.
        is_false_wave = block.false_trace and block.false_trace != SATURATED
        self._misled_steps = BLOCK_DELAY + 1 if is_false_wave else max(0, self._misled_steps - 1)
        return (replace(block, **_ONLY_NOISE), []) if self._misled_steps else (block, beats)

    def window(self, step: int) -> Window | None:
        return self._windows.pop(step, None)

    def finish(self, last_step: int) -> None:
        self._final_step = last_step  # It has a window of its own.
        self.skip_to((last_step + 1.2) * STEP_S)
        self.release()

    def use_models(self, models: Models) -> None:
        has_changed = self._analyzer is None or not (
            models.ecg and self.models.ecg and models.ecg.manifest == self.models.ecg.manifest
        )
        self.models = models
        if has_changed:
            self.restart()

    def trace(self, start_s: float, end_s: float) -> tuple[float, float, Floats]:
        """The start, rate and samples of the band-passed ECG between two recent times; NaN where missing."""
        rate_hz = self._trace[-1][1]
        start_s = max(start_s, 0.0)
        samples = np.full(round((end_s - start_s) * rate_hz), np.nan)
        for piece_s, piece_hz, piece in self._trace:
            at = round((piece_s - start_s) * rate_hz)
            part = piece[max(0, -at) : max(0, len(samples) - at)]
            if piece_hz == rate_hz:
                samples[max(0, at) :][: len(part)] = part
        return start_s, rate_hz, samples

    @property
    def has_trace(self) -> bool:
        return bool(self._trace) and self._analyzer is not None

    def _start_again(self) -> None:
        self._first_step, self._earlier_qrs = self.steps_made, self.usual_qrs
        self._model = EcgModel.from_bundle(self.models.ecg) if self.models.ecg else None
        self._analyzer = EcgAnalyzer(self.rate_hz, self._model, self._earlier_qrs) if self._model else None
        self._statistics, self._false_traces = WindowStatistics(), FalseTraces(self.rate_hz)
        self._verdicts: deque[Unreadable | None] = deque()
        self.runs = VentricularRuns(self._model.runs if self._model else RunThresholds())
        self.origin_s = self._first_step * STEP_S

    def _take(self, samples: Floats, faults: NDArray[np.uint8]) -> None:
        try:
            self._analyse(samples, faults)
        except Exception:  # Whatever a model does, the other sensors' rules must go on.
            if self.end_s > self._failed_s + 10 * RETRY_AFTER_S:
                log.exception("the ECG model failed, and is started again every %g s", RETRY_AFTER_S)
            self._analyzer, self._failed_s = None, self.end_s
        if self._analyzer is None:
            blank = max(0, self.steps_ended - self.steps_made)
            self._blocks.extend([EcgBlock(NO_MODEL, noise=1)] * blank)
            self.steps_made += blank

    def _analyse(self, samples: Floats, faults: NDArray[np.uint8]) -> None:
        if self._analyzer is None:
            return
        self._verdicts += self._false_traces.push(samples, faults)
        analysed = self._analyzer.push(samples, faults)
        if analysed is None:
            return
        scan, beats = analysed
        numbers = self.steps_made + np.arange(len(scan.marks))
        ends = numbers[(numbers % STEPS_PER_WINDOW == FIRST_WINDOW_STEP) | (numbers == self._final_step)]
        if statistics := self._statistics.push(scan, beats, ends - self._first_step):
            self._windows.update(zip(ends.tolist(), self._judge_windows(statistics), strict=True))
        self._keep_trace(scan)
        blocks = scan.conditioned.blocks
        marks = sigmoid(scan.marks[:, _MARKS]).T
        if scan.first_block < BLOCK_DELAY:
            marks[0, : BLOCK_DELAY - scan.first_block] = 0
        newest = (blocks.faults, blocks.level, blocks.swing, scan.conditioned.swing, blocks.hum)
        verdicts = [self._verdicts.popleft() for _ in range(len(numbers))]
        self._blocks.extend(map(EcgBlock, *(column.tolist() for column in newest), verdicts, *marks.tolist()))
        self.steps_made += len(numbers)
        self._beats.extend(beats.each(self.origin_s))

    def _judge_windows(self, statistics: Statistics) -> list[Window]:
        rows = np.array([statistics[name] for name in REPORTED]).T.tolist()
        values = [
            {name: value for name, value in zip(REPORTED, row, strict=True) if value == value} for row in rows
        ]
        if self.models.window is None:
            return [Window(measured, None, None) for measured in values]
        rhythms = window_model.probabilities(self.models.window, "rhythm", statistics).tolist()
        if not self.models.names_rhythms:
            return [Window(measured, None, row) for measured, row in zip(values, rhythms, strict=True)]
        names = window_model.probabilities(self.models.window, "name", statistics).tolist()
        return list(
            map(Window, values, (dict(zip(window_model.NAMES, row, strict=True)) for row in names), rhythms)
        )

    def _keep_trace(self, scan: Scan) -> None:
        assert self._model is not None
        start_s = self.steps_made * STEP_S - conditioning.DELAY_S
        samples = np.where(scan.conditioned.network_input[:, 2], np.nan, scan.conditioned.signal)
        self._trace.append((start_s, self._model.preprocessing.rate_hz, samples))
        needed_from_s = (self.steps_made - len(self._blocks)) * STEP_S - TRACE_KEPT_S
        while len(self._trace) > 1 and self._trace[1][0] < needed_from_s:
            self._trace.popleft()
