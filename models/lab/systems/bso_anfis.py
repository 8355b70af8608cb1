"""BSO-ANFIS: crow-search selection, kernel clustering, and fuzzy rules tuned by a beetle swarm."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.networks.anfis import ANFIS, BEETLES
from pulsegate.models.lab.optimisers import CrowSearch, Optimiser
from pulsegate.models.lab.stages.scaling import ColumnScaler, Summariser, summarise
from pulsegate.models.lab.stages.selection import SwarmSelector
from pulsegate.models.lab.systems.base import System

CROWS = CrowSearch(population=20, iterations=30)


class BSOANFIS(System):
    """Median filling, z-scores, crow search, kernel clustering, hybrid ANFIS training, then a beetle swarm.

    Parameters
    ----------
    rules : the number of clusters, each of which becomes a rule.
    select : choose columns by crow search. None does so only for over three classes, as the paper uses it
        only in its multi-disease experiment.
    optimiser : the swarm; None for plain ANFIS.
    hybrid : use least squares and gradient descent. False leaves everything to the swarm.
    l2, swarm_rows : as in `EHORBM`, against the summed squared error.
    summariser : where the column statistics are added up.
    """

    as_published: ClassVar[Mapping[str, Any]] = {"hybrid": False}
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "crow search (used above three classes)": {"select": False},
        "kernel clustering": {"rules": 1},
        "beetle swarm": {"optimiser": None, "hybrid": True},
        "least-squares help": {"hybrid": False},
    }

    def __init__(
        self,
        rules: int = 5,
        *,
        select: bool | None = None,
        optimiser: Optimiser | None = BEETLES,
        hybrid: bool = True,
        l2: float = 20.0,
        swarm_rows: int | None = 2000,
        summariser: Summariser = summarise,
        random_state: int | None = 0,
    ) -> None:
        self.rules = rules
        self.select = select
        self.optimiser = optimiser
        self.hybrid = hybrid
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.summariser = summariser
        self.random_state = random_state

    def stages(self) -> list[tuple[str, Any]]:
        selects = len(self.classes_) > 3 if self.select is None else self.select
        return [
            ("scale", ColumnScaler(fill="median", summariser=self.summariser)),
            ("select", SwarmSelector(CROWS, random_state=self.random_state) if selects else None),
            ("classify", self._with_own_parameters(ANFIS())),
        ]

    @property
    def feature_scores_(self) -> Floats:
        """The size of each column's coefficients in the rules; 0 for a column that crow search dropped."""
        scores = np.zeros(self.n_features_in_)
        scores[self._kept_columns()] = np.abs(self.pipeline_[-1].rules_.consequents[..., :-1]).mean(
            axis=(0, 1)
        )
        return scores

    def describe(self, feature_names: Sequence[str], class_names: Sequence[str]) -> list[str]:
        return super().describe(feature_names, class_names) + self.rules_in_words(feature_names, class_names)

    def rules_in_words(self, feature_names: Sequence[str], class_names: Sequence[str]) -> list[str]:
        """Each rule by the four columns that mark its centre most, and the model's answer at that centre."""
        anfis, kept = self.pipeline_[-1], self._kept_columns()
        centres, sentences = anfis.rules_.centres, []
        for centre, chances in zip(centres, anfis.predict_proba(centres), strict=True):
            strongest: dict[str, int] = {}  # One term for all the categories of a column.
            for position in np.argsort(-np.abs(centre), kind="stable"):
                strongest.setdefault(feature_names[kept[position]].partition(" = ")[0], position)
            marked = list(strongest.values())[:4]
            terms = [self._term(feature_names[kept[i]], kept[i], centre[i]) for i in marked]
            sentences.append(
                f"IF {' AND '.join(terms)} THEN {class_names[chances.argmax()]} ({chances.max():.0%})"
            )
        return sentences

    def _kept_columns(self) -> list[int]:
        selector = self.pipeline_.named_steps.get("select")
        return list(np.flatnonzero(selector.support_) if selector else range(self.n_features_in_))

    def _term(self, name: str, column: int, deviations: float) -> str:
        scaler = self.pipeline_[0]
        value = scaler.offset_[column] + deviations * scaler.scale_[column]
        if (scaler.low_[column], scaler.high_[column]) == (0, 1) and scaler.fill_[column] in (0, 1):
            how_often = ("rarely", "sometimes", "mostly", "nearly always")[
                np.digitize(value, (0.1, 0.5, 0.9))
            ]
            return f"{how_often} {name}"
        level = ("low", "medium", "high", "very high")[np.digitize(deviations, (-0.4, 0.4, 1.2))]
        return f"{name} is {level} (about {float(f'{value:.3g}'):g})"
