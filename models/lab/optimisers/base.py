"""The one interface that every optimiser has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pulsegate.common.arrays import Floats, Ints

Objective = Callable[[Floats], Floats]
"""Takes a whole population, one candidate a row, and gives one cost a row. Lower is better."""


@dataclass(frozen=True)
class SearchResult:
    position: Floats
    cost: float
    history: Floats
    """The best cost so far: of the first population, then after each iteration."""
    evaluations: int


class Search:
    """One run: its bounds, its random numbers and the best candidate ever scored."""

    def __init__(self, objective: Objective, lower: Floats, upper: Floats, seed: int | None) -> None:
        self.lower, self.upper, self.span = lower, upper, upper - lower
        self.rng = np.random.default_rng(seed)
        self.best, self.best_cost = (lower + upper) / 2, np.inf
        self.evaluations = 0
        self._objective = objective

    def uniform(self, *shape: int) -> Floats:
        return self.rng.random(shape, dtype=np.float32)

    def anywhere(self, count: int) -> Floats:
        return self.lower + self.span * self.uniform(count, len(self.span))

    def others(self, members: Ints, size: int) -> Ints:
        """For each member of a population of this size, another one at random."""
        return (members + self.rng.integers(1, size, len(members))) % size

    def score(self, population: Floats) -> Floats:
        """Clip the population to the bounds, in place, and give its costs."""
        np.minimum(np.maximum(population, self.lower, out=population), self.upper, out=population)
        costs = np.fmin(np.asarray(self._objective(population), dtype=np.float64), np.inf)  # NaN loses.
        if costs.shape != (len(population),):
            raise ValueError(f"the objective must give one cost for each row, not the shape {costs.shape}")
        self.evaluations += len(costs)
        winner = costs.argmin()
        if costs[winner] < self.best_cost:
            self.best, self.best_cost = population[winner].copy(), float(costs[winner])
        return costs

    def keep_better(self, positions: Floats, costs: Floats, candidates: Floats) -> None:
        """Score one candidate for each position, and put it in that place if it is better."""
        candidate_costs = self.score(candidates)
        better = candidate_costs < costs
        positions[better], costs[better] = candidates[better], candidate_costs[better]


@dataclass(frozen=True, kw_only=True)
class Optimiser(ABC):
    """A population search within a box. It holds settings only, so one instance serves any number of runs."""

    population: int = 30
    iterations: int = 100

    def minimise(
        self,
        objective: Objective,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        start: ArrayLike | None = None,
        spread: ArrayLike = 0.05,
        seed: int | None = 0,
    ) -> SearchResult:
        """Search between `lower` and `upper`, of which at least one has a value for each dimension.

        With a `start` inside the bounds, the result is never worse than it. The others then begin around
        it, at standard deviations of up to `spread` times the width of the bounds.
        """
        low, high = np.broadcast_arrays(np.asarray(lower, np.float64), np.asarray(upper, np.float64))
        if low.ndim != 1 or not (np.isfinite(high - low) & (low <= high)).all():
            raise ValueError("give one finite lower and upper bound for each dimension, the lower first")
        if self.population < 2:
            raise ValueError("a population needs at least 2 members")
        search = Search(objective, low.copy(), high.copy(), seed)
        if start is None:
            positions = search.anywhere(self.population)
        else:
            # Graded distances: in many dimensions only a short step from a good start can improve on it.
            reach = np.linspace(0, 1, self.population)[:, None] ** 2 * np.asarray(spread) * search.span
            positions = np.asarray(start) + reach * search.rng.standard_normal(reach.shape)
        costs = search.score(positions)
        history = [search.best_cost]
        history += [search.best_cost for _ in self._iterate(search, positions, costs)]
        return SearchResult(search.best, search.best_cost, np.array(history), search.evaluations)

    @abstractmethod
    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        """Move the scored first population, and yield after each iteration."""


@dataclass(frozen=True, kw_only=True)
class RandomSearch(Optimiser):
    """The yardstick: a fresh uniform population every iteration."""

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        for _ in range(self.iterations):
            search.score(search.anywhere(self.population))
            yield
