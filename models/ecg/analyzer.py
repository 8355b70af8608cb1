"""MFO-TCNN on a stream: conditioning, the frame network, then the beat network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Bools, Floats, Ints
from pulsegate.models.bundle import Bundle, Graph
from pulsegate.models.ecg.beat import EcgBeat
from pulsegate.models.ecg.beat_features import (
    FEATURES,
    LONGEST_LOSS_S,
    BeatDescriber,
    Described,
    correlation_of,
)
from pulsegate.models.ecg.frames import BLOCK_DELAY, BeatClass, FrameScanner, Mark, Network, sigmoid
from pulsegate.models.ecg.runs import RUN_INTERVAL_S, RunThresholds
from pulsegate.models.ecg.usual_shape import SAME_WITHIN, USUAL_WITHIN, UsualShape
from pulsegate.models.signal.buffer import History
from pulsegate.models.signal.conditioning import Conditioned, Conditioner, Preprocessing
from pulsegate.models.signal.resample import BLOCK_S

LOOK_AHEAD_S = BLOCK_DELAY * BLOCK_S
CANDIDATE_THRESHOLD = 0.3
BEAT_MEMORY = 64
HALF_QRS_S = 0.07
"""An earlier beat is cut by the start of the signal, and is more often false than true."""
SURE = 0.8
"""A beat is trusted for rates and alarms when it is at least this likely, outside noise."""
PLAIN_ODDS = 0.25
"""Slow beats with lower odds of being ectopic teach the usual shape."""


class EcgModel(NamedTuple):
    preprocessing: Preprocessing
    frames: Network
    beats: Graph
    runs: RunThresholds

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "EcgModel":
        settings = {**bundle.manifest.preprocessing, "rate_hz": bundle.manifest.input_rate_hz}
        runs = msgspec.convert(settings.get("runs", {}), RunThresholds)
        return cls(
            msgspec.convert(settings, Preprocessing), bundle.graphs["frames"], bundle.graphs["beats"], runs
        )


class Scan(NamedTuple):
    """What the first stage makes of some new blocks."""

    first_block: int
    conditioned: Conditioned
    marks: Floats
    candidates: Described | None


class Beats(NamedTuple):
    time_s: Floats
    classes: Ints
    trusted: Bools
    interval_s: Floats
    """From the beat before; NaN unless both are trusted and nothing is missing between them."""
    height: Floats
    class_probabilities: Floats
    af_probability: Floats
    is_usual: Bools
    features: NDArray[np.float32]

    def each(self, origin_s: float) -> Iterator[EcgBeat]:
        columns = (
            *(self.time_s + origin_s, self.classes, self.trusted, self.interval_s, self.height),
            *(self.class_probabilities[:, BeatClass.V], self.af_probability),
            correlation_of(self.features[:, FEATURES.index("like_last")]),
            self.is_usual,
        )
        return map(EcgBeat, *(column.tolist() for column in columns))


NO_BEATS = Beats(
    time_s=np.empty(0),
    classes=np.empty(0, int),
    trusted=np.empty(0, bool),
    interval_s=np.empty(0),
    height=np.empty(0),
    class_probabilities=np.empty((0, len(BeatClass))),
    af_probability=np.empty(0),
    is_usual=np.empty(0, bool),
    features=np.empty((0, len(FEATURES)), np.float32),
)


class FirstStage:
    def __init__(self, input_rate_hz: float, preprocessing: Preprocessing, frames: Network) -> None:
        self._conditioner = Conditioner(input_rate_hz, preprocessing)
        self._scanner = FrameScanner(frames, round(preprocessing.rate_hz * BLOCK_S), CANDIDATE_THRESHOLD)
        self._describer = BeatDescriber(preprocessing.rate_hz)
        self._blocks_done = 0

    def push(self, samples: Floats, faults: NDArray[np.uint8]) -> Scan | None:
        """After block number k, all beats before `(k + 1) * BLOCK_S - LOOK_AHEAD_S` have been returned."""
        conditioned = self._conditioner.push(samples, faults)
        if conditioned is None:
            return None
        found, marks = self._scanner.push(conditioned.network_input)
        first_block = self._blocks_done
        self._blocks_done += len(marks)
        until_s = (self._blocks_done - BLOCK_DELAY) * BLOCK_S
        candidates = self._describer.push(conditioned.signal, conditioned.network_input[:, 2], found, until_s)
        return Scan(first_block, conditioned, marks, candidates)


class SecondStage:
    """Reads the row of candidates: which are real, of what class, and whether the rhythm is AF."""

    def __init__(self, model: EcgModel, usual_qrs: Sequence[float] = ()) -> None:
        self._network, self._columns = model.beats, int(model.beats.input_shape[1])
        self._features = History(BEAT_MEMORY, NO_BEATS.features)
        self._last = np.array([[np.nan], [0.0]])
        self.usual = UsualShape(model.preprocessing.rate_hz, usual_qrs)
        self._was_overlooked = False

    def push(self, scan: Scan) -> Beats:
        beats = self._classify(scan)
        overlooked = self.usual.overlooked(scan.conditioned.signal, scan.first_block, beats.time_s)
        return self._with_overlooked(beats, overlooked) if overlooked or self._was_overlooked else beats

    def _with_overlooked(self, beats: Beats, overlooked: list[tuple[float, float]]) -> Beats:
        """The networks and the usual shape disagree on these, so they end a silence but are not trusted."""
        more = Beats._make(np.zeros((len(overlooked), *column.shape[1:]), column.dtype) for column in beats)
        more.time_s[:], more.height[:] = np.reshape(overlooked, (-1, 2)).T
        order = np.argsort(np.append(beats.time_s, more.time_s))
        joined = Beats._make(np.concatenate(pair)[order] for pair in zip(beats, more, strict=True))
        is_overlooked = np.append(self._was_overlooked, order >= len(beats.time_s))
        joined.interval_s[is_overlooked[1:] | is_overlooked[:-1]] = np.nan
        self._was_overlooked = bool(is_overlooked[-1])
        return joined

    def _classify(self, scan: Scan) -> Beats:
        if scan.candidates is None:
            return NO_BEATS
        time_s, height, missing_s, features, qrs = scan.candidates
        recent = self._features.extend(features).T[None, : self._columns, None].copy()
        logits = self._network({"features": recent})["logits"][0, :, 0, -len(time_s) :].astype(float)
        real = (logits[2] > 0) & (time_s > HALF_QRS_S)
        if not real.any():
            return NO_BEATS
        time_s, logits = time_s[real], logits[:, real]
        blocks = (time_s / BLOCK_S).astype(int) + BLOCK_DELAY - scan.first_block
        quiet = scan.marks[blocks.clip(0, len(scan.marks) - 1), Mark.NOISE] < 0
        trusted = (sigmoid(logits[2]) > SURE) & quiet
        joined = np.hstack([self._last, [np.where(trusted, time_s, np.nan), missing_s[real]]])
        self._last = joined[:, -1:]
        interval_s, lost_s = np.diff(joined)
        odds = np.exp(np.vstack([np.zeros_like(time_s), logits[:2].clip(max=30)])).T
        is_plain = (interval_s > RUN_INTERVAL_S) & (odds[:, 1:].sum(axis=1) < PLAIN_ODDS)
        distances = self.usual.distances(qrs[real], is_plain)
        odds[distances < SAME_WITHIN, BeatClass.V] = 0
        return Beats(
            time_s,
            odds.argmax(axis=1),
            trusted,
            np.where(lost_s < LONGEST_LOSS_S, interval_s, np.nan),
            height[real],
            odds / odds.sum(axis=1, keepdims=True),
            sigmoid(logits[3]),
            distances < USUAL_WITHIN,
            features[real],
        )


class EcgAnalyzer:
    def __init__(self, input_rate_hz: float, model: EcgModel, usual_qrs: Sequence[float] = ()) -> None:
        self._first = FirstStage(input_rate_hz, model.preprocessing, model.frames)
        self._second = SecondStage(model, usual_qrs)

    @property
    def usual_qrs(self) -> list[float]:
        """What it has learnt of this person, for the next analyzer."""
        return self._second.usual.shape

    def push(self, samples: Floats, faults: NDArray[np.uint8]) -> tuple[Scan, Beats] | None:
        """None until these samples complete a block."""
        scan = self._first.push(samples, faults)
        return (scan, self._second.push(scan)) if scan else None


def with_look_ahead(
    samples: Floats, faults: NDArray[np.uint8], rate_hz: float
) -> tuple[Floats, NDArray[np.uint8]]:
    """Append enough missing samples to bring out the beats at the end."""
    padding = round((LOOK_AHEAD_S + BLOCK_S) * rate_hz)
    return np.pad(samples, (0, padding)), np.pad(faults, (0, padding), constant_values=1)
