"""MFO-TCNN: IMFWKCA clustering, and a T-CNN whose columns and weights moth-flame search tunes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.networks.population import Scorer, mean_loss
from pulsegate.models.lab.networks.tcnn import MOTHS, TCNN
from pulsegate.models.lab.optimisers import Optimiser
from pulsegate.models.lab.stages.imfwkca import IMFWKCA
from pulsegate.models.lab.stages.scaling import ColumnScaler, Summariser, summarise
from pulsegate.models.lab.systems.base import System


class MFOTCNN(System):
    """Z-scores, IMFWKCA, Adam, then moth-flame search over the column gates and the dense layer.

    Parameters
    ----------
    filters : causal filters of width 3.
    cluster : use IMFWKCA to drop columns and append cluster memberships.
    optimiser : the swarm; None for Adam alone.
    gradient : train with Adam for `epochs`. False leaves every weight to the swarm.
    l2, swarm_rows, scorer : as in `EHORBM`.
    summariser : where the column statistics are added up.
    """

    as_published: ClassVar[Mapping[str, Any]] = {"gradient": False}
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "IMFWKCA": {"cluster": False},
        "moth-flame search": {"optimiser": None, "gradient": True},
        "gradient help": {"gradient": False},
    }

    def __init__(
        self,
        filters: int = 16,
        *,
        cluster: bool = True,
        optimiser: Optimiser | None = MOTHS,
        gradient: bool = True,
        epochs: int = 20,
        l2: float = 100.0,
        swarm_rows: int | None = 1000,
        scorer: Scorer = mean_loss,
        summariser: Summariser = summarise,
        random_state: int | None = 0,
    ) -> None:
        self.filters = filters
        self.cluster = cluster
        self.optimiser = optimiser
        self.gradient = gradient
        self.epochs = epochs
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.summariser = summariser
        self.random_state = random_state

    def stages(self) -> list[tuple[str, Any]]:
        return [
            ("scale", ColumnScaler(summariser=self.summariser)),
            ("cluster", IMFWKCA(random_state=self.random_state) if self.cluster else None),
            ("classify", self._with_own_parameters(TCNN())),
        ]

    @property
    def feature_scores_(self) -> Floats:
        """The spread of the log odds when one column alone moves from -1 to +1 deviations."""
        steps = np.eye(self.n_features_in_)
        high, low = (np.log(self.pipeline_[1:].predict_proba(sign * steps) + 1e-12) for sign in (1, -1))
        return np.asarray(np.ptp(high - low, axis=1))
