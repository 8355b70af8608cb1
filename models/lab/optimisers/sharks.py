"""The white shark optimiser (Braik et al. 2022) with the hybrid mutation of AttGRU-HMSI."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pulsegate.common.arrays import Floats
from pulsegate.models.lab.optimisers.base import Optimiser, Search

_TAU = 4.125
CONSTRICTION = 2 / abs(2 - _TAU - math.sqrt(_TAU**2 - 4 * _TAU))
WAVE_FREQUENCY = 0.07 + (0.75 - 0.07) / (0.75 + 0.07)


def schedule(iteration: int, iterations: int) -> tuple[float, float, float]:
    """The pull of the best place, the pull of another shark's best, and the chance of staying put."""
    early = math.exp(-((4 * iteration / iterations) ** 2))
    return 1.5 + early, 0.5 + early, 1 / (6.25 + math.exp(min(700, (iterations / 2 - iteration) / 100)))


def mutation_rate(fitness: Floats, average: float, best: float, lowest: float, highest: float) -> Floats:
    """Sharks that are fitter than average change less. Higher fitness is better."""
    if not best > average:
        return np.full_like(fitness, highest)
    gentle = lowest + (highest - lowest) * expit((average - fitness) / (best - average))
    return np.where(fitness >= average, gentle, highest)


@dataclass(frozen=True, kw_only=True)
class WhiteShark(Optimiser):
    """Sharks swim toward the best places known; then each tries a crossover with the best, and a mutation.

    The original divides a schooling shark's position by a random number, which depends on the origin. Here
    the shark goes half way to its new place.
    """

    mutate: bool = True
    lowest_rate: float = 0.01
    highest_rate: float = 0.2

    def _iterate(self, search: Search, positions: Floats, costs: Floats) -> Iterator[None]:
        own_best, velocity, shape = positions.copy(), np.zeros_like(positions), positions.shape
        for iteration in range(1, self.iterations + 1):
            best_pull, other_pull, stay = schedule(iteration, self.iterations)
            others = own_best[search.rng.integers(self.population, size=self.population)]
            velocity += best_pull * search.uniform(*shape) * (search.best - positions)
            velocity += other_pull * search.uniform(*shape) * (others - positions)
            velocity *= CONSTRICTION
            positions = positions + velocity / WAVE_FREQUENCY * (search.uniform(self.population, 1) >= stay)

            schooling = search.uniform(self.population) < -math.expm1(-0.0005 * iteration / self.iterations)
            first, second, side = search.uniform(3, int(schooling.sum()), shape[1])
            near = search.best + first * np.abs(second * (search.best - positions[schooling])) * np.sign(
                side - 0.5
            )
            positions[schooling] = (positions[schooling] + near) / 2
            search.keep_better(own_best, costs, positions)
            if self.mutate:
                search.keep_better(own_best, costs, self._mutants(search, own_best, costs))
            yield

    def _mutants(self, search: Search, parents: Floats, costs: Floats) -> Floats:
        fitness = -np.minimum(costs, 1e300)
        rate = mutation_rate(fitness, fitness.mean(), fitness.max(), self.lowest_rate, self.highest_rate)
        crosses, mutates = search.uniform(2, *parents.shape) < rate[:, None]
        noise = 0.1 * search.span * search.rng.standard_normal(parents.shape, dtype=np.float32)
        return np.asarray(np.where(crosses, search.best, parents) + mutates * noise)
