"""A published system: a pipeline of stages that also works as one classifier."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from imblearn.pipeline import Pipeline

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.base import Classifier, normalised
from pulsegate.models.lab.export import GraphBuilder, write_steps


class System(Classifier):
    """Takes raw numeric columns, with NaN for a missing value. The fitted stages are in `pipeline_`."""

    accepts_missing = True
    restore_prior = False
    """Undo the shift that resampling gives the probabilities, so that they mean what they say."""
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

    def describe(self, feature_names: Sequence[str], class_names: Sequence[str]) -> list[str]:
        """What the fitted stages did, in sentences."""
        return [note for step in self.pipeline_ for note in step.notes(feature_names)]

    def write_onnx(self, graph: GraphBuilder, rows: str) -> str:
        scores = write_steps(self.pipeline_, graph, rows)
        return graph.normalised(graph("Mul", scores, self._prior_ratio())) if self.restore_prior else scores

    def _with_own_parameters(self, step: Any) -> Any:
        """The step, given each of this system's parameters that it has too."""
        return step.set_params(
            **{name: getattr(self, name) for name in step.get_params() if hasattr(self, name)}
        )

    def _fit(self, features: Floats, labels: Ints, **stage_parameters: Any) -> None:
        self.pipeline_ = Pipeline([(name, step) for name, step in self.stages() if step is not None])
        self.pipeline_.fit(features, labels, **stage_parameters)

    def _probabilities(self, features: Floats) -> Floats:
        scores: Floats = self.pipeline_.predict_proba(features)
        return normalised(scores * self._prior_ratio()) if self.restore_prior else scores

    def _prior_ratio(self) -> Floats:
        return np.asarray(self.class_share_ / self.pipeline_[-1].class_share_)
