"""The EHO-RBM bundle: from window statistics to the name of the present rhythm, and a word for a strip."""

from typing import Literal

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.bundle import Bundle
from pulsegate.models.ecg.window import Statistics

Rhythm = Literal["normal", "af", "other", "unusable"]
RHYTHMS: tuple[Rhythm, ...] = ("normal", "af", "other", "unusable")
NAMES = ("sinus", "af", "svt", "ventricular", "av_block", "other")
"""Of the last 10 s. `av_block` is P waves that are not conducted, and `other` a paced or escape rhythm."""


def probabilities(bundle: Bundle, graph: Literal["name", "rhythm"], statistics: Statistics) -> Floats:
    """One row for each window, in the order of `NAMES` or `RHYTHMS`."""
    columns = [statistics[name] for name in bundle.manifest.preprocessing[f"{graph}_columns"]]
    return bundle.graphs[graph]({"features": np.array(columns, np.float32).T.copy()})["probabilities"]
