"""Crow search (Askarzadeh 2016), with a choice of destination and a flight that shortens."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search


@dataclass(frozen=True, kw_only=True)
class CrowSearch(Optimiser):
    """Each crow flies toward a good crow's hiding place, unless that crow notices and leads it astray.

    The paper gives no equations for its two changes, so their form is ours.
    The search ends early after `patience` iterations without a better place.
    """

    awareness: float = 0.1
    first_flight: float = 2.0
    last_flight: float = 0.5
    patience: int = 25

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        memories, stale = positions.copy(), 0
        for iteration in range(1, self.iterations + 1):
            progress, before = iteration / self.iterations, search.best_cost
            worth_following = costs.argsort()[: max(2, round(self.population * (1 - progress)))]
            destinations = memories[search.rng.choice(worth_following, self.population)]
            flight = self.first_flight + (self.last_flight - self.first_flight) * progress
            positions = positions + search.uniform(self.population, 1) * flight * (destinations - positions)
            fooled = search.uniform(self.population) < self.awareness
            positions[fooled] = search.anywhere(int(fooled.sum()))
            search.keep_better(memories, costs, positions)
            yield
            stale = 0 if search.best_cost < before else stale + 1
            if stale == self.patience:
                return
