"""M-ABC + kNN: a bee colony with firefly scouts chooses the columns for k nearest neighbours."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pulsegate.models.lab.federated.groups import GroupNeighbours
from pulsegate.models.lab.networks.neighbours import NearestNeighbours
from pulsegate.models.lab.optimisers import Optimiser
from pulsegate.models.lab.stages.resampling import Balance
from pulsegate.models.lab.stages.scaling import ColumnScaler, Summariser, summarise
from pulsegate.models.lab.stages.selection import COLONY, SwarmSelector
from pulsegate.models.lab.systems.base import System


class MABCKNN(System):
    """Median filling, z-scores, bee-colony selection, SMOTE and kNN. The model holds its training rows.

    Parameters
    ----------
    neighbours : k. None takes 1.5 times the root of the rows, and at most half of a typical class.
    optimiser : searches the masks; None keeps every column. `Genetic` gives the paper's baseline.
    fitness : judge a mask by its leave-one-out `brier` score, or by its `error` rate as the paper does.
    balance : SMOTE `before` the selection as in the paper, `after` it, or None. Before it, rows are judged
        by neighbours that were made from them.
    restore_prior : undo the shift that SMOTE gives the probabilities.
    grouped : hold only the centres of small groups of rows, as a federation does. It uses neither
        `neighbours` nor `balance`.
    summariser : where the column statistics are added up.
    """

    as_published: ClassVar[Mapping[str, Any]] = {
        "neighbours": 5,
        "fitness": "error",
        "balance": "before",
        "restore_prior": False,
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "bee colony": {"optimiser": None},
        "SMOTE": {"balance": None},
    }

    def __init__(
        self,
        neighbours: int | None = None,
        *,
        optimiser: Optimiser | None = COLONY,
        fitness: Literal["brier", "error"] = "brier",
        balance: Literal["before", "after"] | None = "after",
        restore_prior: bool = True,
        grouped: bool = False,
        summariser: Summariser = summarise,
        random_state: int | None = 0,
    ) -> None:
        self.neighbours = neighbours
        self.optimiser = optimiser
        self.fitness = fitness
        self.balance = balance
        self.restore_prior = restore_prior
        self.grouped = grouped
        self.summariser = summariser
        self.random_state = random_state

    def stages(self) -> list[tuple[str, Any]]:
        selection = ("select", self.optimiser and self._with_own_parameters(SwarmSelector()))
        scale = ("scale", ColumnScaler(fill="median", summariser=self.summariser))
        if self.grouped:  # SMOTE would fill a group with rows that were made from one person.
            return [scale, selection, ("classify", GroupNeighbours())]
        balance = ("balance", self.balance and Balance(random_state=self.random_state))
        return [
            scale,
            *((balance, selection) if self.balance == "before" else (selection, balance)),
            ("classify", self._with_own_parameters(NearestNeighbours())),
        ]
