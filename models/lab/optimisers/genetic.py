"""A plain genetic algorithm: the baseline against which the papers set their selectors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search


@dataclass(frozen=True, kw_only=True)
class Genetic(Optimiser):
    """Tournaments of two, uniform crossover, about one fresh gene a child; the best always survives."""

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        for _ in range(self.iterations):
            rivals = search.rng.integers(self.population, size=(2, 2, self.population))
            mothers, fathers = positions[np.where(costs[rivals[0]] < costs[rivals[1]], *rivals)]
            crosses, mutates = search.uniform(2, *positions.shape)
            positions = np.where(crosses < 0.5, mothers, fathers)
            positions = np.where(
                mutates * positions.shape[1] < 1, search.anywhere(self.population), positions
            )
            positions[0] = search.best
            costs = search.score(positions)
            yield
