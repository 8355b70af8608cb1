"""EHO-RBM: min-max scaling, ranking, and a restricted Boltzmann machine tuned by elephant herding."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from pulsegate.models.lab.networks.population import Scorer, mean_loss
from pulsegate.models.lab.networks.rbm_classifier import HERD, RBMClassifier
from pulsegate.models.lab.optimisers import Optimiser
from pulsegate.models.lab.stages.scaling import ColumnScaler, Summariser, summarise
from pulsegate.models.lab.stages.selection import RankSelector
from pulsegate.models.lab.systems.base import System


class EHORBM(System):
    """Min-max, ranking, CD-1, L-BFGS, elephant herding over weights and gates, and L-BFGS again.

    Parameters
    ----------
    hidden : units in each stacked RBM. `()` leaves a softmax regression.
    keep : how many of the best-ranked columns to use; None for all.
    pretrain : start from contrastive divergence, not from random weights.
    optimiser : the swarm; None for gradient training alone.
    gradient : use L-BFGS, for up to `gradient_iterations` steps each time. False is the paper's method.
    l2 : weight decay against the summed log loss, so that it fades as rows are added.
    swarm_rows : the swarm scores its candidates on a sample of this many rows; None for all.
    scorer : where the swarm's population is scored.
    summariser : where the column statistics are added up.
    """

    as_published: ClassVar[Mapping[str, Any]] = {"gradient": False}
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "ranking": {"keep": None},
        "contrastive divergence": {"pretrain": False},
        "RBM": {"hidden": ()},
        "elephant herding": {"optimiser": None, "gradient": True},
        "gradient help": {"gradient": False},
    }

    def __init__(
        self,
        hidden: tuple[int, ...] = (16,),
        *,
        keep: int | None = 17,
        pretrain: bool = True,
        optimiser: Optimiser | None = HERD,
        gradient: bool = True,
        gradient_iterations: int = 150,
        l2: float = 6.0,
        swarm_rows: int | None = 2000,
        scorer: Scorer = mean_loss,
        summariser: Summariser = summarise,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.keep = keep
        self.pretrain = pretrain
        self.optimiser = optimiser
        self.gradient = gradient
        self.gradient_iterations = gradient_iterations
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.summariser = summariser
        self.random_state = random_state

    def stages(self) -> list[tuple[str, Any]]:
        return [
            ("scale", ColumnScaler("minmax", summariser=self.summariser)),
            ("select", RankSelector(self.keep)),
            ("classify", self._with_own_parameters(RBMClassifier())),
        ]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        features, labels = self._labelled(X, y)
        self._fit(
            features, labels, select__sample_weight=sample_weight, classify__sample_weight=sample_weight
        )
        return self
