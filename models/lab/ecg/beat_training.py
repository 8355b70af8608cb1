"""The beat network: trained by gradient on the first stage's output, then its output layer tuned by MFO."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pulsegate.common.arrays import Floats
from pulsegate.models.ecg.analyzer import FirstStage, Scan, with_look_ahead
from pulsegate.models.ecg.beat_features import FEATURES, FIRST_STAGE
from pulsegate.models.ecg.frames import BeatClass, Mark, Network, sigmoid
from pulsegate.models.lab.ecg.corpus import BEATS_KNOWN, MARK_RATE_HZ, UNKNOWN, nearest_beats
from pulsegate.models.lab.ecg.front_end import Capture
from pulsegate.models.lab.ecg.layers import Convolution, Residuals, Trainer, binary_loss, export
from pulsegate.models.lab.optimisers import MothFlame
from pulsegate.models.signal.conditioning import Preprocessing

log = logging.getLogger(__name__)

OUTPUTS = len(FIRST_STAGE)
MATCH_S = 0.15
BATCH, LENGTH = 48, 64
UNTUNED = np.repeat([1.0, 0.0, 0.0], OUTPUTS)


class BeatNetwork(nn.Module):
    """A causal network over the last 64 beats. Its output layer blends its opinion with the first stage's."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.stem = Convolution(len(FEATURES), width, 1)
        self.body = Residuals(width, causal=(1, 1, 2, 4, 8, 12))
        self.head = Convolution(width, OUTPUTS, 1)
        self.blend = torch.tensor(UNTUNED, dtype=torch.float32)

    def forward(self, features: Tensor) -> Tensor:
        own, first_stage, bias = self.blend.view(3, OUTPUTS, 1, 1)
        logits: Tensor = self.head(self.body(self.stem(features).relu()))
        blended: Tensor = own * logits + 4 * first_stage * features[:, :OUTPUTS] + bias
        return blended

    def to_onnx(self) -> bytes:
        return export(self, "features", torch.zeros(1, len(FEATURES), 1, 8), ("logits",))


class Sequence(NamedTuple):
    """The candidates of one capture, with the truth about each, or `UNKNOWN`."""

    features: Tensor
    truth: Tensor
    """Columns: the class, whether it is a beat, and whether the rhythm is AF."""


def scan_whole(capture: Capture, preprocessing: Preprocessing, frames: Network) -> Scan:
    stage = FirstStage(capture.rate_hz, preprocessing, frames)
    scan = stage.push(*with_look_ahead(capture.samples, capture.faults, capture.rate_hz))
    assert scan is not None
    return scan


def make_sequences(
    captures: Iterable[Capture], preprocessing: Preprocessing, frames: Network
) -> list[Sequence]:
    sequences = []
    for capture in captures:
        found, track = scan_whole(capture, preprocessing, frames).candidates, capture.track
        if found is None:
            continue
        times_s = found.time_s / capture.stretch
        marks = track.marks[(times_s * MARK_RATE_HZ).astype(int).clip(0, len(track.marks) - 1)]
        beats_s = np.concatenate([[-99], track.beat_times_s, [1e9]])
        nearest = nearest_beats(beats_s, times_s)
        matched = np.abs(beats_s[nearest] - times_s) * capture.stretch < MATCH_S
        classes = np.where(matched, np.pad(track.beat_classes, 1)[nearest], UNKNOWN)
        real = np.where(marks[:, BEATS_KNOWN] == 1, matched, UNKNOWN)
        truth = np.column_stack([classes, real, marks[:, Mark.AF]])
        sequences.append(Sequence(torch.from_numpy(found.features.copy()), torch.from_numpy(truth)))
    return sequences


