"""The first stage of MFO-TCNN: a causal network that scores 40 ms frames and 0.4 s blocks."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsegate.common.arrays import Floats
from pulsegate.models.bundle import Arrays
from pulsegate.models.signal import conditioning
from pulsegate.models.signal.buffer import History, sliding
from pulsegate.models.signal.resample import BLOCK_S

FRAMES_PER_BLOCK = 10
FRAME_S = BLOCK_S / FRAMES_PER_BLOCK
FRAME_DELAY_S = conditioning.DELAY_S + 18 * FRAME_S
"""How far a frame's outputs lie behind the input."""
BLOCK_DELAY = 5
"""How many blocks a block's outputs lie behind the input: the look-ahead of the whole analysis."""
MEMORY_BLOCKS = 38
PEAK_REACH = 4
"""A beat has the highest score within this many frames on either side."""

Network = Callable[[Arrays], dict[str, NDArray[Any]]]


class BeatClass(IntEnum):
    N = 0
    S = 1
    V = 2


class Mark(IntEnum):
    """The columns of the block outputs."""

    VT_VF = 0
    NOISE = 1
    AF = 2
    """Atrial fibrillation or flutter."""
    OTHER = 3
    STANDSTILL = 4
    """The ventricles can be seen not to beat, whatever P waves or pacing spikes go on."""
    DROPOUT = 5
    """The ECG has faded out, or the amplifier is recovering from a jolt."""
    FIBRILLATION = 6
    """The VT or VF changes its shape from wave to wave."""
    SINUS = 7
    BLOCKED_P = 8
    """P waves that are not conducted."""


UNTOLD = {Mark.STANDSTILL: 0, Mark.DROPOUT: -12, Mark.FIBRILLATION: 12, Mark.SINUS: -12, Mark.BLOCKED_P: -12}
"""The logits that stand in where a network gives only the first four marks. They err toward an alarm."""


class Detections(NamedTuple):
    time_s: Floats
    probability: Floats
    class_logits: Floats
    marks: Floats
    """The newest block logits when each beat was found."""


def sigmoid(logits: Floats) -> Floats:
    probability: Floats = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return probability


class FrameScanner:
    """Runs the network on new blocks, and picks beats from its frames."""

    def __init__(self, network: Network, samples_per_block: int, beat_threshold: float) -> None:
        self._network, self._threshold = network, beat_threshold
        self._samples_per_block = samples_per_block
        self._inputs = History(MEMORY_BLOCKS * samples_per_block, np.empty((0, 3), np.float32))
        self._frames = History(2 * PEAK_REACH, np.full((2 * PEAK_REACH, 5), -30, np.float32))
        self._frames_done = 0

    def push(self, network_input: NDArray[np.float32]) -> tuple[Detections, Floats]:
        """The new beats, and one row of `Mark` logits for each new block."""
        blocks = len(network_input) // self._samples_per_block
        recent = self._inputs.extend(network_input)
        outputs = self._network({"ecg": recent.T[None, :, None].copy()})
        if outputs["frames"].shape[-1] * self._samples_per_block != len(recent) * FRAMES_PER_BLOCK:
            raise ValueError("the frame network was made for another input rate than its manifest states")
        marks = outputs["marks"][0, :, 0, -blocks:].T
        if marks.shape[1] < len(Mark):
            marks = np.hstack([marks, np.tile(np.array(list(UNTOLD.values()), np.float32), (blocks, 1))])
        frames = self._frames.extend(outputs["frames"][0, :5, 0, -blocks * FRAMES_PER_BLOCK :].T)
        scores = sigmoid(frames[:, 0].astype(np.float64))
        rows = np.flatnonzero(scores[PEAK_REACH:-PEAK_REACH] > self._threshold)
        rows = rows[sliding(scores, 2 * PEAK_REACH + 1)[rows].argmax(axis=1) == PEAK_REACH]
        # Where samples are missing, the network only carries the rhythm on.
        age_s = (len(scores) - PEAK_REACH - rows - 0.5) * FRAME_S + FRAME_DELAY_S - conditioning.DELAY_S
        at = len(recent) - (
            np.add.outer(age_s, (FRAME_S, -FRAME_S)) * self._samples_per_block / BLOCK_S
        ).astype(int)
        rows = rows[~recent[at.clip(0), 2].all(axis=1)]
        # The frames around a peak each say how far away the beat is, which times it finer than a frame.
        steps = np.arange(-1, 2)
        around = rows[:, None] + PEAK_REACH + steps
        weights = scores[around] / scores[around].sum(axis=1, keepdims=True)
        shift = (weights * (steps + frames[around, 1])).sum(axis=1).clip(-1.5, 1.5)
        time_s = (self._frames_done + rows - PEAK_REACH + shift + 0.5) * FRAME_S - FRAME_DELAY_S
        self._frames_done += blocks * FRAMES_PER_BLOCK
        class_logits = (weights[:, :, None] * frames[around, 2:]).sum(axis=1)
        return Detections(time_s, scores[around[:, 1]], class_logits, marks[rows // FRAMES_PER_BLOCK]), marks
