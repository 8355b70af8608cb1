"""Beetle swarm optimisation (Wang, Yang & Liu 2018), signed for minimisation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search


@dataclass(frozen=True, kw_only=True)
class BeetleSwarm(Optimiser):
    """A particle swarm in which each beetle also feels, with two antennae, which way its course falls."""

    swarm_share: float = 0.4
    first_inertia: float = 0.9
    last_inertia: float = 0.4
    attraction: float = 1.5

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        own_best, shape = positions.copy(), positions.shape
        velocity = (2 * search.uniform(*shape) - 1) * positions.std(axis=0) / 2
        top_speed, antenna, step = 0.2 * search.span, 1.0, 1.0
        for inertia in np.linspace(self.first_inertia, self.last_inertia, self.iterations):
            feeler = velocity * (antenna / 2)
            behind, ahead = search.score(np.concatenate([positions - feeler, positions + feeler])).reshape(
                2, -1
            )
            downhill = step * velocity * (1.0 * (ahead < behind) - (behind < ahead))[:, None]
            velocity *= inertia
            velocity += self.attraction * search.uniform(*shape) * (own_best - positions)
            velocity += self.attraction * search.uniform(*shape) * (search.best - positions)
            np.clip(velocity, -top_speed, top_speed, out=velocity)
            positions = positions + self.swarm_share * velocity + (1 - self.swarm_share) * downhill
            search.keep_better(own_best, costs, positions)
            antenna, step = 0.95 * antenna + 0.01, 0.95 * step
            yield
