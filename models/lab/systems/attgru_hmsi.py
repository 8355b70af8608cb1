"""AttGRU-HMSI: outlier removal, SMOTE, RFE, and an attention GRU tuned by mutating white sharks."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pulsegate.models.lab.networks.attgru import SHARKS, AttentionGRU
from pulsegate.models.lab.networks.population import Scorer, mean_loss
from pulsegate.models.lab.optimisers import Optimiser, WhiteShark
from pulsegate.models.lab.stages.resampling import Balance, Clusterer, KMeansOutliers, k_means
from pulsegate.models.lab.stages.scaling import ColumnScaler, Summariser, summarise
from pulsegate.models.lab.stages.selection import RecursiveElimination
from pulsegate.models.lab.systems.base import System


class AttGRUHMSI(System):
    """Z-scores, k-means outlier removal, SMOTE, recursive elimination, Adam, then the white shark optimiser.

    Parameters
    ----------
    units : the width of each of the two GRU layers.
    clusterer : finds the clusters for outlier removal; None keeps every row.
    balance, select, attention : use SMOTE, recursive feature elimination and attention.
    restore_prior : undo the shift that SMOTE gives the probabilities.
    optimiser : the swarm; None for Adam alone.
    gradient : train with Adam for `epochs`. False leaves every weight to the swarm, as the paper does.
    l2, swarm_rows, scorer : as in `EHORBM`; the decay is toward the first weights.
    summariser : where the column statistics are added up.
    """

    as_published: ClassVar[Mapping[str, Any]] = {
        "gradient": False,
        "restore_prior": False,
        "optimiser": WhiteShark(population=15, iterations=30),
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "outlier removal": {"clusterer": None},
        "SMOTE": {"balance": False},
        "RFE": {"select": False},
        "attention": {"attention": False},
        "white shark": {"optimiser": None, "gradient": True},
        "gradient help": {"gradient": False},
    }

    def __init__(
        self,
        units: int = 16,
        *,
        clusterer: Clusterer | None = k_means,
        balance: bool = True,
        select: bool = True,
        attention: bool = True,
        restore_prior: bool = True,
        optimiser: Optimiser | None = SHARKS,
        gradient: bool = True,
        epochs: int = 12,
        l2: float = 10.0,
        swarm_rows: int | None = 1000,
        scorer: Scorer = mean_loss,
        summariser: Summariser = summarise,
        random_state: int | None = 0,
    ) -> None:
        self.units = units
        self.clusterer = clusterer
        self.balance = balance
        self.select = select
        self.attention = attention
        self.restore_prior = restore_prior
        self.optimiser = optimiser
        self.gradient = gradient
        self.epochs = epochs
        self.l2 = l2
        self.swarm_rows = swarm_rows
        self.scorer = scorer
        self.summariser = summariser
        self.random_state = random_state

    def stages(self) -> list[tuple[str, Any]]:
        seed = self.random_state
        return [
            ("scale", ColumnScaler(summariser=self.summariser)),
            ("outliers", self.clusterer and KMeansOutliers(clusterer=self.clusterer, random_state=seed)),
            ("balance", Balance(random_state=seed) if self.balance else None),
            ("select", RecursiveElimination(random_state=seed) if self.select else None),
            ("classify", self._with_own_parameters(AttentionGRU())),
        ]