def train_beats(sequences: list[Sequence], steps: int, seed: int) -> BeatNetwork:
    torch.manual_seed(seed)
    rng, network = np.random.default_rng(seed), BeatNetwork()
    trainer = Trainer(network, steps, rate=4e-3, weight_decay=0.1)
    lengths = np.array([len(sequence.truth) for sequence in sequences])
    features, truth = (torch.cat(column) for column in zip(*sequences, strict=True))
    for step in range(steps):
        chosen = rng.integers(len(sequences), size=BATCH)
        places = rng.integers(np.maximum(lengths[chosen] - LENGTH, 0) + 1)[:, None] + np.arange(LENGTH)
        rows = (lengths.cumsum() - lengths)[chosen, None] + np.minimum(places, lengths[chosen, None] - 1)
        batch, wanted = features[rows], truth[rows]
        wanted[places >= lengths[chosen, None]] = UNKNOWN
        # The first stage is surer of the people that it learnt from than it will be of anyone else.
        opinions = [FIRST_STAGE.index(name) for name in ("s_logit", "v_logit", "af_logit")]
        batch[..., opinions] += 0.45 * torch.randn(BATCH, 1, 3) + 0.25 * torch.randn(BATCH, LENGTH, 3)
        logits = network(batch.transpose(1, 2)[:, :, None])[:, :, 0].transpose(1, 2)
        binary = binary_loss(logits[..., 2:], wanted[..., 1:])
        classes = functional.pad(logits[..., :2], (1, 0)).flatten(0, 1)
        loss = functional.cross_entropy(classes, wanted[..., 0].flatten(), ignore_index=UNKNOWN)
        trainer.step(step, loss + (binary * (wanted[..., 1:] != UNKNOWN) * torch.tensor([1, 0.5])).mean() * 2)
    return network


def tune_output_layer(network: BeatNetwork, validation: list[Sequence], seed: int) -> dict[str, float]:
    """Set the blend by moth-flame search for the best F1 scores, which give no gradient. Returns them."""
    network.blend = torch.tensor(UNTUNED, dtype=torch.float32)
    with torch.no_grad():
        own = np.hstack([network(sequence.features.T[None, :, None])[0, :, 0] for sequence in validation])
    first_stage = 4 * np.vstack([sequence.features[:, :OUTPUTS] for sequence in validation]).T
    classes, real, af = np.vstack([sequence.truth for sequence in validation]).T

    def scores(blend: Floats, sharpness: float) -> dict[str, float]:
        weights = blend.astype(np.float32).reshape(3, OUTPUTS, 1)
        s, v, beat, fibrillation = sharpness * (weights[0] * own + weights[1] * first_stage + weights[2])
        classed = classes != UNKNOWN
        return {
            "s_f1": _f1(sigmoid(s - np.maximum(v, 0)) * classed, classes == BeatClass.S),
            "v_f1": _f1(sigmoid(v - np.maximum(s, 0)) * classed, classes == BeatClass.V),
            "beat_f1": _f1(sigmoid(beat) * (real != UNKNOWN), real == 1),
            "af_f1": _f1(sigmoid(fibrillation) * (af != UNKNOWN), af == 1),
        }

    def cost(blends: Floats) -> Floats:
        """Error rates count by their ratio. Soft edges and a pull to the start keep luck out."""
        errors = [np.log(1.0001 - np.array(list(scores(blend, 4).values()))).sum() for blend in blends]
        sizes = blends[:, :OUTPUTS] + blends[:, OUTPUTS : 2 * OUTPUTS]
        total: Floats = (
            errors + 0.02 * ((blends - UNTUNED) ** 2).sum(axis=1) + 5 * ((sizes - 1) ** 2).sum(axis=1)
        )
        return total

    bounds = np.repeat([[0.2, 0.0, -2.5], [1.2, 0.8, 2.5]], OUTPUTS, axis=1)
    best = MothFlame(population=24, iterations=60).minimise(
        cost, *bounds, start=UNTUNED, spread=0.3, seed=seed
    )
    network.blend = torch.tensor(best.position, dtype=torch.float32)
    log.info(
        "blend %s: from %s to %s", best.position.round(2), scores(UNTUNED, 1e3), scores(best.position, 1e3)
    )
    return scores(best.position, 1e3)


def _f1(claimed: Floats, true: np.ndarray) -> float:
    return float(2 * claimed[true].sum() / (claimed.sum() + true.sum()))
