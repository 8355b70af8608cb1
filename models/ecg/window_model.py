"""The EHO-RBM bundle: from window statistics to a risk level, and to a word for the rhythm."""

from typing import Literal

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.bundle import Bundle
from pulsegate.models.ecg.window import Statistics

Rhythm = Literal["normal", "af", "other", "unusable"]
LEVELS = ("low", "average", "high")
RHYTHMS: tuple[Rhythm, ...] = ("normal", "af", "other", "unusable")


def probabilities(bundle: Bundle, graph: Literal["level", "rhythm"], statistics: Statistics) -> Floats:
    """One row for each window, in the order of `LEVELS` or `RHYTHMS`."""
    columns = [statistics[name] for name in bundle.manifest.preprocessing[f"{graph}_columns"]]
    return bundle.graphs[graph]({"features": np.array(columns, np.float32).T.copy()})["probabilities"]
