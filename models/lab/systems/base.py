"""A published system: a pipeline of stages that also works as one classifier."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from imblearn.pipeline import Pipeline

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Classifier
from pulsegate.models.lab.export import GraphBuilder, write_steps


class System(Classifier):
    """Takes raw numeric columns, with NaN for a missing value. The fitted stages are in `pipeline_`."""

    accepts_missing = True
    as_published: ClassVar[Mapping[str, Any]]
    """The parameters that leave all training to the swarm, as the paper does."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]]
    """For each stage, the parameters that take it out."""

    @abstractmethod
    def stages(self) -> list[tuple[str, Any]]:
        """The named, unfitted steps. One that is None is left out."""

    @property
    def history_(self) -> Floats:
        """The best cost after each iteration of the system's last swarm; empty if none ran."""
        histories = [step.history_ for step in self.pipeline_ if len(getattr(step, "history_", ()))]
        return np.asarray(histories[-1] if histories else [])

    @property
    def feature_scores_(self) -> Floats:
        """How useful the selection stage found each input column; higher is better."""
        scores = [step.scores_ for step in self.pipeline_ if hasattr(step, "scores_")]
        return np.asarray(scores[0] if scores else np.ones(self.n_features_in_))

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        return write_steps(self.pipeline_, graph, rows)

    def _fit(self, features: Floats, labels: Ints, **stage_parameters: Any) -> None:
        self.pipeline_ = Pipeline([(name, step) for name, step in self.stages() if step is not None])
        self.pipeline_.fit(features, labels, **stage_parameters)

    def _probabilities(self, features: Floats) -> Floats:
        return np.asarray(self.pipeline_.predict_proba(features))
