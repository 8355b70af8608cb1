"""Elephant herding optimisation (Wang, Deb & Coelho 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search


@dataclass(frozen=True, kw_only=True)
class ElephantHerding(Optimiser):
    """Members follow their clan's matriarch, and the worst of each clan leaves for a random place.

    The original puts the matriarch at `beta` times the clan's mean, which drags every search to the origin.
    Here she takes a noisy step toward that mean and keeps it only if it is better.
    """

    population: int = 50
    clans: int = 5
    alpha: float = 0.5
    beta: float = 0.1
    elites: int = 2

    def __post_init__(self) -> None:
        if self.population % self.clans or self.population < 3 * self.clans:
            raise ValueError("the population must divide into equal clans of at least 3 elephants")

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        size, dimensions = self.population // self.clans, positions.shape[1]
        matriarchs = np.arange(self.clans) * size
        stride = np.full((self.clans, 1), 0.1)
        for _ in range(self.iterations):
            order = (costs.reshape(self.clans, size).argsort(axis=1) + matriarchs[:, None]).ravel()
            positions, costs = positions[order], costs[order]
            herd = positions.reshape(self.clans, size, dimensions)
            moved = herd[:, :1] - herd
            moved *= self.alpha * search.uniform(*herd.shape)
            moved += herd
            noise = search.rng.standard_normal((self.clans, dimensions), dtype=np.float32)
            moved[:, 0] += self.beta * (herd[:, :-1].mean(axis=1) - herd[:, 0]) + stride * search.span * noise
            moved[:, -1] = search.anywhere(self.clans)
            candidates = moved.reshape(positions.shape)
            new_costs = search.score(candidates)

            improved = new_costs[matriarchs] < costs[matriarchs]
            # Rechenberg's one-fifth rule: the stride shrinks until about one step in five succeeds.
            stride *= np.where(improved, 1.5, 0.9)[:, None]
            stays = np.zeros(self.population, dtype=bool)
            stays[costs.argsort()[: self.elites]] = stays[matriarchs] = True
            stays &= new_costs >= costs
            candidates[stays], new_costs[stays] = positions[stays], costs[stays]
            positions, costs = candidates, new_costs
            yield
