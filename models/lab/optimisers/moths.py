"""Moth-flame optimisation (Mirjalili 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search


def flames_in_use(population: int, iteration: int, iterations: int) -> int:
    return int(population - iteration * (population - 1) / iterations + 0.5)


def spiral(moths: Floats, flames: Floats, turns: Floats, tightness: float = 1.0) -> Floats:
    """Where each moth lands on the logarithmic spiral around its flame."""
    landed: Floats = np.abs(flames - moths)
    landed *= np.exp(tightness * turns) * np.cos(2 * np.pi * turns)
    landed += flames
    return landed


@dataclass(frozen=True, kw_only=True)
class MothFlame(Optimiser):
    """Each moth spirals around one of the best places found so far, and these flames go out one by one."""

    tightness: float = 1.0

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        flames, flame_costs = positions[:0], costs[:0]
        for iteration in range(1, self.iterations + 1):
            flame_costs = np.concatenate([flame_costs, costs])
            brightest = flame_costs.argsort(kind="stable")[: self.population]
            flames, flame_costs = np.concatenate([flames, positions])[brightest], flame_costs[brightest]
            lit = flames_in_use(self.population, iteration, self.iterations)
            followed = flames[np.minimum(np.arange(self.population), lit - 1)]
            turns = 1 - (2 + iteration / self.iterations) * search.uniform(*positions.shape)
            positions = spiral(positions, followed, turns, self.tightness)
            costs = search.score(positions)
            yield
