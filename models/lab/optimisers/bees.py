"""An artificial bee colony (Karaboga 2005) whose scouts move like fireflies (Yang 2008)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats, Ints
from pulsegate.models.lab.optimisers.base import Optimiser, Search


def firefly_step(positions: Floats, brighter: Floats, attraction: float, absorption: float) -> Floats:
    """Move toward a brighter place, the less the farther it is."""
    offset = brighter - positions
    pull = attraction * np.exp(-absorption * (offset**2).sum(axis=-1, keepdims=True))
    return np.asarray(positions + pull * offset)


@dataclass(frozen=True, kw_only=True)
class BeeColony(Optimiser):
    """Bees try a neighbour of each food source, onlookers favour the rich ones, and scouts leave stale ones.

    With `binary`, a position is a mask (a coordinate above the middle of its range is on), and a bee flips
    one bit. Otherwise it changes one coordinate, and each other with the chance `change_rate`
    (Akay & Karaboga 2012), as one at a time is too slow for hundreds of weights.
    """

    population: int = 20
    limit: int = 10
    attraction: float = 1.0
    wander: float = 0.5
    change_rate: float = 0.3
    binary: bool = False

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        failures = np.zeros(self.population, dtype=np.int64)
        for _ in range(self.iterations):
            self._forage(search, positions, costs, failures, np.arange(self.population))
            richness = np.nan_to_num(np.where(costs >= 0, 1 / (1 + np.abs(costs)), 1 - costs)) + 1e-300
            cumulative = richness.cumsum()
            onlookers = cumulative.searchsorted(search.uniform(self.population) * cumulative[-1])
            self._forage(search, positions, costs, failures, onlookers)
            self._scout(search, positions, costs, failures)
            yield

    def _forage(
        self, search: Search, positions: Floats, costs: Floats, failures: Ints, sources: Ints
    ) -> None:
        trials = positions[sources]
        bees, chosen = np.arange(len(sources)), search.rng.integers(trials.shape[1], size=len(sources))
        if self.binary:
            trials[bees, chosen] = (search.lower + search.upper)[chosen] - trials[bees, chosen]
        else:
            # One draw decides both whether a coordinate changes and by how much.
            draws = search.uniform(*trials.shape)
            steps = (draws * (2 / max(self.change_rate, 1e-9)) - 1) * (draws < self.change_rate)
            steps[bees, chosen] = 2 * search.uniform(len(sources)) - 1
            trials += steps * (trials - positions[search.others(sources, self.population)])
        trial_costs = search.score(trials)
        failures += np.bincount(sources, minlength=self.population)
        for bee in np.flatnonzero(trial_costs < costs[sources]):
            if trial_costs[bee] < costs[source := sources[bee]]:
                positions[source], costs[source], failures[source] = trials[bee], trial_costs[bee], 0

    def _scout(self, search: Search, positions: Floats, costs: Floats, failures: Ints) -> None:
        order = costs.argsort(kind="stable")
        ranks = np.flatnonzero((failures[order] >= self.limit) & (costs[order] > costs.min()))
        if not len(ranks):
            return
        scouts, brighter = order[ranks], order[search.rng.integers(ranks)]
        # Distances are in widths of the bounds, so that the unit of a coordinate does not matter.
        unit = np.where(search.span > 0, search.span, 1)
        absorption = 1 / positions.shape[1]
        moved = unit * firefly_step(
            positions[scouts] / unit, positions[brighter] / unit, self.attraction, absorption
        )
        reach = search.span if self.binary else np.abs(positions[brighter] - positions[scouts])
        moved += self.wander * reach * (search.uniform(*moved.shape) - 0.5)
        costs[scouts] = search.score(moved)
        positions[scouts], failures[scouts] = moved, 0
